#include "core/elementwise.h"

#include "core/offsets.h"
#include "core/reducers.h"
#include "cuda/device.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;

template <int N>
struct Origins {
  char* of[N];
};

template <class Functor, class Index, int N>
__global__ void __launch_bounds__(kThreads)
    apply(Origins<N> origins, const __grid_constant__ OffsetCalculator<Index, N> calculator,
          int64_t count) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t position = task * kThreads + threadIdx.x;
    if (position >= count) return;
    const auto offsets = calculator(static_cast<Index>(position));
    char* at[N];
    for (int k = 0; k < N; ++k) at[k] = origins.of[k] + offsets.of[k];
    Functor{}(at);
  }
}

template <class Functor, class... Views>
void for_each_element(const Stream& stream, const Views&... views) {
  constexpr int N = sizeof...(Views);
  const Walk<N> walk = walk_over(views...);
  const Origins<N> origins{{views.data...}};
  with_index(fits_32_bits(walk), [&](auto index) {
    using Index = decltype(index);
    stream.launch(apply<Functor, Index, N>, ceil_div(walk.count(), kThreads), kThreads, origins,
                  OffsetCalculator<Index, N>(walk), walk.count());
  });
}

// The order of the additions varies from run to run. The wide total hides that, except in float64.
template <class T>
struct Accumulate {
  __device__ void operator()(char* const (&at)[2]) const {
    using Total = typename Sum<T>::Total;
    atomicAdd(reinterpret_cast<Total*>(at[1]), convert<Total>(load<T>(at[0])));
  }
};

}  // namespace

void CudaDevice::convert(const View& from, const View& to) {
  with_float_type(from.dtype, [&](auto source) {
    using From = typename decltype(source)::Type;
    with_float_type(to.dtype, [&](auto target) {
      for_each_element<Convert<From, typename decltype(target)::Type>>(stream_, from, to);
    });
  });
}

void CudaDevice::mark_extremes(const View& x, const View& extremes, const View& marks) {
  with_float_type(x.dtype, [&](auto element) {
    for_each_element<MarkExtreme<typename decltype(element)::Type>>(stream_, x, extremes, marks);
  });
}

void CudaDevice::share_among_marks(const View& marks, const View& values, const View& mark_counts,
                                   const View& shares) {
  with_float_type(values.dtype, [&](auto element) {
    using Functor = ShareAmongMarks<typename decltype(element)::Type>;
    for_each_element<Functor>(stream_, marks, values, mark_counts, shares);
  });
}

void CudaDevice::accumulate(const View& values, const View& totals) {
  with_float_type(values.dtype, [&](auto element) {
    for_each_element<Accumulate<typename decltype(element)::Type>>(stream_, values, totals);
  });
}

}  // namespace safeops::cuda
