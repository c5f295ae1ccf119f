// Top-k by score on CUDA, for many lists at once, as the detection ops need it. score_list_cuda.cuh
// describes the lists, select_cuda.cuh finds the best of each, and this file puts those in order.
// topk_cpu.h is the CPU's version.
#pragma once

#include "safeops/kernels/topk/select_cuda.cuh"

namespace safeops::cuda {
namespace topk {

// Up to this length, counting the entries that outrank each one takes one launch and less time than
// a sort.
constexpr int64_t kLongestCountedList = 16384;
constexpr int kCountingThreads = 256, kLanesPerEntry = 8;

// A few lanes count the entries that outrank one entry, which gives its place.
template <class T>
__global__ void __launch_bounds__(kCountingThreads)
    place_by_counting(const ListEntry<T>* entries, int64_t lists, int slots, ListEntry<T>* sorted) {
  constexpr int kEntries = kCountingThreads / kLanesPerEntry;
  const int tasks_per_list = (slots + kEntries - 1) / kEntries;
  SAFEOPS_FOR_TASKS(task, lists * tasks_per_list) {
    const int64_t first = task / tasks_per_list * slots;
    const int slot =
        static_cast<int>(task % tasks_per_list) * kEntries + threadIdx.x / kLanesPerEntry;
    const ListEntry<T> own = entries[first + min_of(slot, slots - 1)];
    int place = 0;
    for (int other = threadIdx.x % kLanesPerEntry; other < slots; other += kLanesPerEntry) {
      const ListEntry<T> rival = entries[first + other];
      place += rival.outranks(own);
    }
    place = sum_lanes(place, kLanesPerEntry);
    if (slot < slots && threadIdx.x % kLanesPerEntry == 0) sorted[first + place] = own;
  }
}

}  // namespace topk

// Returns the entries of top_k_unsorted by falling score, and equal ones by rising index. NaN
// scores come last, and then padding, which has their key.
template <class T, class Lists>
const ListEntry<T>* top_k_sorted(CudaDevice& device, const Lists& lists, int64_t count,
                                 int64_t slots) {
  using namespace topk;
  auto* const entries = top_k_unsorted<T>(device, lists, count, slots);
  if (slots > kLongestCountedList) {
    sort_entries(device, entries, count * slots);
    return entries;
  }
  auto* const sorted = device.scratch<ListEntry<T>>(count * slots);
  device.stream().launch(place_by_counting<T>,
                         count * ceil_div(slots, kCountingThreads / kLanesPerEntry),
                         kCountingThreads, entries, count, static_cast<int>(slots), sorted);
  return sorted;
}

}  // namespace safeops::cuda
