#pragma once

#include "cuda/device.h"

namespace safeops::cuda {

const void* upload_words(CudaDevice& device, const void* host, int64_t words);

// Copies a small table to scratch memory. It travels as kernel arguments, because a copy from
// pageable memory may wait for the stream.
template <class T>
const T* upload(CudaDevice& device, const T* host, int64_t count) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % sizeof(uint64_t) == 0);
  return static_cast<const T*>(upload_words(device, host, count * sizeof(T) / sizeof(uint64_t)));
}

}  // namespace safeops::cuda
