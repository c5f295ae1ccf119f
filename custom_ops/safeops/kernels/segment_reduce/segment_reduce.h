// A scatter that reduces, for every op and dtype, and its partial derivatives.
//
// The entries are sorted by offset. Those of one place then form a *segment*, which one thread
// combines in the order of the index and writes once. That needs no atomics, keeps half-precision
// totals in float32, and gives the same bits on every device. segment_reduce_cpu.cc and
// segment_reduce_cuda.cu sort the entries and share out the segments.
#pragma once

#include <limits>

#include "safeops/base/arithmetic.h"
#include "safeops/base/sorted_entry.h"
#include "safeops/device/gather_scatter_plan.h"
#include "safeops/kernels/segment_reduce/mean.h"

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

// The same, for loops that do not vectorise. With NaN set apart, an extreme is one instruction
// rather than a branch on the data.
template <ScatterOp kOp, class Total>
inline Total combined_alone(Total a, Total b) {
  if (kOp < ScatterOp::kMin || __builtin_expect(b != b, 0)) return combined(kOp, a, b);
  return (kOp == ScatterOp::kMin ? b < a : b > a) ? b : a;
}

// What a place can start from if its own element takes no part.
template <ScatterOp kOp, class Total>
constexpr Total identity_of() {
  using Limits = std::numeric_limits<Total>;
  if (kOp == ScatterOp::kAdd) return -Total{0};  // adding +0 would turn -0 into +0
  if (kOp == ScatterOp::kMultiply) return 1;
  if (kOp == ScatterOp::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return Limits::has_infinity ? -Limits::infinity() : Limits::min();
}

// Calls body with the way in which `op` combines, as a constant. For a mean that is kAdd.
template <class Body>
auto with_scatter_op(ScatterOp op, const Body& body) {
  if (op == ScatterOp::kMin) return body(std::integral_constant<ScatterOp, ScatterOp::kMin>{});
  if (op == ScatterOp::kMax) return body(std::integral_constant<ScatterOp, ScatterOp::kMax>{});
  if (op <= ScatterOp::kMean) return body(std::integral_constant<ScatterOp, ScatterOp::kAdd>{});
  return body(std::integral_constant<ScatterOp, ScatterOp::kMultiply>{});
}

// Whether x is one of those that give an extreme its value.
template <class T>
SAFEOPS_HD bool ties(T x, T extreme) {
  return (x == extreme) | (x != x);
}

template <class T>
SAFEOPS_HD void multiply(char* factor, T by) {
  store(factor, load<T>(factor) * by);
}

// What a place becomes, from the total of its `members` values and, if that takes part, itself.
template <class T>
SAFEOPS_HD T finished(const ScatterReduction& reduction, SegmentTotal<T> total, int64_t members) {
  if (reduction.op == ScatterOp::kMean) total = mean_of(total, members + reduction.includes_self);
  if constexpr (std::is_same_v<T, Bool>) {
    return Bool(total != 0);
  } else {
    return convert<T>(total);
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

  // Writes one element of the segment [first, end) from its total. `values` is that element for the
  // index's first entry.
  template <class T>
  SAFEOPS_HD void finish(SegmentTotal<T> total, int64_t first, int64_t end, char* place,
                         const char* values) const {
    using Total = SegmentTotal<T>;
    if constexpr (kSumMayWrap<T> || !std::is_integral_v<Total>) {
      if (reduction.op == ScatterOp::kMean && may_have_overflowed<T>(total)) {
        const int64_t members = end - first + reduction.includes_self;
        SafeMean<Total> mean;
        for (int64_t i = end - members; i < end; ++i) {
          mean.add(convert<Total>(load<T>(i < first ? place : values + distance(i))), members);
        }
        return store(place, convert<T>(mean.result(members)));
      }
    }
    store(place, finished<T>(reduction, total, end - first));
  }

  template <class T>
  SAFEOPS_HD void reduce(int64_t first, int64_t end, char* place, const char* values) const {
    using Total = SegmentTotal<T>;
    int64_t i = first;
    auto total = convert<Total>(load<T>(reduction.includes_self ? place : values + distance(i++)));
    for (; i < end; ++i) {
      total = combined(reduction.op, total, convert<Total>(load<T>(values + distance(i))));
    }
    finish<T>(total, first, end, place, values);
  }

  // Multiplies that element's factors by its partial derivatives. `factors` corresponds to `place`
  // or to `values`. Elements that tie for an extreme share it equally.
  template <class T>
  SAFEOPS_HD void scale(int64_t first, int64_t end, const char* place, const char* values,
                        char* factors) const {
    const ScatterOp op = reduction.op;
    const bool includes_self = reduction.includes_self;
    const auto value = [&](int64_t i) { return load<T>(values + distance(i)); };
    if (op == ScatterOp::kMultiply) {
      // The product of those before times that of those after, since dividing fails for a zero.
      T before = includes_self && !reduction.scales_places ? load<T>(place) : 1, after = 1;
      for (int64_t i = first; i < end; before *= value(i++)) {
        if (!reduction.scales_places) multiply(factors + distance(i), before);
      }
      if (reduction.scales_places) return multiply(factors, before);
      for (int64_t i = end - 1; i >= first; after *= value(i--)) {
        multiply(factors + distance(i), after);
      }
      return;
    }
    const bool is_mean = op == ScatterOp::kMean;
    T extreme = 0;
    int64_t members = end - first + includes_self;
    if (!is_mean) {
      extreme = includes_self ? load<T>(place) : value(first);
      for (int64_t i = first; i < end; ++i) extreme = combined(op, extreme, value(i));
      members = includes_self && ties(load<T>(place), extreme);
      for (int64_t i = first; i < end; ++i) members += ties(value(i), extreme);
    }
    const T share = T{1} / static_cast<T>(members);
    const auto scale = [&](const char* element, char* factor) {
      multiply(factor, is_mean ? share : ties(load<T>(element), extreme) * share);
    };
    if (reduction.scales_places) return scale(place, factors);
    for (int64_t i = first; i < end; ++i) scale(values + distance(i), factors + distance(i));
  }
};

namespace cuda {
class CudaDevice;

// The offset of an entry that must not touch the indexed tensor. A gather gives zeros for it.
inline constexpr int64_t kDropped = INT64_MIN;

// Runs a plan whose direction is kReduce or kAdd.
void reduce_segments(CudaDevice& device, const GatherScatterPlan& plan, const int64_t* offsets,
                     int64_t count);

// Adds each of the dense `terms`, in their order, to the element that lies its offset past
// `totals`. Both have one dtype, and are aligned.
void add_in_order(CudaDevice& device, const View& terms, const int64_t* offsets, char* totals);
}  // namespace cuda

}  // namespace safeops
