// The device-wide prefix sum and sort, which the other kernels call from the host.
// cub_calls.cu is the only file that includes CUB. Neither call waits for the device.
#pragma once

#include "safeops/base/rank_key.h"
#include "safeops/base/sorted_entry.h"
#include "safeops/cuda/device.h"

namespace safeops::cuda {

// Replaces each value by the sum up to and including it. One value takes no launch, up to 4096
// take one, and more take CUB's two.
void inclusive_sum(CudaDevice& device, int64_t* values, int64_t count);

// One score in a top-k over several lists at once: its sort key, its index in its list, and the
// number of that list.
template <class T>
struct alignas(16) ListEntry {
  RankKey<T> key;
  uint32_t index, list;

  SAFEOPS_HD bool outranks(const ListEntry& other) const {
    return key < other.key || (key == other.key && index < other.index);
  }
};

// Sorts by list, then key, then index. For float and double.
template <class T>
void sort_entries(CudaDevice& device, ListEntry<T>* entries, int64_t count);

void sort_entries(CudaDevice& device, SortedEntry* entries, int64_t count);

}  // namespace safeops::cuda
