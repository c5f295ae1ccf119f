// Stands in for CUDA's header, so that kernels and launchers compile unchanged for the CPU.
// Blocks run one after another, and each thread of a block is a fiber.
#pragma once

#include <cstddef>
#include <functional>
#include <tuple>
#include <utility>

#define SAFEOPS_TYPED_ACCESS  // so that the alignment sanitizer sees every device access
#include "cuda_runtime_api.h"
#include "safeops/base/function_ref.h"
#include "safeops/base/portable.h"

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

using Body = safeops::FunctionRef<void()>;

// It owns all that it needs, since a stream may run it long after the launch.
using Work = std::function<void()>;

cudaError_t launch(dim3 grid, dim3 block, cudaStream_t stream, Work kernel);
// Runs host code as one launch, with device memory open to it.
cudaError_t run_as_kernel(cudaStream_t stream, Work body);

// Waits for the whole warp, and returns what each lane brought.
const uint64_t* meet_warp(unsigned mask, uint64_t value);
int lane();

template <class T>
T value_of_lane(unsigned mask, T value, int source) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  memcpy(&value, meet_warp(mask, bits) + source, sizeof value);
  return value;
}

// Copies the arguments, as a launch does.
template <class... Parameters, size_t... I>
Work bind(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>) {
  const std::tuple<Parameters...> copies{*static_cast<Parameters*>(arguments[I])...};
  return [=] { std::apply(kernel, copies); };
}

}  // namespace emulator

template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                             size_t, cudaStream_t stream) {
  static_assert((sizeof(Parameters) + ...) <= 4000, "CUDA 11 takes 4 KiB of parameters");
  return emulator::launch(
      grid, block, stream,
      emulator::bind(kernel, arguments, std::index_sequence_for<Parameters...>{}));
}

void __syncthreads();
inline void __syncwarp() { emulator::meet_warp(~0u, 0); }
unsigned __ballot_sync(unsigned mask, bool vote);

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return emulator::value_of_lane(mask, value, emulator::lane() ^ distance);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = emulator::lane();
  return emulator::value_of_lane(mask, value, lane >= distance ? lane - distance : lane);
}

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __ffs(unsigned word) { return __builtin_ffs(static_cast<int>(word)); }

// Fibers switch only when they wait, so these need no locking.
template <class T>
T atomicAdd(T* address, T value) {
  return std::exchange(*address, *address + value);
}

template <class T>
T atomicMax(T* address, T value) {
  return std::exchange(*address, safeops::max_of(*address, value));
}

template <class T>
T atomicExch(T* address, T value) {
  return std::exchange(*address, value);
}
