// Sum, max and min over any axes on CUDA. reduce_cpu.cc is the CPU's version.
//
// Each result's elements are cut into parts, and a team of 1 to 32 lanes folds one part. A second
// kernel combines the parts if there are several. Wide teams suit reduced axes that are innermost
// in memory; with teams of one, neighbouring lanes take neighbouring results. There are no atomics,
// so a float sum has the same bits in every run.
#include "safeops/cuda/block.cuh"
#include "safeops/cuda/device.h"
#include "safeops/cuda/tile_io.cuh"
#include "safeops/kernels/reduce/reducers.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kLoadsInFlight = 8;
constexpr int kVectorsInFlight = 2;
// Results are cut into parts until there are enough threads to fill a large GPU, as long as each
// thread keeps this many elements.
constexpr int64_t kEnoughThreads = 256 << 10;
constexpr int64_t kMinElementsPerThread = 64;
constexpr int64_t kMostPartsPerWarp = 512;

struct Work {
  const char* input;
  char* output;
  OffsetCalculator<uint64_t, 2> kept;
  Divider<uint64_t> results;
  int64_t length, part_length, parts;
  bool is_dense_run;
};

template <class R>
struct Combine {
  using Total = typename R::Total;
  __device__ Total operator()(Total a, Total b) const { return R::combine(a, b); }
};

// Folds the aligned body of a dense run with a full warp, and the few elements before it. Returns
// how many elements that was.
template <class R, class Input = typename R::Input>
__device__ int64_t fold_vectors(const R& reducer, const Input* run, int64_t count,
                                typename R::Total& total) {
  constexpr int kNX = kVectorBytes / sizeof(Input), kTile = kNX * kWarpSize;
  const int head = (kVectorBytes - misalignment(run)) % kVectorBytes / sizeof(Input);
  if (count < head + kVectorsInFlight * kTile) return 0;
  if (static_cast<int>(threadIdx.x) < head)
    total = R::combine(total, reducer.lift(run[threadIdx.x]));
  int64_t done = head;
  for (; count - done >= kVectorsInFlight * kTile; done += kVectorsInFlight * kTile) {
    Input elements[kVectorsInFlight][kNX];
    SAFEOPS_UNROLL
    for (int v = 0; v < kVectorsInFlight; ++v) {
      const Bits128 vector = load<Bits128>(run + done + v * kTile + threadIdx.x * kNX);
      memcpy(static_cast<void*>(elements[v]), &vector, sizeof vector);
    }
    for_each_register<kNX, kVectorsInFlight>(
        [&](int x, int v) { total = R::combine(total, reducer.lift(elements[v][x])); });
  }
  return done;
}

// Blocks are blockDim.y teams of blockDim.x lanes.
template <class R, class Index>
__global__ void __launch_bounds__(kThreads, 2)  // or ptxas spills to fit more blocks
    fold_parts(R reducer, const __grid_constant__ Work work,
               const __grid_constant__ OffsetCalculator<Index> reduced, typename R::Total* partials,
               int64_t tasks) {
  using Total = typename R::Total;
  using Input = typename R::Input;
  const int team = blockDim.x;
  SAFEOPS_FOR_TASKS(task, tasks) {
    const auto item = work.results.divide(task * blockDim.y + threadIdx.y);
    const int64_t part = item.quotient, result = item.remainder;
    const auto origin = work.kept(result);
    const auto* input = reinterpret_cast<const Input*>(work.input + origin.of[0]);

    // A team past the last part has nothing to fold, but its warp needs it for the shuffles.
    int64_t first = part * work.part_length;
    const int64_t end = min_of(first + work.part_length, work.length);
    Total total = R::kIdentity;
    if (work.is_dense_run && first < end)
      first += fold_vectors(reducer, input + first, end - first, total);
    for (; first < end; first += team * kLoadsInFlight) {
      Total lifted[1][kLoadsInFlight];
      read_reduce(
          lifted, input, reduced, static_cast<Index>(first), Striped::row(team, end - first),
          [&](Input element) { return reducer.lift(element); }, Total{R::kIdentity});
      for_each_register<kLoadsInFlight, 1>(
          [&](int x, int) { total = R::combine(total, lifted[0][x]); });
    }
    total = combine_lanes(total, team, Combine<R>{});

    if (threadIdx.x != 0 || part >= work.parts) continue;
    if (work.parts == 1) {
      store(work.output + origin.of[1], reducer.lower(total));
    } else {
      partials[result * work.parts + part] = total;
    }
  }
}

// Combines the totals of the parts, with one block of whole warps per result.
template <class R>
__global__ void __launch_bounds__(kWarpSize* kWarpSize)
    combine_parts(R reducer, const __grid_constant__ Work work, const typename R::Total* partials) {
  using Total = typename R::Total;
  __shared__ Total warp_totals[kWarpSize];
  SAFEOPS_FOR_TASKS(result, static_cast<int64_t>(work.results.divisor())) {
    Total total = R::kIdentity;
    for (int64_t part = threadIdx.x; part < work.parts; part += blockDim.x) {
      total = R::combine(total, partials[result * work.parts + part]);
    }
    total = combine_lanes(total, kWarpSize, Combine<R>{});
    if (blockDim.x > kWarpSize) {
      __syncthreads();  // the previous result's totals have been read
      if (lane_index() == 0) warp_totals[warp_index()] = total;
      __syncthreads();
      total = combine_lanes(warp_totals[lane_index()], kWarpSize, Combine<R>{});
    }
    if (threadIdx.x == 0) store(work.output + work.kept(result).of[1], reducer.lower(total));
  }
}

// A team has enough lanes that a warp covers neighbouring memory, and no more than there are
// elements for.
int team_size(const ReducePlan& plan) {
  const int64_t side_by_side = plan.reduces_innermost() ? 1 : plan.kept.innermost().size;
  int team = kWarpSize;
  while (team > 1 &&
         (team / 2 * side_by_side >= kWarpSize || team / 2 * 4 >= plan.reduced.count())) {
    team /= 2;
  }
  return team;
}

}  // namespace

void CudaDevice::reduce(const ReducePlan& plan) {
  const int64_t results = plan.kept.count(), length = plan.reduced.count();
  const int team = team_size(plan);
  const int64_t wanted_parts = std::clamp<int64_t>(kEnoughThreads / team / results, 1,
                                                   ceil_div(length, team * kMinElementsPerThread));
  // Whole rounds of a team's loads, so that only the last part has a ragged end.
  const int64_t round = team * kMinElementsPerThread;
  const int64_t part_length = ceil_div(ceil_div(length, wanted_parts), round) * round;
  const int64_t parts = ceil_div(length, part_length);
  const bool is_dense_run = team == kWarpSize && plan.reduced.rank == 1 &&
                            plan.reduced.axes[0].step[0] == width_of(plan.dtype);
  const Work work{plan.input,
                  plan.output,
                  OffsetCalculator<uint64_t, 2>(plan.kept),
                  Divider<uint64_t>(results),
                  length,
                  part_length,
                  parts,
                  is_dense_run};
  const dim3 threads(team, kThreads / team);
  const int64_t tasks = ceil_div(results * parts, threads.y);

  with_reducer(plan, [&](auto reducer) {
    using R = decltype(reducer);
    using Total = typename R::Total;
    Total* const partials = parts > 1 ? scratch<Total>(results * parts) : nullptr;
    with_index(fits_32_bits(plan.reduced), [&](auto index) {
      using Index = decltype(index);
      stream_.launch(fold_parts<R, Index>, tasks, threads, reducer, work,
                     OffsetCalculator<Index>(plan.reduced), partials, tasks);
    });
    if (parts == 1) return;
    const int combiners = parts > kMostPartsPerWarp ? kWarpSize * kWarpSize : kWarpSize;
    stream_.launch(combine_parts<R>, results, combiners, reducer, work, partials);
  });
}

}  // namespace safeops::cuda
