// Calls into the CUDA runtime that are not tied to one op: turning a status into an exception, and
// making a GPU current for as long as an op runs on it. stream.h and device.h build on them.
#pragma once

#include <cuda_runtime.h>

#include "safeops/base/error.h"

namespace safeops::cuda {

// Throws unless `status` is success. `action` completes the sentence "CUDA failed to ...".
inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that an error that is not fatal is not reported again by the next call
  fail(status == cudaErrorMemoryAllocation ? ErrorKind::kMemory : ErrorKind::kDevice,
       "CUDA failed to ", action, ": ", cudaGetErrorString(status));
}

// Makes a GPU the thread's current one, and puts back the thread's previous context at the end.
// Throws ErrorKind::kNoMachineCode if this library's kernels cannot run on that GPU.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  void* previous_context_ = nullptr;
};

}  // namespace safeops::cuda
