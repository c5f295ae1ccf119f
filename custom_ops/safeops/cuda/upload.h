// Copies small tables, such as the levels of an FPN, from the host to a GPU without waiting for the
// stream. The detection kernels call `upload` for the parts of their plans that are in host memory.
#pragma once

#include "safeops/cuda/device.h"

namespace safeops::cuda {

void* upload_bytes(CudaDevice& device, const void* host, int64_t bytes);

// Copies a small table to scratch memory. It travels as kernel arguments, because a copy from
// pageable memory may wait for the stream.
template <class T>
const T* upload(CudaDevice& device, const T* host, int64_t count) {
  static_assert(std::is_trivially_copyable_v<T>);
  return static_cast<const T*>(upload_bytes(device, host, count * sizeof(T)));
}

}  // namespace safeops::cuda
