// A scatter that reduces, for every op and dtype, and its partial derivatives.
//
// The entries are sorted by offset. Those of one place then form a *segment*, which one thread
// combines in the order of the index and writes once. That needs no atomics, keeps half-precision
// totals in float32, and gives the same bits on every device. segment_reduce_cpu.cc and
// segment_reduce_cuda.cu sort the entries and share out the segments.
#pragma once

#include "safeops/base/arithmetic.h"
#include "safeops/base/function_ref.h"
#include "safeops/base/sorted_entry.h"
#include "safeops/device/gather_scatter_plan.h"

namespace safeops {

// The type of a running total. Integers are widened so that the sum of a mean does not wrap.
template <class T>
using SegmentTotal = std::conditional_t<
    std::is_same_v<T, uint64_t>, uint64_t,
    std::conditional_t<std::is_integral_v<T> || std::is_same_v<T, Bool>, int64_t, Arithmetic<T>>>;

template <class Total>
SAFEOPS_HD Total combined(ScatterOp op, Total a, Total b) {
  using Number = Wrapping<Total>;
  if (op <= ScatterOp::kMean) return Total(Number(a) + Number(b));
  if constexpr (!kIsComplex<Total>) {
    // NaN wins from either side.
    if (op == ScatterOp::kMin) return (b < a) | (b != b) ? b : a;
    if (op == ScatterOp::kMax) return (b > a) | (b != b) ? b : a;
  }
  return Total(Number(a) * Number(b));
}

template <class Total>
SAFEOPS_HD Total mean_of(Total sum, int64_t count) {
  if constexpr (kIsComplex<Total>) {
    return {mean_of(sum.real, count), mean_of(sum.imaginary, count)};
  } else if constexpr (std::is_same_v<Total, int64_t>) {
    return sum / count - (sum % count < 0);  // rounded down, as in Paddle 3 and PyTorch
  } else {
    return sum / static_cast<Total>(count);
  }
}

struct Segments {
  const SortedEntry* entries;
  int64_t count;
  int64_t values_step;
  ScatterReduction reduction;

  SAFEOPS_HD bool starts_at(int64_t i) const {
    return i == 0 || entries[i - 1].offset != entries[i].offset;
  }

  SAFEOPS_HD int64_t end_of(int64_t first) const {
    int64_t end = first + 1;
    while (end < count && entries[end].offset == entries[first].offset) ++end;
    return end;
  }

  // How far the values of a sorted entry lie from those of the index's first.
  SAFEOPS_HD int64_t distance(int64_t i) const { return entries[i].number * values_step; }

  template <class T>
  SAFEOPS_HD T finish(SegmentTotal<T> total, int64_t members) const {
    if (reduction.op == ScatterOp::kMean) total = mean_of(total, members + reduction.includes_self);
    if constexpr (std::is_same_v<T, Bool>) {
      return Bool(total != 0);
    } else {
      return convert<T>(total);
    }
  }

  // One element of the segment [first, end). `values` is that element for the index's first entry.
  template <class T>
  SAFEOPS_HD void reduce(int64_t first, int64_t end, char* place, const char* values) const {
    using Total = SegmentTotal<T>;
    int64_t i = first;
    auto total = convert<Total>(load<T>(reduction.includes_self ? place : values + distance(i++)));
    for (; i < end; ++i) {
      total = combined(reduction.op, total, convert<Total>(load<T>(values + distance(i))));
    }
    store(place, finish<T>(total, end - first));
  }

  // The partial derivatives of that. Elements that tie for an extreme share it equally.
  template <class T>
  SAFEOPS_HD void weigh(int64_t first, int64_t end, char* place, const char* values,
                        char* weights) const {
    const ScatterOp op = reduction.op;
    const bool includes_self = reduction.includes_self;
    const auto value = [&](int64_t i) { return load<T>(values + distance(i)); };
    T own_weight;
    if (op == ScatterOp::kMean) {
      own_weight = T{1} / static_cast<T>(end - first + includes_self);
      for (int64_t i = first; i < end; ++i) store(weights + distance(i), own_weight);
    } else if (op == ScatterOp::kMultiply) {
      // The product of those before times that of those after, since dividing fails for a zero.
      T before = includes_self ? load<T>(place) : 1, after = 1;
      for (int64_t i = first; i < end; before *= value(i++)) store(weights + distance(i), before);
      for (int64_t i = end - 1; i >= first; after *= value(i--)) {
        store(weights + distance(i), load<T>(weights + distance(i)) * after);
      }
      own_weight = after;
    } else {
      const T own = load<T>(place);
      T extreme = includes_self ? own : value(first);
      for (int64_t i = first; i < end; ++i) extreme = combined(op, extreme, value(i));
      const auto ties = [&](T x) { return (x == extreme) | (x != x); };
      int64_t tie_count = includes_self && ties(own);
      for (int64_t i = first; i < end; ++i) tie_count += ties(value(i));
      const T share = T{1} / static_cast<T>(tie_count);
      for (int64_t i = first; i < end; ++i) store(weights + distance(i), ties(value(i)) * share);
      own_weight = ties(own) * share;
    }
    store(place, includes_self ? own_weight : T{0});
  }
};

namespace cpu {
// Calls its argument with the entries of an index, in order and a few at a time.
using EntryVisitor = FunctionRef<void(int64_t first, int64_t count, const int64_t* offsets)>;
using ForEachEntry = FunctionRef<void(EntryVisitor)>;

// Runs a plan whose direction is kReduce, for an index of `count` entries and `index_bytes`.
void reduce_segments(Device& device, const GatherScatterPlan& plan, ForEachEntry for_each,
                     int64_t count, int64_t index_bytes);
}  // namespace cpu

namespace cuda {
class CudaDevice;

// The offset of an entry that must not touch the indexed tensor. A gather gives zeros for it.
inline constexpr int64_t kDropped = INT64_MIN;

// As on the CPU, and also for kAdd.
void reduce_segments(CudaDevice& device, const GatherScatterPlan& plan, const int64_t* offsets,
                     int64_t count);
}  // namespace cuda

}  // namespace safeops
