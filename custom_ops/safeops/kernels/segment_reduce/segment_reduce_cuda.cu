// Segment reduction on CUDA: CUB sorts the entries, and then a thread combines a few elements of a
// segment's block, so that neighbouring threads read neighbouring values.
//
// One place may take most of the entries, as a padding token does. So the sorted entries are cut
// into pieces, and an earlier launch folds each piece that lies inside one segment. The result is
// the same in every run, but a float sum rounds otherwise than in the order of the index.
#include "safeops/kernels/segment_reduce/segment_reduce.h"

#include "safeops/base/search.h"
#include "safeops/cuda/cub_calls.h"
#include "safeops/tensor/offset_calculator.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256, kElementsPerThread = 4, kPiece = 64;

__global__ void __launch_bounds__(kThreads)
    number_entries(const int64_t* offsets, int64_t count, SortedEntry* entries) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i < count) entries[i] = {offsets[i], i};
  }
}

// The elements of an entry's block are shared among `lanes` threads.
struct Blocks {
  char* indexed;
  const char* values;
  int64_t size;
  Divider<uint64_t> lanes;
  OffsetCalculator<uint64_t, 2> calculator;

  Blocks(const GatherScatterPlan& plan, int elements_per_thread)
      : indexed(plan.indexed.data),
        values(plan.values.data),
        size(plan.indexed.count()),
        lanes(ceil_div(size, elements_per_thread)),
        calculator(walk_over(plan.indexed, plan.values)) {}

  SAFEOPS_HD int64_t tasks(int64_t entries) const {
    return ceil_div(entries * static_cast<int64_t>(lanes.divisor()), kThreads);
  }
};

// Takes less time for a short segment than a search of all entries would.
__device__ int64_t end_of_segment(const Segments& segments, int64_t first) {
  const auto is_member = [&](int64_t i) {
    return first + i < segments.count &&
           segments.entries[first + i].offset == segments.entries[first].offset;
  };
  int64_t beyond = 1;
  while (is_member(beyond)) beyond *= 8;
  return first + (beyond == 1 ? 1 : count_leading(beyond, is_member));
}

// One thread's running totals. A thread with fewer elements repeats the block's last.
template <class T>
struct Fold {
  using Total = SegmentTotal<T>;

  const Segments& segments;
  const Blocks& blocks;
  uint64_t elements[kElementsPerThread];
  OffsetCalculator<uint64_t, 2>::Offsets at[kElementsPerThread];
  Total totals[kElementsPerThread];
  const uint64_t lane;

  __device__ Fold(const Segments& segments, const Blocks& blocks, uint64_t lane)
      : segments(segments), blocks(blocks), lane(lane) {
    for_each([&](int k) { elements[k] = min_of<uint64_t>(own(k), blocks.size - 1); });
    blocks.calculator.locate(elements, at);
  }

  __device__ uint64_t own(int k) const { return lane + k * blocks.lanes.divisor(); }
  __device__ bool owns(int k) const { return own(k) == elements[k]; }

  template <class Body>
  __device__ __forceinline__ static void for_each(const Body& body) {
    SAFEOPS_UNROLL
    for (int k = 0; k < kElementsPerThread; ++k) body(k);
  }

  __device__ Total value(int64_t entry, int k) const {
    return convert<Total>(load<T>(blocks.values + segments.distance(entry) + at[k].of[kValues]));
  }

  __device__ void add(int k, Total term) {
    totals[k] = combined(segments.reduction.op, totals[k], term);
  }

  __device__ __forceinline__ void add_entries(int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) for_each([&](int k) { add(k, value(i, k)); });
  }
};

// Without a least number of blocks, ptxas spills registers to fit more of them.
template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    fold_pieces(const __grid_constant__ Segments segments, const __grid_constant__ Blocks blocks,
                SegmentTotal<T>* pieces) {
  SAFEOPS_FOR_TASKS(task, blocks.tasks(segments.count / kPiece)) {
    const auto item = blocks.lanes.divide(task * kThreads + threadIdx.x);
    const int64_t first = item.quotient * kPiece, end = first + kPiece;
    if (end > segments.count) continue;
    if (segments.entries[first].offset != segments.entries[end - 1].offset) continue;
    Fold<T> fold(segments, blocks, item.remainder);
    fold.for_each([&](int k) { fold.totals[k] = fold.value(first, k); });
    fold.add_entries(first + 1, end);
    fold.for_each([&](int k) {
      if (fold.owns(k)) pieces[item.quotient * blocks.size + fold.elements[k]] = fold.totals[k];
    });
  }
}

// Each entry has threads, and those of a segment's first entry work. `pieces` may be null.
template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    reduce_each(const __grid_constant__ Segments segments, const __grid_constant__ Blocks blocks,
                const SegmentTotal<T>* pieces) {
  SAFEOPS_FOR_TASKS(task, blocks.tasks(segments.count)) {
    const auto item = blocks.lanes.divide(task * kThreads + threadIdx.x);
    const auto first = static_cast<int64_t>(item.quotient);
    if (first >= segments.count || !segments.starts_at(first)) continue;
    const int64_t offset = segments.entries[first].offset, end = end_of_segment(segments, first);
    if (offset == kDropped) continue;

    Fold<T> fold(segments, blocks, item.remainder);
    const auto place = [&](int k) { return blocks.indexed + (offset + fold.at[k].of[kIndexed]); };
    const bool includes_self = segments.reduction.includes_self;
    fold.for_each([&](int k) {
      // Another thread may be writing an element that this one only repeats.
      fold.totals[k] = includes_self && fold.owns(k) ? convert<SegmentTotal<T>>(load<T>(place(k)))
                                                     : fold.value(first, k);
    });
    for (int64_t next = first + !includes_self; next < end;) {
      const int64_t piece = next / kPiece, stop = min_of((piece + 1) * kPiece, end);
      if (pieces && stop - next == kPiece) {
        fold.for_each([&](int k) { fold.add(k, pieces[piece * blocks.size + fold.elements[k]]); });
      } else {
        fold.add_entries(next, stop);
      }
      next = stop;
    }
    fold.for_each([&](int k) {
      if (!fold.owns(k)) return;
      segments.finish<T>(fold.totals[k], first, end, place(k),
                         blocks.values + fold.at[k].of[kValues]);
    });
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    scale_each(const __grid_constant__ Segments segments, const __grid_constant__ Blocks blocks) {
  SAFEOPS_FOR_TASKS(task, blocks.tasks(segments.count)) {
    const auto item = blocks.lanes.divide(task * kThreads + threadIdx.x);
    const auto first = static_cast<int64_t>(item.quotient);
    if (first >= segments.count || !segments.starts_at(first)) continue;
    const int64_t offset = segments.entries[first].offset;
    if (offset == kDropped) continue;
    const auto at = blocks.calculator(item.remainder);
    const ScatterReduction& reduction = segments.reduction;
    const int64_t place = offset + at.of[kIndexed];
    segments.scale<T>(first, end_of_segment(segments, first), blocks.indexed + place,
                      blocks.values + at.of[kValues],
                      reduction.factors + (reduction.scales_places ? place : at.of[kValues]));
  }
}

// A product's partial results may overflow where the running one does not.
bool may_regroup(const GatherScatterPlan& plan) {
  const ScatterOp op = plan.reduction.op;
  return op >= ScatterOp::kMin || (op != ScatterOp::kMultiply && !sums_must_repeat());
}

}  // namespace

void reduce_segments(CudaDevice& device, const GatherScatterPlan& plan, const int64_t* offsets,
                     int64_t count) {
  const Stream& stream = device.stream();
  SortedEntry* const entries = device.scratch<SortedEntry>(count);
  stream.launch(number_entries, ceil_div(count, kThreads), kThreads, offsets, count, entries);
  sort_entries(device, entries, count);

  const Segments segments{entries, count, plan.values_step, plan.reduction};
  if (plan.reduction.factors) {
    const Blocks blocks(plan, 1);
    return stream.launch(plan.indexed.width() == 4 ? scale_each<float> : scale_each<double>,
                         blocks.tasks(count), kThreads, segments, blocks);
  }
  const Blocks blocks(plan, kElementsPerThread);
  with_number_type(plan.indexed.dtype, [&](auto element) {
    using T = typename decltype(element)::Type;
    SegmentTotal<T>* pieces = nullptr;
    if (count > 2 * kPiece && may_regroup(plan)) {
      pieces = device.scratch<SegmentTotal<T>>(count / kPiece * blocks.size);
      stream.launch(fold_pieces<T>, blocks.tasks(count / kPiece), kThreads, segments, blocks,
                    pieces);
    }
    stream.launch(reduce_each<T>, blocks.tasks(count), kThreads, segments, blocks, pieces);
  });
}

void add_in_order(CudaDevice& device, const View& terms, const int64_t* offsets, char* totals) {
  const View total = View::dense(totals, terms.dtype, {});
  const GatherScatterPlan plan{Direction::kAdd, total, terms.axes(0, 0), 0, terms.width(), false};
  reduce_segments(device, plan, offsets, terms.count());
}

}  // namespace safeops::cuda
