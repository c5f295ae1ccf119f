// Reductions and prefix sums across the threads of a warp or a one-dimensional block, for use
// inside CUDA kernels. Every thread of the warp or block must call them. cub_calls.h has the
// device-wide ones.
#pragma once

#include <cuda_runtime.h>

#include "safeops/base/portable.h"

namespace safeops::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

__device__ __forceinline__ int lane_index() { return threadIdx.x % kWarpSize; }
__device__ __forceinline__ int warp_index() { return threadIdx.x / kWarpSize; }

// Reduces within each group of `lanes` neighbouring threads, a power of two. All of them get the
// result.
template <class T, class Combine>
__device__ __forceinline__ T combine_lanes(T value, int lanes, const Combine& combine) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    // The plus widens types that have no shuffle of their own.
    value = combine(value, static_cast<T>(__shfl_xor_sync(kAllLanes, +value, distance)));
  }
  return value;
}

template <class T>
__device__ __forceinline__ T sum_lanes(T value, int lanes = kWarpSize) {
  return combine_lanes(value, lanes, [](T a, T b) { return a + b; });
}

template <class T>
struct Prefix {
  T before, total;
};

// Returns the sum of the values of all lower threads, and that of the whole block. It is also a
// barrier.
template <int Threads, class T>
__device__ __forceinline__ Prefix<T> block_prefix_sum(T value) {
  constexpr int kWarps = Threads / kWarpSize;
  __shared__ T warp_totals[kWarps];
  T running = value;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T lower = __shfl_up_sync(kAllLanes, running, distance);
    if (lane_index() >= distance) running += lower;
  }
  __syncthreads();  // the previous call's totals have been read
  if (lane_index() == kWarpSize - 1) warp_totals[warp_index()] = running;
  __syncthreads();
  Prefix<T> prefix{running - value, 0};
  for (int warp = 0; warp < kWarps; ++warp) {
    if (warp < warp_index()) prefix.before += warp_totals[warp];
    prefix.total += warp_totals[warp];
  }
  return prefix;
}

}  // namespace safeops::cuda
