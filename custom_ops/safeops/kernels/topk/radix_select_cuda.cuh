// Radix select within one block: the steps from which select_cuda.cuh builds its top-k kernels.
//
// The k least of some unsigned values are found one digit at a time, from the top. A histogram of
// the digit shows in which bin the k-th value lies. Lower bins are in, higher bins are out, and the
// next digit is counted for that bin alone. Every thread of the block must call these functions.
#pragma once

#include "safeops/cuda/block.cuh"
#include "safeops/kernels/topk/score_list_cuda.cuh"

namespace safeops::cuda::radix {

inline constexpr int kDigitBits = 11, kBins = 1 << kDigitBits;

// What is known so far about the k-th least value. Values that share its known digits are tied.
template <class Value>
struct Cutoff {
  // How many of the tied values are among the k, or 0 once all of them are known to be.
  uint32_t wanted;
  Value digits = 0, known = 0;
  int unknown_bits = 8 * sizeof(Value);

  __device__ bool settled() const { return wanted == 0; }
  __device__ bool ties_with(Value value) const { return (value & known) == digits; }
  __device__ bool rejects(Value value) const { return (value & known) > digits; }

  // The next digit of a value. The last digit of all is shorter than the others.
  __device__ uint32_t bin_of(Value value) const {
    return static_cast<uint32_t>((value & ~known) >> shift());
  }

  __device__ void append_digit(uint32_t bin) {
    digits |= Value{bin} << shift() & ~known;
    known = ~Value{0} << shift();
    unknown_bits = shift();
  }

 private:
  __device__ int shift() const { return max_of(unknown_bits - kDigitBits, 0); }
};

// Not a template, so that a kernel has one histogram however many kinds of value it counts.
__device__ __forceinline__ uint32_t* shared_histogram() {
  __shared__ uint32_t bins[kBins];
  return bins;
}

// Returns, in shared memory, the histogram of the next digit of the tied values. visit(count) must
// call count(value) for this thread's share of the values. A barrier must come between the last
// reading of one histogram and the counting of the next.
template <int Threads, class Value, class Visit>
__device__ __forceinline__ const uint32_t* count_digits(const Cutoff<Value>& cutoff,
                                                        const Visit& visit) {
  uint32_t* const bins = shared_histogram();
  SAFEOPS_UNROLL
  for (int i = 0; i < kBins / Threads; ++i) bins[i * Threads + threadIdx.x] = 0;
  __syncthreads();
  visit([&](Value value) {
    if (cutoff.ties_with(value)) atomicAdd(&bins[cutoff.bin_of(value)], 1u);
  });
  __syncthreads();
  return bins;
}

// Learns the next digit of an unsettled cutoff from its histogram. Also a barrier.
template <int Threads, class Value>
__device__ __forceinline__ void narrow(Cutoff<Value>& cutoff, const uint32_t* histogram) {
  constexpr int kBinsPerThread = kBins / Threads;
  __shared__ uint32_t chosen_bin, still_wanted;
  const uint32_t first_bin = threadIdx.x * kBinsPerThread;
  uint32_t counts[kBinsPerThread], sum = 0;
  SAFEOPS_UNROLL
  for (int i = 0; i < kBinsPerThread; ++i) sum += counts[i] = histogram[first_bin + i];

  auto [before, total] = block_prefix_sum<Threads>(sum);
  SAFEOPS_UNROLL
  for (int i = 0; i < kBinsPerThread; ++i) {
    if (before < cutoff.wanted && cutoff.wanted <= before + counts[i]) {
      chosen_bin = first_bin + i;
      still_wanted = cutoff.wanted == before + counts[i] ? 0 : cutoff.wanted - before;
    }
    before += counts[i];
  }
  __syncthreads();
  // Too few are left only if the values changed since the last digit. Then all of them are taken.
  const bool found = cutoff.wanted <= total;
  cutoff.append_digit(found ? chosen_bin : kBins - 1);
  cutoff.wanted = found ? still_wanted : 0;
}

// Narrows until the cutoff is settled or has no digits left. `visit` is as for count_digits.
template <int Threads, class Value, class Visit>
__device__ __forceinline__ void narrow_fully(Cutoff<Value>& cutoff, const Visit& visit) {
  while (!cutoff.settled() && cutoff.unknown_bits > 0) {
    narrow<Threads>(cutoff, count_digits<Threads>(cutoff, visit));
  }
}

// Fills out[begin] to out[end - 1] with the best entries of a list, in no order. `List` has the
// size, key and index of a ScoreList, and `by_key` is where the search starts. If the list has too
// few entries, or they change meanwhile, the rest is padding: each slot is written exactly once.
template <int Threads, class List, class T>
__device__ __forceinline__ void select_in_block(const List& list, Cutoff<RankKey<T>> by_key,
                                                uint32_t tag, ListEntry<T>* out, uint32_t begin,
                                                uint32_t end) {
  using Key = RankKey<T>;
  const auto for_each_key = [&](const auto& body) {
    for (uint32_t first = 0; first < list.size(); first += Threads * kKeysPerThread) {
      KeyTile<Threads, Key>(list, first).for_each(body);
    }
  };
  narrow_fully<Threads>(
      by_key, [&](const auto& count) { for_each_key([&](Key key, uint32_t) { count(key); }); });

  // Only where the cut goes through equal scores is anything still wanted.
  Cutoff<uint32_t> by_index{by_key.wanted};
  narrow_fully<Threads>(by_index, [&](const auto& count) {
    for_each_key([&](Key key, uint32_t position) {
      if (by_key.ties_with(key)) count(list.index(position));
    });
  });

  __shared__ uint32_t next_slot;
  if (threadIdx.x == 0) next_slot = begin;
  __syncthreads();
  for_each_key([&](Key key, uint32_t position) {
    if (by_key.rejects(key)) return;
    const uint32_t index = list.index(position);
    if (by_key.ties_with(key) && by_index.rejects(index)) return;
    const uint32_t slot = atomicAdd(&next_slot, 1u);
    if (slot < end) out[slot] = {key, index, tag};
  });
  __syncthreads();
  for (uint32_t slot = next_slot + threadIdx.x; slot < end; slot += Threads) {
    out[slot] = padding_entry<T>(slot, tag);
  }
  __syncthreads();  // before the next call resets `next_slot`
}

}  // namespace safeops::cuda::radix
