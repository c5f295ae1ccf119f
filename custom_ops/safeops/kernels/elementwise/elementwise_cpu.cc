// The CPU's elementwise kernels over strided views: casts, accumulation, and the functors of
// elementwise.h. elementwise_cuda.cu is the GPU's version.
#include "safeops/kernels/elementwise/elementwise.h"

#include "safeops/base/cast.h"
#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/reduce/reducers.h"

namespace safeops::cpu {
namespace {

template <class Functor, class... Views>
void for_each_element(int workers, const Views&... views) {
  constexpr int N = sizeof...(Views);
  const Walk<N> walk = walk_over(views...);
  const Runs<N> runs(walk);
  char* const origins[] = {views.data...};
  parallel_for(walk.count(), workers, [&](int64_t begin, int64_t end, int) {
    runs.for_each(begin, end, [&](const int64_t* offsets, int64_t count) {
      const Axis<N> inner = runs.inner;
      char* first[N];
      for (int k = 0; k < N; ++k) first[k] = origins[k] + offsets[k];
      for (int64_t i = 0; i < count; ++i) {
        char* at[N];
        for (int k = 0; k < N; ++k) at[k] = first[k] + i * inner.step[k];
        Functor{}(at);
      }
    });
  });
}

// These loops are scalar, so an element costs about as much as eight bytes of copying.
int workers_for_elements(const View& view) { return workers_for(8 * view.count()); }

template <class T>
struct Accumulate {
  void operator()(char* const (&at)[2]) const {
    using Total = typename Sum<T>::Total;
    store(at[1], load<Total>(at[1]) + convert<Total>(load<T>(at[0])));
  }
};

}  // namespace

void CpuDevice::convert(const View& from, const View& to) {
  constexpr int64_t kPiece = 256;
  const Runs<2> runs(walk_over(from, to));
  const int64_t source_step = runs.inner.step[kSource], target_step = runs.inner.step[kTarget];
  parallel_for(to.count(), workers_for_elements(to), [&](int64_t begin, int64_t end, int) {
    runs.for_each(begin, end, [&](const int64_t* offsets, int64_t count) {
      for (int64_t i = 0; i < count; i += kPiece) {
        cast_run<kPiece>(from.dtype, from.data + offsets[kSource] + i * source_step, source_step,
                         to.dtype, to.data + offsets[kTarget] + i * target_step, target_step,
                         lesser(kPiece, count - i));
      }
    });
  });
}

void CpuDevice::mark_extremes(const View& x, const View& extremes, const View& marks) {
  with_float_type(x.dtype, [&](auto element) {
    using Functor = MarkExtreme<typename decltype(element)::Type>;
    for_each_element<Functor>(workers_for_elements(marks), x, extremes, marks);
  });
}

void CpuDevice::share_among_marks(const View& marks, const View& values, const View& mark_counts,
                                  const View& shares) {
  with_float_type(values.dtype, [&](auto element) {
    using Functor = ShareAmongMarks<typename decltype(element)::Type>;
    for_each_element<Functor>(workers_for_elements(shares), marks, values, mark_counts, shares);
  });
}

void CpuDevice::accumulate(const View& values, const View& totals) {
  with_float_type(values.dtype, [&](auto element) {
    // One thread, because several values may add to the same total. That also fixes the order of
    // the additions.
    for_each_element<Accumulate<typename decltype(element)::Type>>(1, values, totals);
  });
}

}  // namespace safeops::cpu
