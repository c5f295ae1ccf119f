// DeviceGuard: selects a GPU, checks once that this library has machine code for it, and restores
// the thread's previous context through the driver.
#include "safeops/cuda/runtime.h"

#include <dlfcn.h>

#include <map>
#include <mutex>

namespace safeops::cuda {
namespace {

// An empty kernel that is compiled like every other, so a GPU that can load it can load them all.
__global__ void probe() {}

// Throws for the statuses that mean that no call will ever work on this GPU.
void check_support(cudaError_t status, int device, const char* action) {
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorInvalidKernelImage:
    case cudaErrorInvalidPtx:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      cudaGetLastError();
      fail(ErrorKind::kNoMachineCode, "the kernels of paddle-safeops cannot run on GPU ", device,
           ": ", cudaGetErrorString(status),
           ". `python -m paddle_safeops doctor` says how to mend that");
    default:
      check(status, action);
  }
}

// The driver's functions that get and set a thread's context. The runtime cannot say whether a
// thread has a context: on a new thread it answers GPU 0, and selecting that "again" creates a
// context there, at hundreds of megabytes for each rank of a job. The driver is opened by name, so
// that the library loads without one. Asking the runtime for the functions would create that very
// context in CUDA 11.
struct Driver {
  int (*get_context)(void**);
  int (*set_context)(void*);

  static const Driver& get(int device) {
    static const Driver driver{find<int(void**)>("cuCtxGetCurrent", device),
                               find<int(void*)>("cuCtxSetCurrent", device)};
    return driver;
  }

 private:
  template <class Function>
  static Function* find(const char* name, int device) {
    void* const library = dlopen("libcuda.so.1", RTLD_NOW);
    void* const address = library ? dlsym(library, name) : nullptr;
    if (!address) check_support(cudaErrorInsufficientDriver, device, "reach its driver");
    return reinterpret_cast<Function*>(address);
  }
};

// Throws unless the GPU can load our kernels. The answer is cached for each GPU, since a failed
// attempt may run the driver's compiler. Running out of memory may pass, so that is tried again.
void require_machine_code(int device) {
  static std::mutex mutex;
  static auto& verdicts = *new std::map<int, cudaError_t>;
  const std::lock_guard lock(mutex);
  auto known = verdicts.find(device);
  if (known == verdicts.end()) {
    cudaFuncAttributes attributes;
    const cudaError_t status =
        cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(probe));
    if (status == cudaErrorMemoryAllocation) check(status, "load the kernels");  // not cached
    known = verdicts.emplace(device, status).first;
  }
  check_support(known->second, device, "load the kernels");
}

}  // namespace

DeviceGuard::DeviceGuard(int device) {
  const Driver& driver = Driver::get(device);
  driver.get_context(&previous_context_);
  try {
    check_support(cudaSetDevice(device), device, "select a device");
    require_machine_code(device);
  } catch (const Error&) {
    driver.set_context(previous_context_);
    throw;
  }
}

DeviceGuard::~DeviceGuard() { Driver::get(0).set_context(previous_context_); }

}  // namespace safeops::cuda
