// Sum, max and min over any axes on the CPU. reduce_cuda.cu is the GPU's version.
//
// The input is seen as tiles whose columns are results and whose rows are folded, by the loops of
// reduce_tiles_cpu.h. A task takes a group of neighbouring results and one part of their rows, and
// the parts' totals are combined at the end. The order of operations depends on the layout alone,
// so a float sum has the same bits with every instruction set and thread count.
#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/reduce/reduce_tiles_cpu.h"

namespace safeops::cpu {
namespace {

// The most results that one task carries side by side.
constexpr int64_t kMaxColumns = 4096;
// A shorter axis is not worth a vector loop of its own.
constexpr int64_t kShortAxis = 8;
// The work is cut into this many tasks, as long as their size stays between the two bounds.
constexpr int64_t kEnoughTasks = 64;
constexpr int64_t kMinTaskElements = 32 << 10, kMaxTaskElements = 1 << 20;
// Bounds the scratch memory, and the serial last step, of one group of results.
constexpr int64_t kMaxPartials = 64 << 10;
// Keeps the partial totals, of up to 8 bytes each, a small fraction of the input.
constexpr int64_t kLeastPartLength = 64;
// A tile without a long dense side is gathered into one, in pieces that fit the first-level cache.
constexpr int64_t kGatheredBytes = 16 << 10;
constexpr int64_t kLeastGathered = 256;  // elements

// A reducer behind plain functions, so that the scheduling below is compiled once.
struct Kernels {
  int total_width;
  void (*reset)(void* totals, int64_t count);
  void (*strided)(const ReducePlan& plan, const Streams& streams, void* totals);
  void (*dense)(const ReducePlan& plan, const Streams& streams, void* totals);
  void (*rows)(const ReducePlan& plan, const ReduceTile& tile, void* totals);
  // Combines `parts` rows of totals, `pitch` totals apart, and writes the results.
  void (*finish)(const ReducePlan& plan, void* totals, int64_t parts, int64_t pitch,
                 Axis<2> columns, char* output);
};

template <class R, class Total = typename R::Total>
void finish(const ReducePlan& plan, void* erased, int64_t parts, int64_t pitch, Axis<2> columns,
            char* __restrict output) {
  constexpr int64_t kWidth = sizeof(typename R::Output);
  const R reducer(plan);
  Total* const totals = static_cast<Total*>(erased);
  for (int64_t part = 1; part < parts; ++part) {
#pragma GCC ivdep
    for (int64_t i = 0; i < columns.size; ++i) R::absorb(totals[i], totals[part * pitch + i]);
  }
  if (!kIsHalf<typename R::Output> && columns.step[1] == kWidth) {
    for (int64_t i = 0; i < columns.size; ++i) store(output + i * kWidth, reducer.lower(totals[i]));
  } else {
    for (int64_t i = 0; i < columns.size; ++i)
      store(output + i * columns.step[1], reducer.lower(totals[i]));
  }
}

template <class R, class Total = typename R::Total>
Kernels kernels_of() {
  return {sizeof(Total),
          [](void* totals, int64_t count) {
            std::fill_n(static_cast<Total*>(totals), count, R::kIdentity);
          },
          [](const ReducePlan& plan, const Streams& streams, void* totals) {
            fold_strided(R(plan), streams, static_cast<Total*>(totals));
          },
          [](const ReducePlan& plan, const Streams& streams, void* totals) {
            dispatch([&](auto simd) {
              fold_dense<decltype(simd)>(R(plan), streams, static_cast<Total*>(totals));
            });
          },
          [](const ReducePlan& plan, const ReduceTile& tile, void* totals) {
            dispatch([&](auto simd) {
              fold_rows<decltype(simd)>(R(plan), tile, static_cast<Total*>(totals));
            });
          },
          finish<R>};
}

// Folds each column of a tile into its total. Columns are read kReadStreams at a time, and each one
// that is left over is cut into kReadStreams pieces, which are read together.
void fold_columns(const ReducePlan& plan, const Kernels& kernels, const ReduceTile& tile,
                  char* totals) {
  const int64_t step = tile.rows.step[0], column_step = tile.columns.step[0];
  const auto fold = [&](const Streams& streams, char* into) {
    if (streams.groups == 0 || streams.run.size == 0) return;
    const bool is_dense =
        step == width_of(plan.dtype) && streams.run.size * kernels.total_width >= kLineBytes;
    (is_dense ? kernels.dense : kernels.strided)(plan, streams, into);
  };
  const int64_t groups = tile.columns.size / kReadStreams;
  fold({tile.input, tile.rows, groups, column_step, groups * column_step, groups}, totals);

  const int64_t done = groups * kReadStreams, left = tile.columns.size - done;
  if (left == 0) return;
  const int64_t piece = tile.rows.size / kReadStreams, rest = tile.rows.size % kReadStreams;
  const char* const first = tile.input + done * column_step;
  totals += done * kernels.total_width;
  fold({first, {piece, {step}}, left, column_step, piece * step, 0}, totals);
  if (rest == 0) return;
  // All streams take the last few elements, and the totals of all but the first are dropped.
  alignas(uint64_t) char spare[kReadStreams * kReadStreams * sizeof(uint64_t)] = {};
  memcpy(spare, totals, left * kernels.total_width);
  fold({first + piece * kReadStreams * step, {rest, {step}}, left, column_step, 0, kReadStreams},
       spare);
  memcpy(totals, spare, left * kernels.total_width);
}

// Gathers the tile piece by piece, with its columns or else its rows made dense, and folds those.
__attribute__((noinline)) void fold_gathered(const ReducePlan& plan, const Kernels& kernels,
                                             const ReduceTile& tile, bool dense_columns,
                                             char* totals) {
  alignas(kLineBytes) char buffer[kGatheredBytes];
  const int width = width_of(plan.dtype);
  const Axis<1> dense = dense_columns ? tile.rows : tile.columns;
  const Axis<1> other = dense_columns ? tile.columns : tile.rows;
  // A piece takes as much as it can of the side that is finer in memory.
  const int64_t capacity = kGatheredBytes / width;
  const int64_t longest = other.step[0] < dense.step[0]
                              ? max_of<int64_t>(capacity / other.size, 2 * kLineBytes)
                              : capacity / min_of<int64_t>(other.size, kReadStreams);
  const int64_t pieces = ceil_div(dense.size, longest);
  const int64_t most_lines = capacity / ceil_div(dense.size, pieces);

  for (int64_t line = 0; line < other.size; line += most_lines) {
    const int64_t lines = min_of(most_lines, other.size - line);
    for (int64_t piece = 0, first = 0, length; piece < pieces; ++piece, first += length) {
      length = (dense.size - first) / (pieces - piece);  // even, so that none is too short
      Walk<2> walk;
      walk.append({lines, {other.step[0], length * width}});
      walk.append({length, {dense.step[0], width}});
      copy({walk, tile.input + line * other.step[0] + first * dense.step[0], buffer, width}, 1);
      const Axis<1> along{length, {width}}, across{lines, {length * width}};
      if (dense_columns) {
        fold_columns(plan, kernels, {buffer, along, across}, totals + line * kernels.total_width);
      } else {
        kernels.rows(plan, {buffer, across, along}, totals + first * kernels.total_width);
      }
    }
  }
}

void fold(const ReducePlan& plan, const Kernels& kernels, const ReduceTile& tile, char* totals) {
  const int64_t width = width_of(plan.dtype), vector = kLineBytes / kernels.total_width;
  const bool is_tall = tile.rows.size >= max_of<int64_t>(vector, kShortAxis);
  const bool is_wide = tile.columns.size >= vector;
  if (is_wide && tile.columns.step[0] == width) return kernels.rows(plan, tile, totals);
  const bool follows_memory =
      is_tall && (tile.columns.size == 1 || tile.rows.step[0] <= tile.columns.step[0]);
  // A gather is no faster than scalar code that reads wide elements in their order.
  const bool gathers =
      follows_memory ? tile.rows.step[0] != width && width <= 2 : is_tall || is_wide;
  if (!gathers || tile.rows.size * tile.columns.size < kLeastGathered)
    return fold_columns(plan, kernels, tile, totals);
  fold_gathered(plan, kernels, tile, follows_memory || !is_wide, totals);
}

// Makes the longest axis of a walk its innermost.
template <int N>
Walk<N> longest_last(Walk<N> walk) {
  const auto by_size = [](const Axis<N>& a, const Axis<N>& b) { return a.size < b.size; };
  if (walk.rank > 1)
    walk.append(
        walk.remove(std::max_element(walk.axes, walk.axes + walk.rank, by_size) - walk.axes));
  return walk;
}

}  // namespace

void CpuDevice::reduce(const ReducePlan& plan) {
  Kernels kernels{};
  with_reducer(plan, [&](auto reducer) { kernels = kernels_of<decltype(reducer)>(); });

  // Passing over memory several times is faster than folding it a few elements at a time.
  const bool has_tiny_tiles =
      plan.kept.innermost().size * plan.reduced.innermost().size < kShortAxis * kShortAxis;
  const Runs<2> kept(has_tiny_tiles ? longest_last(plan.kept) : plan.kept);
  const Runs<1> reduced(has_tiny_tiles ? longest_last(plan.reduced) : plan.reduced);
  const int64_t length = plan.reduced.count(), count = plan.kept.count() * length;
  const int64_t task_elements =
      std::clamp<int64_t>(count / kEnoughTasks, kMinTaskElements, kMaxTaskElements);
  // Results with long runs of their own share no cache lines, so a task needs only a few.
  const int64_t most_columns =
      reduced.inner.step[0] < kept.inner.step[0] && reduced.inner.size >= kShortAxis
          ? min_of(kMaxColumns, ceil_div(task_elements / kReadStreams, length) * kReadStreams)
          : kMaxColumns;
  const int64_t across = ceil_div(kept.inner.size, most_columns);
  const int64_t width = min_of(
      kept.inner.size, ceil_div(ceil_div(kept.inner.size, across), kReadStreams) * kReadStreams);
  const int64_t groups = kept.outer.count() * across;

  const int64_t fitting_parts =
      max_of<int64_t>(min_of(length * width / task_elements, length / kLeastPartLength), 1);
  const int64_t wanted_parts =
      groups == 1 ? min_of(kMaxPartials / width, kMaxColumns) : kEnoughTasks / groups;
  const int64_t part_length = ceil_div(length, std::clamp<int64_t>(wanted_parts, 1, fitting_parts));
  const int64_t parts = ceil_div(length, part_length);
  const int64_t pitch_bytes = width * kernels.total_width;
  char* const partials =
      parts > 1 ? scratch<char>(byte_count(groups * parts, pitch_bytes)) : nullptr;

  // Calls body(columns, input, output) for one group of neighbouring results.
  const auto with_group = [&](int64_t group, const auto& body) {
    const Cursor<2> cursor(kept.outer, group / across);
    const int64_t first = group % across * width;
    Axis<2> columns = kept.inner;
    columns.size = min_of(width, columns.size - first);
    body(columns, plan.input + cursor.offset(0) + first * columns.step[0],
         plan.output + cursor.offset(1) + first * columns.step[1]);
  };

  const int workers = workers_for(count * width_of(plan.dtype));
  parallel_for(groups * parts, workers, [&](int64_t begin, int64_t end, int) {
    alignas(64) char totals[kMaxColumns * sizeof(uint64_t)];
    for (int64_t i = begin; i < end; ++i) {
      with_group(i / parts, [&](const Axis<2>& columns, const char* input, char* output) {
        const int64_t first = i % parts * part_length;
        kernels.reset(totals, columns.size);
        reduced.for_each(first, min_of(first + part_length, length),
                         [&](const int64_t* offset, int64_t rows) {
                           fold(plan, kernels,
                                {input + *offset,
                                 {rows, {reduced.inner.step[0]}},
                                 {columns.size, {columns.step[0]}}},
                                totals);
                         });
        if (parts == 1) return kernels.finish(plan, totals, 1, 0, columns, output);
        memcpy(partials + i * pitch_bytes, totals, columns.size * kernels.total_width);
      });
    }
  });
  for (int64_t group = 0; parts > 1 && group < groups; ++group) {
    with_group(group, [&](const Axis<2>& columns, const char*, char* output) {
      kernels.finish(plan, partials + group * parts * pitch_bytes, parts, width, columns, output);
    });
  }
}

}  // namespace safeops::cpu
