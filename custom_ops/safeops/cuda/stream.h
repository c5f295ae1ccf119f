// Stream, through which every CUDA kernel is launched and its launch checked. A CudaDevice
// (device.h) holds the one on which its op runs.
#pragma once

#include "safeops/base/portable.h"
#include "safeops/cuda/runtime.h"

namespace safeops::cuda {

// A stream of the current device.
class Stream {
 public:
  explicit Stream(cudaStream_t handle) : handle_(handle) {
    check(cudaGetDevice(&device_), "find the current device");
    check(cudaDeviceGetAttribute(&max_blocks_, cudaDevAttrMaxGridDimX, device_), "read a limit");
    check(cudaStreamIsCapturing(handle, &capture_), "look at its stream");
  }

  cudaStream_t handle() const { return handle_; }
  int device() const { return device_; }

  // Whether work is being recorded into a CUDA graph rather than run, so that nothing may wait.
  bool is_capturing() const { return capture_ != cudaStreamCaptureStatusNone; }

  // Launches a kernel with one block per task, or as many as the GPU's grid limit allows. Kernels
  // therefore loop over their tasks with SAFEOPS_FOR_TASKS.
  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), int64_t tasks, dim3 threads,
              typename Tag<Parameters>::Type... arguments) const {
    if (tasks == 0) return;
    void* addresses[] = {&arguments...};
    const dim3 blocks(static_cast<unsigned>(min_of<int64_t>(tasks, max_blocks_)));
#ifdef __CUDACC__
    const auto entry = reinterpret_cast<const void*>(kernel);  // CUDA 12.0 cannot deduce its type
#else
    const auto entry = kernel;
#endif
    check(cudaLaunchKernel(entry, blocks, threads, addresses, 0, handle_), "launch a kernel");
  }

 private:
  cudaStream_t handle_;
  int device_, max_blocks_;
  cudaStreamCaptureStatus capture_;
};

// A grid-stride loop over the tasks of a launch. All threads of a block get the same task.
#define SAFEOPS_FOR_TASKS(task, tasks) \
  for (int64_t task = blockIdx.x; task < (tasks); task += gridDim.x)

}  // namespace safeops::cuda
