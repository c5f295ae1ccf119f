// Segment reduction on the CPU: a radix sort of the entries, and then whole segments for each
// thread. Dense rows are combined a stretch at a time, in vectors.
//
// Sorting takes 32 bytes for each entry. To stay within the size of the index plus the result, a
// long index is read several times, and each round sorts the entries of one range of places.
#include "safeops/kernels/segment_reduce/segment_reduce.h"

#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/cpu/simd.h"
#include "safeops/kernels/segment_reduce/tallies_cpu.h"

namespace safeops::cpu {
namespace {

constexpr int kDigitBits = 11, kDigits = 1 << kDigitBits;
// Below this many entries, clearing the counts of a radix pass costs more than comparing.
constexpr int64_t kFewEntries = 128;
// Rounds would save too little memory for an index that is no longer than this.
constexpr int64_t kLeastRound = 1 << 14;
constexpr int64_t kStretch = 128, kShortestRow = 8, kEntriesAhead = 8;

// Each pass is stable, and only the bits in which offsets can differ get one.
const SortedEntry* sorted(SortedEntry* entries, SortedEntry* spare, int64_t count) {
  int64_t lowest = entries[0].offset, highest = lowest, varying = 0;
  bool is_sorted = true;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t offset = entries[i].offset;
    is_sorted &= offset >= highest;
    lowest = min_of(lowest, offset), highest = max_of(highest, offset);
    varying |= offset - entries[0].offset;
  }
  if (is_sorted) return entries;
  if (count < kFewEntries) return std::sort(entries, entries + count), entries;

  for (int shift = __builtin_ctzll(varying); shift < 63 && (highest - lowest) >> shift;
       shift += kDigitBits) {
    const auto digit = [&](int64_t i) {
      return (entries[i].offset - lowest) >> shift & (kDigits - 1);
    };
    int64_t starts[kDigits + 1] = {};
    for (int64_t i = 0; i < count; ++i) ++starts[digit(i) + 1];
    for (int d = 0; d < kDigits; ++d) starts[d + 1] += starts[d];
    for (int64_t i = 0; i < count; ++i) spare[starts[digit(i)]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

// Ranges of offsets that together hold all entries.
struct Rounds {
  std::vector<int64_t> lasts;  // the highest offset of each
  int64_t most_entries = 0;

  Rounds(const Entries& entries, int64_t scratch_bytes) {
    const int64_t allowed = max_of(kLeastRound, scratch_bytes / 32);
    // The offsets may fill only a small part of their bounds.
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    if (entries.count > allowed) {
      entries.for_each([&](int64_t, int64_t offset) {
        lowest = min_of(lowest, offset), highest = max_of(highest, offset);
      });
    }
    if (highest <= lowest) {
      lasts = {INT64_MAX}, most_entries = entries.count;
      return;
    }

    const int shift = max_of(0, 64 - __builtin_clzll(highest - lowest) - kDigitBits);
    int64_t sizes[kDigits] = {};
    // The mask is for an index that another thread has changed since.
    entries.for_each([&sizes, lowest, shift](int64_t, int64_t offset) {
      ++sizes[(offset - lowest) >> shift & (kDigits - 1)];
    });
    int64_t held = 0;
    for (int64_t digit = 0; digit < kDigits; ++digit) {
      if (held > 0 && sizes[digit] > 0 && held + sizes[digit] > allowed) {
        lasts.push_back(lowest + (digit << shift) - 1);
        held = 0;
      }
      most_entries = max_of(most_entries, held += sizes[digit]);
    }
    lasts.push_back(INT64_MAX);
  }
};

// A run of elements of one segment's block.
struct Run {
  int64_t first, end;
  int64_t offset[2], length;
};

using RunKernel = void (*)(const Segments&, const GatherScatterPlan&, const Axis<2>& row,
                           const Run&);

template <class T>
void reduce_elements(const Segments& segments, const GatherScatterPlan& plan, const Axis<2>& row,
                     const Run& run) {
  for (int64_t i = 0; i < run.length; ++i) {
    const auto at = [&](int k) { return run.offset[k] + i * row.step[k]; };
    segments.reduce<T>(run.first, run.end, plan.indexed.data + at(kIndexed),
                       plan.values.data + at(kValues));
  }
}

template <class T>
void scale_elements(const Segments& segments, const GatherScatterPlan& plan, const Axis<2>& row,
                    const Run& run) {
  const int scaled = plan.reduction.scales_places ? kIndexed : kValues;
  for (int64_t i = 0; i < run.length; ++i) {
    const auto at = [&](int k) { return run.offset[k] + i * row.step[k]; };
    segments.scale<T>(run.first, run.end, plan.indexed.data + at(kIndexed),
                      plan.values.data + at(kValues), plan.reduction.factors + at(scaled));
  }
}

template <class T>
void reduce_stretch(const Segments& segments, const Run& run, char* place, const char* values,
                    int64_t length) {
  using Total = SegmentTotal<T>;
  Total totals[kStretch];
  const auto item = [](const char* row, int64_t k) {
    return convert<Total>(load<T>(row + k * sizeof(T)));
  };
  int64_t i = run.first;
  const char* row = segments.reduction.includes_self ? place : values + segments.distance(i++);
  for (int64_t k = 0; k < length; ++k) totals[k] = item(row, k);
  for (; i < run.end; ++i) {
    const char* const ahead =
        values + segments.distance(min_of(i + kEntriesAhead, segments.count - 1));
    for (int64_t k = 0; k < length * int64_t{sizeof(T)}; k += 64) __builtin_prefetch(ahead + k);
    row = values + segments.distance(i);
    with_scatter_op(segments.reduction.op, [&](auto op) {
      for (int64_t k = 0; k < length; ++k) totals[k] = combined(op, totals[k], item(row, k));
    });
  }
  int overflows = 0;
  if (segments.reduction.op == ScatterOp::kMean) {
    for (int64_t k = 0; k < length; ++k) overflows += may_have_overflowed<T>(totals[k]);
  }
  if (overflows) {
    for (int64_t k = 0; k < length; ++k) {
      segments.finish<T>(totals[k], run.first, run.end, place + k * sizeof(T),
                         values + k * sizeof(T));
    }
    return;
  }
  for (int64_t k = 0; k < length; ++k) {
    store(place + k * sizeof(T), finished<T>(segments.reduction, totals[k], run.end - run.first));
  }
}

template <class T>
void reduce_dense_row(const Segments& segments, const GatherScatterPlan& plan, const Axis<2>&,
                      const Run& run) {
  dispatch([&](auto) {
    for (int64_t k = 0; k < run.length; k += kStretch) {
      reduce_stretch<T>(segments, run, plan.indexed.data + run.offset[kIndexed] + k * sizeof(T),
                        plan.values.data + run.offset[kValues] + k * sizeof(T),
                        min_of(kStretch, run.length - k));
    }
  });
}

RunKernel choose_kernel(const GatherScatterPlan& plan, const Axis<2>& row) {
  const int width = plan.indexed.width();
  if (plan.reduction.factors) return width == 4 ? scale_elements<float> : scale_elements<double>;
  const bool is_dense =
      row.size >= kShortestRow && row.step[kIndexed] == width && row.step[kValues] == width;
  RunKernel kernel = nullptr;
  with_number_type(plan.indexed.dtype, [&](auto element) {
    using T = typename decltype(element)::Type;
    kernel = reduce_elements<T>;
    if constexpr (kIsFloat<T>) kernel = is_dense ? reduce_dense_row<T> : kernel;
  });
  return kernel;
}

void reduce_sorted(const GatherScatterPlan& plan, const SortedEntry* entries, int64_t count) {
  const Segments segments{entries, count, plan.values_step, plan.reduction};
  const Walk<2> block = walk_over(plan.indexed, plan.values);
  const Runs<2> runs(block);
  const RunKernel kernel = choose_kernel(plan, runs.inner);
  const double cost = 1.0 * count * (8 * block.count() + 32);

  // A segment belongs to the piece in which it starts.
  const auto reduce = [&](int64_t first, int64_t limit, int) {
    while (first < limit && !segments.starts_at(first)) ++first;
    for (int64_t end; first < limit; first = end) {
      end = segments.end_of(first);
      const int64_t place = segments.entries[first].offset;
      if (block.rank <= 1) {
        kernel(segments, plan, runs.inner, {first, end, {place, 0}, runs.inner.size});
        continue;
      }
      runs.for_each(0, block.count(), [&](const int64_t* at, int64_t length) {
        kernel(segments, plan, runs.inner,
               {first, end, {place + at[kIndexed], at[kValues]}, length});
      });
    }
  };
  parallel_for(count, workers_for(static_cast<int64_t>(min_of(cost, 0x1p62))), reduce);
}

}  // namespace

void reduce_segments(Device& device, const GatherScatterPlan& plan, const Entries& entries) {
  if (entries.count == 0) return;
  const int64_t scratch_bytes = entries.index_bytes + entries.span();
  if (reduce_in_tallies(device, plan, entries, scratch_bytes)) return;

  const Rounds rounds(entries, scratch_bytes);
  const int64_t capacity = rounds.most_entries;
  // Each entry is written before it is known to belong, which takes one more slot but no branch.
  SortedEntry* const slots = device.scratch<SortedEntry>(capacity + 1);
  SortedEntry* const spare = device.scratch<SortedEntry>(capacity);
  int64_t previous = INT64_MIN;
  for (const int64_t last : rounds.lasts) {
    SortedEntry* next = slots;
    entries.for_each(
        [&next, previous, last, full = slots + capacity](int64_t entry, int64_t offset) {
          *next = {offset, entry};
          next += (offset > previous) & (offset <= last) & (next < full);
        });
    if (next > slots) reduce_sorted(plan, sorted(slots, spare, next - slots), next - slots);
    previous = last;
  }
}

}  // namespace safeops::cpu
