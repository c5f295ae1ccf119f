// Sum, max and min over any axes. The order of operations depends on the layout alone, so a float
// sum has the same bits with every instruction set and thread count.
#include "core/reducers.h"
#include "cpu/cursor.h"
#include "cpu/device.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace safeops::cpu {
namespace {

// Independent totals along a dense run: enough to fill the vector units of any instruction set.
constexpr int kLanes = 32;
// Results that one task carries side by side.
constexpr int64_t kMaxColumns = 1024;
// A shorter axis is not worth putting innermost.
constexpr int64_t kShortAxis = 16;
// With fewer tasks than this, the reduced axes are cut into parts of at least kMinPartElements.
constexpr int64_t kEnoughTasks = 64;
constexpr int64_t kMinPartElements = 32 << 10;
// Bounds the scratch memory, and the serial last step, of one group of results.
constexpr int64_t kMaxPartials = 64 << 10;

// One task: positions [begin, end) of the reduced axes, for `columns.size` neighbouring results.
struct Task {
  const char* input;
  Axis<2> columns;
  const Runs<1>& reduced;
  int64_t begin, end;
};

template <class R, class Total = typename R::Total>
Total fold(R reducer, Total total, const char* element) {
  return R::combine(total, reducer.lift(load<typename R::Input>(element)));
}

// Scalar in any instruction set, so one copy serves them all.
template <class R, class Total = typename R::Total>
__attribute__((noinline)) Total fold_strided_run(R reducer, const char* run, int64_t count,
                                                 int64_t step) {
  Total lanes[4] = {R::kIdentity, R::kIdentity, R::kIdentity, R::kIdentity};
  for (; count >= 4; count -= 4, run += 4 * step) {
    for (int i = 0; i < 4; ++i) lanes[i] = fold(reducer, lanes[i], run + i * step);
  }
  for (; count > 0; --count, run += step) lanes[0] = fold(reducer, lanes[0], run);
  return R::combine(R::combine(lanes[0], lanes[1]), R::combine(lanes[2], lanes[3]));
}

template <class R, class Total = typename R::Total>
Total fold_run(R reducer, const char* run, int64_t count, int64_t step) {
  constexpr int kWidth = sizeof(typename R::Input);
  if (step != kWidth || count < kLanes) return fold_strided_run(reducer, run, count, step);
  Total lanes[kLanes];
  for (Total& lane : lanes) lane = R::kIdentity;
  for (; count >= kLanes; count -= kLanes, run += kLanes * kWidth) {
    for (int i = 0; i < kLanes; ++i) lanes[i] = fold(reducer, lanes[i], run + i * kWidth);
  }
#pragma GCC unroll 5
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] = R::combine(lanes[i], lanes[i + half]);
  }
  return count == 0 ? lanes[0] : R::combine(lanes[0], fold_strided_run(reducer, run, count, step));
}

// Finishes one result before the next.
template <class R, class Total = typename R::Total>
void fold_along_runs(R reducer, const Task& task, Total* totals) {
  const int64_t step = task.reduced.inner.step[0];
  std::fill_n(totals, task.columns.size, R::kIdentity);
  task.reduced.for_each(task.begin, task.end, [&](const int64_t* offset, int64_t count) {
    for (int64_t i = 0; i < task.columns.size; ++i) {
      const char* run = task.input + *offset + i * task.columns.step[0];
      totals[i] = R::combine(totals[i], fold_run(reducer, run, count, step));
    }
  });
}

template <class R, class Total = typename R::Total>
__attribute__((noinline)) void fold_strided_row(R reducer, const char* row, int64_t columns,
                                                int64_t step, Total* __restrict totals) {
  for (int64_t i = 0; i < columns; ++i) totals[i] = fold(reducer, totals[i], row + i * step);
}

// Advances all results together, one row of the input at a time.
template <class R, class Total = typename R::Total>
void fold_across_columns(R reducer, const Task& task, Total* __restrict totals) {
  constexpr int64_t kWidth = sizeof(typename R::Input);
  const int64_t columns = task.columns.size, column_step = task.columns.step[0];
  const int64_t row_step = task.reduced.inner.step[0];
  std::fill_n(totals, columns, R::kIdentity);
  task.reduced.for_each(task.begin, task.end, [&](const int64_t* offset, int64_t rows) {
    for (const char* row = task.input + *offset; rows > 0; --rows, row += row_step) {
      if (column_step != kWidth) {
        fold_strided_row(reducer, row, columns, column_step, totals);
        continue;
      }
#pragma GCC ivdep
      for (int64_t i = 0; i < columns; ++i) totals[i] = fold(reducer, totals[i], row + i * kWidth);
    }
  });
}

// A reducer behind plain functions, so that the scheduling below is compiled once.
struct Kernels {
  int total_width;
  void (*fold)(const ReducePlan& plan, const Task& task, bool along_runs, void* totals);
  // Combines `parts` rows of totals, `pitch` totals apart, and writes the results.
  void (*finish)(const ReducePlan& plan, const void* totals, int64_t parts, int64_t pitch,
                 Axis<2> columns, char* output);
};

template <class R, class Total = typename R::Total>
Kernels kernels_of() {
  return {sizeof(Total),
          [](const ReducePlan& plan, const Task& task, bool along_runs, void* totals) {
            dispatch<Isa::kAvx2>([&](auto) {
              if (along_runs) return fold_along_runs(R(plan), task, static_cast<Total*>(totals));
              fold_across_columns(R(plan), task, static_cast<Total*>(totals));
            });
          },
          [](const ReducePlan& plan, const void* erased, int64_t parts, int64_t pitch,
             Axis<2> columns, char* output) {
            const R reducer(plan);
            const Total* totals = static_cast<const Total*>(erased);
            for (int64_t i = 0; i < columns.size; ++i) {
              Total total = totals[i];
              for (int64_t p = 1; p < parts; ++p) total = R::combine(total, totals[p * pitch + i]);
              store(output + i * columns.step[1], reducer.lower(total));
            }
          }};
}

}  // namespace

void CpuDevice::reduce(const ReducePlan& plan) {
  Kernels kernels{};
  with_reducer(plan, [&](auto reducer) { kernels = kernels_of<decltype(reducer)>(); });

  const Runs<2> kept(plan.kept);
  const Runs<1> reduced(plan.reduced);
  const int64_t length = plan.reduced.count();
  const int64_t memory_inner = plan.reduces_innermost() ? reduced.inner.size : kept.inner.size;
  const bool along_runs =
      memory_inner >= kShortAxis ? plan.reduces_innermost() : reduced.inner.size > kept.inner.size;
  // Results that are finished one by one share no cache lines, so a task needs only a few.
  const int64_t most_columns = along_runs && plan.reduces_innermost()
                                   ? lesser(kMaxColumns, ceil_div(kMinPartElements, length))
                                   : kMaxColumns;
  const int64_t across = ceil_div(kept.inner.size, most_columns);
  const int64_t width = ceil_div(kept.inner.size, across);
  const int64_t groups = kept.outer.count() * across;

  // A task that passes over the same memory once per column needs it to stay in the cache.
  const bool rereads = along_runs && !plan.reduces_innermost();
  const int64_t fitting_parts = ceil_div(length, ceil_div(kMinPartElements, width));
  const int64_t wanted_parts =
      rereads || groups == 1 ? kMaxPartials / greater(width, kShortAxis) : kEnoughTasks / groups;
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
    columns.size = lesser(width, columns.size - first);
    body(columns, plan.input + cursor.offset(0) + first * columns.step[0],
         plan.output + cursor.offset(1) + first * columns.step[1]);
  };

  const int workers = workers_for(plan.kept.count() * length * width_of(plan.dtype));
  parallel_for(groups * parts, workers, [&](int64_t begin, int64_t end, int) {
    alignas(64) char totals[kMaxColumns * sizeof(uint64_t)];
    for (int64_t i = begin; i < end; ++i) {
      with_group(i / parts, [&](const Axis<2>& columns, const char* input, char* output) {
        const int64_t first = i % parts * part_length;
        const Task task{input, columns, reduced, first, lesser(first + part_length, length)};
        kernels.fold(plan, task, along_runs, totals);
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
