#include "safeops/glue/gpu.h"

#ifdef PADDLE_WITH_CUDA

#include <dlfcn.h>

#include <cstring>
#include <map>
#include <mutex>

#include "safeops/cuda/device.h"

// Its header needs those of cuBLAS and cuDNN, which a machine with nvcc need not have. One member
// function is all that is declared, so the linker checks everything that is assumed.
namespace phi {
class __attribute__((visibility("default"))) GPUContext {
 public:
  cudaStream_t stream() const;
};
}  // namespace phi

namespace safeops::glue {
namespace {

cudaStream_t stream_of(const phi::DeviceContext& context) {
  return reinterpret_cast<const phi::GPUContext&>(context).stream();
}

// The variable behind FLAGS_cudnn_deterministic, which Paddle builds with its own flags library or
// with gflags. If it has neither name, the environment decides.
const bool* deterministic_flag() {
  for (const char* name :
       {"_ZN12paddle_flags25FLAGS_cudnn_deterministicE", "_ZN3fLB25FLAGS_cudnn_deterministicE"}) {
    if (void* const flag = dlsym(RTLD_DEFAULT, name)) return static_cast<const bool*>(flag);
  }
  const char* const given = std::getenv("FLAGS_cudnn_deterministic");
  static const bool is_set = given && *given && std::strchr("1tTyY", *given);
  return &is_set;
}

}  // namespace

std::unique_ptr<Device> open_gpu(Memory& memory, int index, const phi::DeviceContext& context,
                                 const char* op) {
  static const bool* const flag = deterministic_flag();
  wants_repeatable_sums = flag;
  return std::make_unique<cuda::GuardedDevice>(memory, index, stream_of(context), op);
}

const Error* gpu_refusal(int index) {
  static std::mutex mutex;
  static auto& refusals = *new std::map<int, std::optional<Error>>;
  const std::lock_guard lock(mutex);
  if (!refusals.count(index)) {
    try {
      const cuda::DeviceGuard attempt(index);
      refusals.emplace(index, std::nullopt);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNoMachineCode) throw;
      refusals.emplace(index, error);
    }
  }
  const std::optional<Error>& refusal = refusals[index];
  return refusal ? &*refusal : nullptr;
}

bool is_built_with_cuda() { return true; }

void check_indices(FunctionRef<const phi::DeviceContext&(int)> context_of_gpu) {
  cuda::IndexLog::wait_and_raise([&](int index) { return stream_of(context_of_gpu(index)); });
}

CudaVersions cuda_versions() {
  CudaVersions versions{CUDART_VERSION, 0};
  cuda::check(cudaDriverGetVersion(&versions.driver), "find its driver's version");
  return versions;
}

}  // namespace safeops::glue

#else

namespace safeops::glue {

std::unique_ptr<Device> open_gpu(Memory&, int index, const phi::DeviceContext&, const char*) {
  throw *gpu_refusal(index);
}

const Error* gpu_refusal(int) {
  static const Error refusal(
      ErrorKind::kNoCuda,
      "a tensor is on a GPU, but paddle-safeops was built without CUDA because nvcc was not found. "
      "Install the CUDA toolkit or set CUDA_HOME, and restart; reinstall the package if it was "
      "compiled ahead of time");
  return &refusal;
}

bool is_built_with_cuda() { return false; }

void check_indices(FunctionRef<const phi::DeviceContext&(int)>) {}

CudaVersions cuda_versions() { return {0, 0}; }

}  // namespace safeops::glue

#endif
