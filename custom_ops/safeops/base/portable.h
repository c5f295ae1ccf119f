// The macros and small helpers that let one function compile as both host and CUDA device code: min
// and max, bit casts, unaligned loads and stores, and dispatch on an element's width. Nearly every
// other file builds on it.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define SAFEOPS_HD __host__ __device__ __forceinline__
#else
#define SAFEOPS_HD inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define SAFEOPS_UNROLL _Pragma("unroll")
#define SAFEOPS_KEEP_LOOP _Pragma("unroll 1")
#else
#define SAFEOPS_UNROLL
#define SAFEOPS_KEEP_LOOP
#endif

namespace safeops {

// Carries a type into a generic lambda.
template <class T>
struct Tag {
  using Type = T;
};

template <int N>
using Constant = std::integral_constant<int, N>;

template <class T>
SAFEOPS_HD constexpr T min_of(T a, T b) {
  return b < a ? b : a;
}

template <class T>
SAFEOPS_HD constexpr T max_of(T a, T b) {
  return a < b ? b : a;
}

SAFEOPS_HD constexpr int64_t magnitude(int64_t value) { return value < 0 ? -value : value; }

// For count >= 0. Safe up to the top of the range, where count + unit - 1 would overflow.
SAFEOPS_HD constexpr int64_t ceil_div(int64_t count, int64_t unit) {
  return count / unit + (count % unit != 0);
}

template <class To, class From>
SAFEOPS_HD To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Reads an element of a tensor. A view may start at any byte, so the host assumes no alignment.
// Device code gets aligned pointers from its launcher, and a typed access is much faster there.
template <class T>
SAFEOPS_HD T load(const void* address) {
#if defined(__CUDA_ARCH__) || defined(SAFEOPS_TYPED_ACCESS)
  return *static_cast<const T*>(address);
#else
  T value;
  memcpy(&value, address, sizeof value);
  return value;
#endif
}

template <class T>
SAFEOPS_HD void store(void* address, const T& value) {
#if defined(__CUDA_ARCH__) || defined(SAFEOPS_TYPED_ACCESS)
  *static_cast<T*>(address) = value;
#else
  memcpy(address, &value, sizeof value);
#endif
}

struct alignas(16) Bits128 {
  uint64_t low, high;
};

// The type in which kernels move elements of `Width` bytes, whatever their dtype.
template <int Width>
using Word = std::conditional_t<
    Width == 1, uint8_t,
    std::conditional_t<Width == 2, uint16_t,
                       std::conditional_t<Width == 4, uint32_t,
                                          std::conditional_t<Width == 8, uint64_t, Bits128>>>>;

// Tests an element's bits against the mask that value_bits in dtype.h gives for its dtype.
template <class Element>
SAFEOPS_HD bool is_nonzero(Element element, uint64_t value_bits) {
  if constexpr (sizeof(Element) == 16) {
    return ((element.low | element.high) & value_bits) != 0;
  } else {
    return (element & static_cast<Element>(value_bits)) != 0;
  }
}

// Calls body(Constant<width>) for a width of 1, 2, 4, 8 or 16.
template <class Body>
auto with_width(int width, Body&& body) {
  switch (width) {
    case 1:
      return body(Constant<1>{});
    case 2:
      return body(Constant<2>{});
    case 4:
      return body(Constant<4>{});
    case 8:
      return body(Constant<8>{});
    default:
      return body(Constant<16>{});
  }
}

}  // namespace safeops
