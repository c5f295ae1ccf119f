// Vectorised loads and stores of up to 16 bytes, for tile_io.cuh and the CUDA kernels. A view may
// start at any element, so each looks at the address rather than assuming an alignment.
#pragma once

#include <cuda_runtime.h>

#include "safeops/base/portable.h"

namespace safeops::cuda {

inline constexpr int kVectorBytes = 16;

// How many bytes past a multiple of `unit`, a power of two, an address lies.
SAFEOPS_HD int misalignment(const void* address, int unit = kVectorBytes) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(address) & (unit - 1));
}

// Calls body(Constant<width>) with the widest access that divides both the address and `Bytes`.
// `Narrowest` is known to do so.
template <int Bytes, int Narrowest, int Width = kVectorBytes, class Body>
__device__ __forceinline__ void with_access_width(const void* address, const Body& body) {
  if constexpr (Width == Narrowest) {
    body(Constant<Width>{});
  } else {
    if constexpr (Bytes % Width == 0) {
      if (misalignment(address, Width) == 0) return body(Constant<Width>{});
    }
    with_access_width<Bytes, Narrowest, Width / 2>(address, body);
  }
}

template <class T, int N>
__device__ __forceinline__ void load_run(T (&values)[N], const T* source) {
  with_access_width<N * sizeof(T), alignof(T)>(source, [&](auto width) {
    using Unit = Word<decltype(width)::value>;
    constexpr int kUnits = N * sizeof(T) / sizeof(Unit);
    Unit units[kUnits];
    SAFEOPS_UNROLL
    for (int i = 0; i < kUnits; ++i) units[i] = reinterpret_cast<const Unit*>(source)[i];
    memcpy(static_cast<void*>(values), units, sizeof units);
  });
}

template <class T, int N>
__device__ __forceinline__ void store_run(T* target, const T (&values)[N]) {
  with_access_width<N * sizeof(T), alignof(T)>(target, [&](auto width) {
    using Unit = Word<decltype(width)::value>;
    constexpr int kUnits = N * sizeof(T) / sizeof(Unit);
    Unit units[kUnits];
    memcpy(units, values, sizeof units);
    SAFEOPS_UNROLL
    for (int i = 0; i < kUnits; ++i) reinterpret_cast<Unit*>(target)[i] = units[i];
  });
}

// The 16 bytes at a misaligned address, cut from the two aligned vectors that they straddle. The
// caller must own all of both.
__device__ __forceinline__ Bits128 load_straddling(const char* address) {
  const int shift = misalignment(address);
  const Bits128 low = load<Bits128>(address - shift);
  const Bits128 high = load<Bits128>(address - shift + kVectorBytes);
  // The words are chosen by conditionals, because indexing an array of them would move it to local
  // memory.
  const bool upper = shift >= 8;
  const uint64_t a = upper ? low.high : low.low;
  const uint64_t b = upper ? high.low : low.high;
  const uint64_t c = upper ? high.high : high.low;
  const int bits = shift % 8 * 8;
  return {a >> bits | b << 1 << (63 - bits), b >> bits | c << 1 << (63 - bits)};
}

}  // namespace safeops::cuda
