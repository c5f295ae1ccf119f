// The CPU's elementwise kernels over strided views: casts, accumulation, and the functors of
// elementwise.h. elementwise_cuda.cu is the GPU's version.
#include "safeops/kernels/elementwise/elementwise.h"

#include "safeops/base/cast.h"
#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/cpu/simd.h"
#include "safeops/kernels/reduce/reducers.h"

namespace safeops::cpu {
namespace {

// The first element of each operand, their steps, and how many elements there are.
using RunBody = FunctionRef<void(char* const*, const int64_t*, int64_t)>;

// Where it pays to prefetch, long runs go to the body in pieces of this many elements.
constexpr int64_t kPiece = 128;

template <int N>
void for_each_run(int workers, const Walk<N>& walk, std::array<char*, size_t{N}> origins,
                  RunBody body) {
  const Runs<N> runs(walk);
  const int64_t* const steps = runs.inner.step;
  const bool prefetches = is_wide_xeon();
  const int64_t piece = prefetches ? kPiece : runs.inner.size;
  // The spans are the bytes to prefetch for each element, in the nearly dense operands.
  int64_t ahead[N], spans[N];
  for (int k = 0; k < N; ++k) {
    ahead[k] = prefetch_distance(runs.outer.innermost().step[k], runs.inner.size * steps[k]);
    spans[k] = prefetches && steps[k] > 0 && steps[k] <= kLaneBytes ? steps[k] : 0;
  }
  parallel_for(walk.count(), workers, [&](int64_t begin, int64_t end, int) {
    runs.for_each(begin, end, [&](const int64_t* offsets, int64_t count) {
      for (int64_t done = 0; done < count; done += piece) {
        const int64_t length = min_of(piece, count - done);
        char* first[N];
        for (int k = 0; k < N; ++k) {
          first[k] = origins[k] + offsets[k] + done * steps[k];
          prefetch_lines(first[k], ahead[k], length * spans[k]);
        }
        body(first, steps, length);
      }
    });
  });
}

// Steps that are a Constant let the loop vectorise.
template <class Functor, class... Steps>
void apply(Functor functor, char* const* origins, int64_t count, Steps... steps) {
  constexpr int N = sizeof...(Steps);
  char* first[N];
  std::copy_n(origins, N, first);
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) {
    int k = 0;
    functor({(first[k++] + i * steps)...});
  }
}

template <class Functor, class... Views>
void for_each_element(int workers, Functor functor, const Views&... views) {
  constexpr int N = sizeof...(Views);
  for_each_run(workers, walk_over(views...), {views.data...},
               [&](char* const* first, const int64_t* steps, int64_t count) {
                 for (int64_t i = 0; i < count; ++i) {
                   char* at[N];
                   for (int k = 0; k < N; ++k) at[k] = first[k] + i * steps[k];
                   functor(at);
                 }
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
                         min_of(kPiece, count - i));
      }
    });
  });
}

void CpuDevice::mark_extremes(const View& x, const View& extremes, const View& marks) {
  with_float_type(x.dtype, [&](auto element) {
    using Functor = MarkExtreme<typename decltype(element)::Type>;
    for_each_element(workers_for_elements(marks), Functor{}, x, extremes, marks);
  });
}

void CpuDevice::share_among_marks(const View& marks, const View& values, const View& mark_counts,
                                  const View& shares) {
  with_float_type(values.dtype, [&](auto element) {
    using Functor = ShareAmongMarks<typename decltype(element)::Type>;
    for_each_element(workers_for_elements(shares), Functor{}, marks, values, mark_counts, shares);
  });
}

void CpuDevice::update(BinaryOp op, const View& values, const View& targets) {
  const Walk<2> walk = walk_over(values, targets).ordered_by(kTarget);
  const int workers = workers_for(3 * targets.count() * targets.width());
  with_update(op, targets.dtype, [&](auto element, auto functor) {
    using T = typename decltype(element)::Type;
    constexpr Constant<sizeof(T)> kDense;
    for_each_run(workers, walk, {values.data, targets.data},
                 [&](char* const* first, const int64_t* steps, int64_t count) {
                   if constexpr (kIsFloat<T> || sizeof(T) == 4 || std::is_same_v<T, uint64_t>) {
                     if (steps[kTarget] == kDense && steps[kSource] == kDense) {
                       const auto run = [&](auto) { apply(functor, first, count, kDense, kDense); };
                       // Only the usual dtype is worth the time that a second build takes.
                       if constexpr (std::is_same_v<T, float>) return dispatch(run);
                       return run(Portable{});
                     }
                     if (steps[kTarget] == kDense && steps[kSource] == 0) {
                       return apply(functor, first, count, Constant<0>{}, kDense);
                     }
                   }
                   apply(functor, first, count, steps[kSource], steps[kTarget]);
                 });
  });
}

void CpuDevice::choose(const View& mask, const View& set, const View& clear, const View& results) {
  const Walk<4> walk = walk_over(mask, set, clear, results).ordered_by(3);
  const int workers = workers_for(2 * results.count() * results.width());
  with_width(results.width(), [&](auto width) {
    const Choose<Word<decltype(width)::value>> functor;
    constexpr Constant<0> kSame;
    for_each_run(workers, walk, {mask.data, set.data, clear.data, results.data},
                 [&](char* const* first, const int64_t* steps, int64_t count) {
                   // One value into dense rows is what masked_fill and its gradient ask for.
                   if (steps[0] == 1 && steps[1] == 0 && steps[2] == width && steps[3] == width) {
                     return dispatch([&](auto) {
                       apply(functor, first, count, Constant<1>{}, kSame, width, width);
                     });
                   }
                   if (steps[0] == 0 && steps[1] == 0 && steps[2] == width && steps[3] == width) {
                     return apply(functor, first, count, kSame, kSame, width, width);
                   }
                   apply(functor, first, count, steps[0], steps[1], steps[2], steps[3]);
                 });
  });
}

void CpuDevice::confine(const View& positions, int64_t size, bool wraps) {
  for_each_element(workers_for_elements(positions), Confine{size, wraps}, positions);
}

void CpuDevice::accumulate(const View& values, const View& totals) {
  with_float_type(values.dtype, [&](auto element) {
    // One thread, because several values may add to the same total. That also fixes the order of
    // the additions.
    for_each_element(1, Accumulate<typename decltype(element)::Type>{}, values, totals);
  });
}

}  // namespace safeops::cpu
