// The CUDA elementwise kernels over strided views: casts,
// accumulation, and the functors of elementwise.h. elementwise_cpu.cc is the CPU's version.
#include "safeops/kernels/elementwise/elementwise.h"

#include "safeops/base/cast.h"
#include "safeops/cuda/device.h"
#include "safeops/kernels/reduce/reducers.h"
#include "safeops/kernels/segment_reduce/segment_reduce.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/offset_calculator.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256, kElementsInFlight = 4;

template <int N>
struct Origins {
  char* of[N];
};

// One element of each operand.
template <class First, class... Rest>
struct Registers {
  First first;
  Registers<Rest...> rest;

  template <bool kReadsLast, class Offset>
  __device__ __forceinline__ void read(char* const* origins, const Offset* offsets) {
    first = load<First>(*origins + *offsets);
    rest.template read<kReadsLast>(origins + 1, offsets + 1);
  }

  __device__ __forceinline__ void list(char** addresses) {
    *addresses = reinterpret_cast<char*>(&first);
    rest.list(addresses + 1);
  }

  __device__ __forceinline__ auto last() const { return rest.last(); }
};

template <class Last>
struct Registers<Last> {
  Last only;

  template <bool kReadsLast, class Offset>
  __device__ __forceinline__ void read(char* const* origins, const Offset* offsets) {
    if constexpr (kReadsLast) only = load<Last>(*origins + *offsets);
  }

  __device__ __forceinline__ void list(char** addresses) {
    *addresses = reinterpret_cast<char*>(&only);
  }

  __device__ __forceinline__ Last last() const { return only; }
};

template <class Functor, class Index, int N>
__global__ void __launch_bounds__(kThreads)
    apply(Functor functor, Origins<N> origins,
          const __grid_constant__ OffsetCalculator<Index, N> calculator, int64_t count) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t position = task * kThreads + threadIdx.x;
    if (position >= count) return;
    const auto offsets = calculator(static_cast<Index>(position));
    char* at[N];
    for (int k = 0; k < N; ++k) at[k] = origins.of[k] + offsets.of[k];
    functor(at);
  }
}

template <class Functor, class... Views>
void for_each_element(const Stream& stream, Functor functor, const Views&... views) {
  constexpr int N = sizeof...(Views);
  const Walk<N> walk = walk_over(views...);
  const Origins<N> origins{{views.data...}};
  with_index(fits_32_bits(walk), [&](auto index) {
    using Index = decltype(index);
    stream.launch(apply<Functor, Index, N>, ceil_div(walk.count(), kThreads), kThreads, functor,
                  origins, OffsetCalculator<Index, N>(walk), walk.count());
  });
}

// A functor's store keeps the compiler from issuing the next element's loads before it. So this
// kernel loads the operands of several elements first, and lets the functor work on the registers.
// The last operand is the result.
template <class Functor, class Index, bool kReadsResult, class... Words>
__global__ void __launch_bounds__(kThreads)
    apply_in_registers(Functor functor, Origins<sizeof...(Words)> origins,
                       const __grid_constant__ OffsetCalculator<Index, sizeof...(Words)> calculator,
                       int64_t count) {
  constexpr int N = sizeof...(Words);
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads * kElementsInFlight)) {
    const int64_t first = task * kThreads * kElementsInFlight + threadIdx.x;
    Index positions[kElementsInFlight];
    typename OffsetCalculator<Index, N>::Offsets offsets[kElementsInFlight];
    SAFEOPS_UNROLL
    for (int i = 0; i < kElementsInFlight; ++i) {
      positions[i] = static_cast<Index>(first + i * kThreads);
    }
    calculator.locate(positions, offsets);
    Registers<Words...> registers[kElementsInFlight] = {};
    SAFEOPS_UNROLL
    for (int i = 0; i < kElementsInFlight; ++i) {
      if (first + i * kThreads >= count) break;
      registers[i].template read<kReadsResult>(origins.of, offsets[i].of);
    }
    SAFEOPS_UNROLL
    for (int i = 0; i < kElementsInFlight; ++i) {
      if (first + i * kThreads >= count) break;
      char* at[N];
      registers[i].list(at);
      functor(at);
      store(origins.of[N - 1] + offsets[i].of[N - 1], registers[i].last());
    }
  }
}

// `Words` are the types as which the functor accesses its operands.
template <bool kReadsResult, class... Words, class Functor, class... Views>
void for_each_in_registers(const Stream& stream, Functor functor, const Views&... views) {
  constexpr int N = sizeof...(Views);
  const Walk<N> walk = walk_over(views...);
  with_index(fits_32_bits(walk), [&](auto index) {
    using Index = decltype(index);
    stream.launch(apply_in_registers<Functor, Index, kReadsResult, Words...>,
                  ceil_div(walk.count(), kThreads * kElementsInFlight), kThreads, functor,
                  Origins<N>{{views.data...}}, OffsetCalculator<Index, N>(walk), walk.count());
  });
}

template <class From, class To>
struct CastFloat {
  __device__ void operator()(char* const (&at)[2]) const {
    store(at[kTarget], convert<To>(load<From>(at[kSource])));
  }
};

// All threads take the same branches, so one kernel serves every pair of dtypes.
struct Cast {
  DType from, to;

  __device__ void operator()(char* const (&at)[2]) const {
    cast_run<1>(from, at[kSource], 0, to, at[kTarget], 0, 1);
  }
};

// Adds atomically, so the order of the additions varies from run to run. The total is wider than
// the values, which hides that, except in float64.
template <class T>
struct Accumulate {
  __device__ void operator()(char* const (&at)[2]) const {
    using Total = typename Sum<T>::Total;
    atomicAdd(reinterpret_cast<Total*>(at[1]), convert<Total>(load<T>(at[0])));
  }
};

// The operands are an element, and its distance from `origin` to write.
struct MeasureOffset {
  const char* origin;

  __device__ void operator()(char* const (&at)[2]) const { store<int64_t>(at[1], at[0] - origin); }
};

}  // namespace

void CudaDevice::convert(const View& from, const View& to) {
  // Mixed precision makes these casts of whole gradients.
  const bool widens = to.dtype == DType::kFloat32;
  const DType narrow = widens ? from.dtype : to.dtype;
  const auto cast_half = [&](auto half) {
    using Half = decltype(half);
    widens ? for_each_in_registers<false, Half, float>(stream_, CastFloat<Half, float>{}, from, to)
           : for_each_in_registers<false, float, Half>(stream_, CastFloat<float, Half>{}, from, to);
  };
  if (widens || from.dtype == DType::kFloat32) {
    if (narrow == DType::kFloat16) return cast_half(Float16{});
    if (narrow == DType::kBFloat16) return cast_half(BFloat16{});
  }
  for_each_element(stream_, Cast{from.dtype, to.dtype}, from, to);
}

void CudaDevice::mark_extremes(const View& x, const View& extremes, const View& marks) {
  with_float_type(x.dtype, [&](auto element) {
    for_each_element(stream_, MarkExtreme<typename decltype(element)::Type>{}, x, extremes, marks);
  });
}

void CudaDevice::share_among_marks(const View& marks, const View& values, const View& mark_counts,
                                   const View& shares) {
  with_float_type(values.dtype, [&](auto element) {
    using Functor = ShareAmongMarks<typename decltype(element)::Type>;
    for_each_element(stream_, Functor{}, marks, values, mark_counts, shares);
  });
}

void CudaDevice::update(BinaryOp op, const View& values, const View& targets) {
  with_update(op, targets.dtype, [&](auto element, auto functor) {
    using T = typename decltype(element)::Type;
    for_each_in_registers<true, T, T>(stream_, functor, values, targets);
  });
}

void CudaDevice::choose(const View& mask, const View& set, const View& clear, const View& results) {
  with_width(results.width(), [&](auto width) {
    using Bits = Word<decltype(width)::value>;
    for_each_in_registers<false, uint8_t, Bits, Bits, Bits>(stream_, Choose<Bits>{}, mask, set,
                                                            clear, results);
  });
}

void CudaDevice::confine(const View& positions, int64_t size, bool wraps) {
  for_each_element(stream_, Confine{size, wraps}, positions);
  if (positions.is_dense()) known_.note_range(positions, {0, size - 1});
}

void CudaDevice::accumulate(const View& values, const View& totals) {
  // Equal terms give one sum in any order.
  if (sums_must_repeat() && without_repeats(values).count() > 1) {
    const View offsets = scratch(DType::kInt64, totals.shape);
    for_each_element(stream_, MeasureOffset{totals.data}, totals, offsets);
    return add_in_order(*this, dense_as(values, totals.dtype),
                        reinterpret_cast<const int64_t*>(offsets.data), totals.data);
  }
  with_float_type(values.dtype, [&](auto element) {
    for_each_element(stream_, Accumulate<typename decltype(element)::Type>{}, values, totals);
  });
}

}  // namespace safeops::cuda
