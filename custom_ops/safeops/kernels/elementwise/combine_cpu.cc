// Memory limits these loops, so they are compiled for one instruction set only.
#include "safeops/kernels/elementwise/combine_cpu.h"

#include <functional>

#include "safeops/cpu/cursor.h"
#include "safeops/cpu/parallel.h"

namespace safeops::cpu {
namespace {

// Along a run, an operand either moves on or stays. They cannot both stay.
using RunKernel = void (*)(const char* left, const char* right, char* results, int64_t count,
                           bool left_moves, bool right_moves);

template <class T, class Operation>
void combine_run(const char* left, const char* right, char* results, int64_t count, bool left_moves,
                 bool right_moves) {
  const T *const a = reinterpret_cast<const T*>(left), *const b = reinterpret_cast<const T*>(right);
  T* const out = reinterpret_cast<T*>(results);
  const Operation operation;
  if (const T fixed = *a; !left_moves) {
    for (int64_t i = 0; i < count; ++i) out[i] = operation(fixed, b[i]);
  } else if (const T other = *b; !right_moves) {
    for (int64_t i = 0; i < count; ++i) out[i] = operation(a[i], other);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = operation(a[i], b[i]);
  }
}

// In the order of BinaryOp.
template <class T>
constexpr RunKernel kRunKernels[] = {combine_run<T, std::plus<T>>, combine_run<T, std::minus<T>>,
                                     combine_run<T, std::multiplies<T>>,
                                     combine_run<T, std::divides<T>>};

}  // namespace

void combine(BinaryOp op, const View& left, const View& right, const View& results) {
  const auto& kernels = results.dtype == DType::kFloat32 ? kRunKernels<float> : kRunKernels<double>;
  const RunKernel kernel = kernels[static_cast<int>(op)];
  const Runs<3> runs(walk_over(left, right, results));
  const int workers = workers_for(2 * results.count() * results.width());
  parallel_for(results.count(), workers, [&](int64_t begin, int64_t end, int) {
    runs.for_each(begin, end, [&](const int64_t* at, int64_t count) {
      kernel(left.data + at[0], right.data + at[1], results.data + at[2], count,
             runs.inner.step[0] != 0, runs.inner.step[1] != 0);
    });
  });
}

}  // namespace safeops::cpu
