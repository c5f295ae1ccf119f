// How a CUDA kernel finds the byte offset of each entry of an index, and the one kernel that moves
// words to or from there. Only gather_scatter_cuda.cu includes it, since it defines a variable on
// the device.
#pragma once

#include "safeops/cuda/device.h"
#include "safeops/kernels/segment_reduce/segment_reduce.h"
#include "safeops/tensor/offset_calculator.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWordsInFlight = 4;
constexpr int kEntry = 2;  // a walk's third operand, whose offset is the number of the entry

#define SAFEOPS_FOR_ITEMS(item, count)               \
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) \
  if (const int64_t item = task * kThreads + threadIdx.x; item < (count))

// The generation of this GPU's IndexLog that was last claimed. It lies in device memory, because
// atomics on host memory are not available everywhere.
__device__ unsigned claimed_generation = 0;

__device__ inline void report(IndexLog* log, const char* op, int64_t position, int64_t size,
                              int axis, const char* argument = nullptr, int64_t first = 0) {
  volatile IndexLog& record = *log;
  const unsigned generation = record.generation;
  if (atomicExch(&claimed_generation, generation) == generation) return;
  record.op = op;
  record.position = position;
  record.size = size;
  record.axis = axis;
  record.argument = argument;
  record.first = first;
  __threadfence_system();  // the host must see the record before the flag
  record.is_filled = 1;
}

// Turns positions on one axis into offsets.
struct CheckedAxis {
  IndexedAxis along;
  int axis;
  const char* op;
  IndexLog* log;  // null unless checks are deferred

  CheckedAxis() = default;
  CheckedAxis(const CudaDevice& device, const IndexArray& array, IndexLog* log)
      : along(array.along), axis(array.axis), op(device.op()), log(log) {}

  // Returns `offset` plus that of `position`, or kDropped if the position is out of range.
  __device__ int64_t advance(int64_t offset, int64_t position) const {
    uint64_t misses = 0;
    const uint64_t step = along.offset_of(position, misses);
    if (misses && log) report(log, op, position, along.size, axis);
    return misses || offset == kDropped ? kDropped : static_cast<int64_t>(offset + step);
  }
};

// Up to three integer arrays, and an implicit one, that a kernel reads for itself.
struct Terms {
  static constexpr int kMost = 3, kImplicit = kMost;
  using Calculator = OffsetCalculator<uint32_t, kMost + 1>;

  struct Term {
    const char* positions;
    bool is_int32;
    CheckedAxis axis;
  };

  int count = 0;
  Term of[kMost] = {};
  Calculator calculator{Walk<kMost + 1>{}};
};

// The offsets come from a table or from the terms.
struct OffsetSource {
  const int64_t* table = nullptr;
  const uint8_t* overwritten = nullptr;  // entries to drop, if not null
  const int64_t* count = nullptr;        // how many entries there are, if the host does not know
  Terms terms = {};

  // Finds the offsets of several entries at once, so that their loads are in flight together.
  template <int N>
  __device__ __forceinline__ void find(const int64_t (&entries)[N], int64_t (&offsets)[N]) const {
    if (table) {
      SAFEOPS_UNROLL
      for (int i = 0; i < N; ++i) {
        offsets[i] = count && entries[i] >= *count ? kDropped : table[entries[i]];
      }
    } else {
      add_up_terms(entries, offsets);
    }
    if (!overwritten) return;
    SAFEOPS_UNROLL
    for (int i = 0; i < N; ++i) {
      if (offsets[i] != kDropped && overwritten[entries[i]]) offsets[i] = kDropped;
    }
  }

  __device__ int64_t operator[](int64_t entry) const {
    int64_t offsets[1];
    find({entry}, offsets);
    return offsets[0];
  }

 private:
  template <int N>
  __device__ __forceinline__ void add_up_terms(const int64_t (&entries)[N],
                                               int64_t (&offsets)[N]) const {
    uint32_t numbers[N];
    Terms::Calculator::Offsets at[N];
    SAFEOPS_UNROLL
    for (int i = 0; i < N; ++i) numbers[i] = static_cast<uint32_t>(entries[i]);
    terms.calculator.locate(numbers, at);
    SAFEOPS_UNROLL
    for (int i = 0; i < N; ++i) offsets[i] = at[i].of[Terms::kImplicit];
    SAFEOPS_UNROLL
    for (int k = 0; k < Terms::kMost; ++k) {
      if (k >= terms.count) break;
      const Terms::Term& term = terms.of[k];
      int64_t positions[N];
      SAFEOPS_UNROLL
      for (int i = 0; i < N; ++i) {
        const char* const position = term.positions + at[i].of[k];
        positions[i] = term.is_int32 ? load<int32_t>(position) : load<int64_t>(position);
      }
      SAFEOPS_UNROLL
      for (int i = 0; i < N; ++i) offsets[i] = term.axis.advance(offsets[i], positions[i]);
    }
  }
};

struct Operands {
  char* indexed;
  char* values;
  bool gathers;
};

// The ways to deliver a word to its target. tallies_cuda.cuh has a third.
template <class T>
struct Store {
  using Unit = T;

  __device__ void operator()(char* target, T word) const { store(target, word); }
};

template <class T>
struct AddAtomically {
  using Unit = T;

  __device__ void operator()(char* target, T term) const {
    atomicAdd(reinterpret_cast<T*>(target), term);
  }
};

template <class Deliver, class Index>
__global__ void __launch_bounds__(kThreads)
    move_words(Operands operands, const __grid_constant__ OffsetCalculator<Index, 3> calculator,
               int64_t count, const __grid_constant__ OffsetSource source, Deliver deliver) {
  using T = typename Deliver::Unit;
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads * kWordsInFlight)) {
    const int64_t first = task * kThreads * kWordsInFlight + threadIdx.x;
    Index positions[kWordsInFlight];
    typename OffsetCalculator<Index, 3>::Offsets offsets[kWordsInFlight];
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
      // Threads past the end repeat the last word's loads, which keeps the loads free of branches.
      positions[i] = static_cast<Index>(min_of(first + i * kThreads, count - 1));
    }
    calculator.locate(positions, offsets);

    int64_t entries[kWordsInFlight], entry_offsets[kWordsInFlight];
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) entries[i] = offsets[i].of[kEntry];
    source.find(entries, entry_offsets);

    T words[kWordsInFlight];
    char* targets[kWordsInFlight];
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
      const bool dropped = entry_offsets[i] == kDropped;
      char* const in_x =
          dropped ? nullptr : operands.indexed + (entry_offsets[i] + offsets[i].of[kIndexed]);
      char* const in_values = operands.values + offsets[i].of[kValues];
      words[i] = dropped ? T{} : load<T>(operands.gathers ? in_x : in_values);
      targets[i] = operands.gathers ? in_values : in_x;
    }
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
      if (first + i * kThreads >= count || !targets[i]) continue;
      deliver(targets[i], words[i]);
    }
  }
}

// `walk` is over the words of all entries, with the operands kIndexed, kValues and kEntry.
template <class Index, class Deliver>
void launch_move(const Stream& stream, const Operands& operands, const Walk<3>& walk,
                 const OffsetSource& source, const Deliver& deliver) {
  stream.launch(move_words<Deliver, Index>, ceil_div(walk.count(), kThreads * kWordsInFlight),
                kThreads, operands, OffsetCalculator<Index, 3>(walk), walk.count(), source,
                deliver);
}

}  // namespace
}  // namespace safeops::cuda
