// Top-k by score, for many lists at once.
#pragma once

#include "cuda/block.cuh"
#include "cuda/device_wide.h"

namespace safeops::cuda {

// Dense [planes, cells] scores, of which [p, c] has index c * planes + p. The best `wanted` of
// them are ranked.
template <class T>
struct ScoreList {
  const T* scores;
  uint32_t planes, cells, wanted;
};

// For an op that has one list, of one plane.
template <class T>
struct OneList {
  const T* scores;
  uint32_t count, wanted;

  __device__ ScoreList<T> operator()(int64_t) const { return {scores, 1, count, wanted}; }
};

// Real indices are lower, so padding is distinct from every score and sorts after it.
inline constexpr uint32_t kPaddingIndex = 1u << 31;

namespace ranking {

constexpr int kThreads = 1024;
constexpr int kDigitBits = 11, kBins = 1 << kDigitBits;
constexpr int kLoadsInFlight = 8;
// Up to here, counting who outranks whom takes one launch and less time than a sort.
constexpr int64_t kLongestCountedList = 16384;
constexpr int kCountingThreads = 256, kLanesPerEntry = 8;

// Calls body(key, index) for this thread's share of a list.
template <class T, class Body>
__device__ __forceinline__ void for_each_score(const ScoreList<T>& list, const Body& body) {
  for (uint32_t plane = 0; plane < list.planes; ++plane) {
    const T* const scores = list.scores + int64_t{plane} * list.cells;
    for (uint32_t first = threadIdx.x; first < list.cells; first += kThreads * kLoadsInFlight) {
      T loaded[kLoadsInFlight];
      SAFEOPS_UNROLL
      for (int i = 0; i < kLoadsInFlight; ++i) {
        loaded[i] = first + i * kThreads < list.cells ? scores[first + i * kThreads] : 0;
      }
      SAFEOPS_UNROLL
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const uint32_t cell = first + i * kThreads;
        if (cell < list.cells) body(rank_key(loaded[i]), cell * list.planes + plane);
      }
    }
  }
}

// Radix selection: narrows down, one digit at a time, the least `Value` that `wanted` of the values
// from visit(count) do not exceed. Stops early when the values that share the digits so far are
// all needed. Leaves `wanted` at 0 then, and otherwise at how many of the equal values are needed.
template <class Value, class Visit>
__device__ __forceinline__ Value find_cutoff(uint32_t& wanted, const Visit& visit) {
  __shared__ uint32_t histogram[kBins];
  __shared__ uint32_t chosen_bin, still_wanted;
  Value digits = 0, known = 0;
  for (int left = 8 * sizeof(Value); left > 0 && wanted > 0; left -= kDigitBits) {
    const int shift = greater(left - kDigitBits, 0);
    const Value digit_mask = (Value{kBins - 1} << shift) & ~known;
    histogram[2 * threadIdx.x] = histogram[2 * threadIdx.x + 1] = 0;
    __syncthreads();
    visit([&](Value value) {
      if ((value & known) == digits) atomicAdd(&histogram[(value & digit_mask) >> shift], 1u);
    });
    __syncthreads();

    const uint32_t pair[2] = {histogram[2 * threadIdx.x], histogram[2 * threadIdx.x + 1]};
    uint32_t before = block_prefix_sum<kThreads>(pair[0] + pair[1]).before;
    SAFEOPS_UNROLL
    for (int i = 0; i < 2; ++i) {
      if (before < wanted && wanted <= before + pair[i]) {
        chosen_bin = 2 * threadIdx.x + i;
        still_wanted = wanted == before + pair[i] ? 0 : wanted - before;
      }
      before += pair[i];
    }
    __syncthreads();
    digits |= Value{chosen_bin} << shift;
    known |= digit_mask;
    wanted = still_wanted;
  }
  return digits | ~known;
}

static_assert(kBins == 2 * kThreads);

// One block per list. Writes its best entries in no order, and pads them to `slots`.
template <class T, class Lists>
__global__ void __launch_bounds__(kThreads)
    select_best(const __grid_constant__ Lists lists, int64_t count, uint32_t slots,
                ListEntry<T>* entries) {
  using Key = RankKey<T>;
  __shared__ uint32_t taken;
  SAFEOPS_FOR_TASKS(number, count) {
    const ScoreList<T> list = lists(number);
    uint32_t wanted = list.wanted < list.planes * list.cells ? list.wanted : 0;
    const Key last_key = find_cutoff<Key>(wanted, [&](const auto& count_value) {
      for_each_score(list, [&](Key key, uint32_t) { count_value(key); });
    });
    // Only where the cut goes through equal scores is anything still wanted.
    const uint32_t last_index = find_cutoff<uint32_t>(wanted, [&](const auto& count_value) {
      for_each_score(list, [&](Key key, uint32_t index) {
        if (key == last_key) count_value(index);
      });
    });

    if (threadIdx.x == 0) taken = 0;
    __syncthreads();
    ListEntry<T>* const out = entries + number * slots;
    const auto tag = static_cast<uint32_t>(number);
    for_each_score(list, [&](Key key, uint32_t index) {
      if (key > last_key || (key == last_key && index > last_index)) return;
      const uint32_t slot = atomicAdd(&taken, 1u);
      if (slot < slots) out[slot] = {key, index, tag};  // holds unless the scores change meanwhile
    });
    __syncthreads();
    for (uint32_t slot = taken + threadIdx.x; slot < slots; slot += kThreads) {
      out[slot] = {kNanKey<T>, kPaddingIndex + slot, tag};
    }
    __syncthreads();  // before `taken` is reset
  }
}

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
    const ListEntry<T> own = entries[first + lesser(slot, slots - 1)];
    int place = 0;
    for (int other = threadIdx.x % kLanesPerEntry; other < slots; other += kLanesPerEntry) {
      const ListEntry<T> rival = entries[first + other];
      place += rival.outranks(own);
    }
    place = sum_lanes(place, kLanesPerEntry);
    if (slot < slots && threadIdx.x % kLanesPerEntry == 0) sorted[first + place] = own;
  }
}

}  // namespace ranking

// Returns `slots` entries for each of `count` lists, where lists(i) gives a ScoreList on the
// device: its best in no order, and then padding.
template <class T, class Lists>
ListEntry<T>* select_from_lists(CudaDevice& device, const Lists& lists, int64_t count,
                                int64_t slots) {
  auto* const entries = device.scratch<ListEntry<T>>(count * slots);
  device.stream().launch(ranking::select_best<T, Lists>, count, ranking::kThreads, lists, count,
                         static_cast<uint32_t>(slots), entries);
  return entries;
}

// The same by falling score, equal ones by rising index. NaN scores come last, and then padding,
// which has their key.
template <class T, class Lists>
const ListEntry<T>* rank_lists(CudaDevice& device, const Lists& lists, int64_t count,
                               int64_t slots) {
  using namespace ranking;
  auto* const entries = select_from_lists<T>(device, lists, count, slots);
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
