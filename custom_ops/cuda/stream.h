#pragma once

#include <cuda_runtime.h>

#include "core/base.h"
#include "core/error.h"

namespace safeops::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that an error that is not fatal is not reported again by the next call
  fail(status == cudaErrorMemoryAllocation ? ErrorKind::kMemory : ErrorKind::kDevice,
       "CUDA failed to ", action, ": ", cudaGetErrorString(status));
}

// A stream of the current device.
class Stream {
 public:
  explicit Stream(cudaStream_t handle) : handle_(handle) {
    int device;
    check(cudaGetDevice(&device), "find the current device");
    check(cudaDeviceGetAttribute(&max_blocks_, cudaDevAttrMaxGridDimX, device), "read a limit");
  }

  cudaStream_t handle() const { return handle_; }

  // Asks for a block per task. The grid may be smaller, so kernels loop with SAFEOPS_FOR_TASKS.
  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), int64_t tasks, dim3 threads,
              typename Tag<Parameters>::Type... arguments) const {
    if (tasks == 0) return;
    void* addresses[] = {&arguments...};
    const dim3 blocks(static_cast<unsigned>(lesser<int64_t>(tasks, max_blocks_)));
#ifdef __CUDACC__
    const auto entry = reinterpret_cast<const void*>(kernel);  // CUDA 12.0 cannot deduce its type
#else
    const auto entry = kernel;
#endif
    check(cudaLaunchKernel(entry, blocks, threads, addresses, 0, handle_), "launch a kernel");
  }

 private:
  cudaStream_t handle_;
  int max_blocks_;
};

#define SAFEOPS_FOR_TASKS(task, tasks) \
  for (int64_t task = blockIdx.x; task < (tasks); task += gridDim.x)

}  // namespace safeops::cuda
