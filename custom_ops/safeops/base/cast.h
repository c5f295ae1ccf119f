// Casts between any two dtypes, with the same bits on every device. The kernels behind
// Device::convert (kernels/elementwise/) use them, and so does host code for single values.
//
// Each cast goes through the widest type of the source's kind: int64, uint64, double or complex
// double. That loses nothing, and saves compiling a loop for every pair of dtypes.
#pragma once

#include <limits>

#include "safeops/base/dtype.h"

namespace safeops {

template <class T>
struct Complex {
  T real, imaginary;
};

// A float8 number: sign, exponent and `Fraction` bits in one byte. e4m3fn has no infinity, so it
// overflows to NaN.
template <int Fraction>
struct Float8 {
  uint8_t bits;

  Float8() = default;

  // Rounds to nearest, ties to even.
  SAFEOPS_HD explicit Float8(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value), size = wide & 0x7fffffff;
    uint32_t narrow;
    if (value != value) {
      narrow = 0x7f;
    } else if (size < kRebias + (1 << 23)) {
      // The result is subnormal. Adding kShift makes the float's last place worth exactly one of
      // ours, so the addition does the rounding.
      constexpr uint32_t kShift = kRebias + ((kDropped + 1) << 23);
      narrow = bit_cast<uint32_t>(bit_cast<float>(size) + bit_cast<float>(kShift)) - kShift;
    } else {
      const uint32_t half = (1 << (kDropped - 1)) - 1 + (size >> kDropped & 1);
      narrow = min_of((size - kRebias + half) >> kDropped, uint32_t{kOverflow});
    }
    bits = static_cast<uint8_t>((wide >> 24 & 0x80) | narrow);
  }

  SAFEOPS_HD operator float() const {
    const uint32_t size = bits & 0x7f;
    uint32_t wide = (size << kDropped) + kRebias;
    if (size >= kOverflow) {
      wide = size == 0x7c ? 0x7f800000 : 0x7fc00000;
    } else if (size < 1 << Fraction) {
      const float unit = bit_cast<float>(kRebias + (1 << 23) - (Fraction << 23));
      wide = bit_cast<uint32_t>(static_cast<float>(size) * unit);
    }
    return bit_cast<float>(uint32_t{bits & 0x80u} << 24 | wide);
  }

 private:
  static constexpr int kDropped = 23 - Fraction;
  static constexpr uint32_t kRebias = (128 - (1 << (6 - Fraction))) << 23;
  static constexpr uint32_t kOverflow = Fraction == 2 ? 0x7c : 0x7f;
};

// Calls body(Tag<T>) with the element type of any dtype.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Body>
SAFEOPS_HD void with_element_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::kFloat8E4M3:
      return body(Tag<Float8<3>>{});
    case DType::kFloat8E5M2:
      return body(Tag<Float8<2>>{});
    case DType::kComplex64:
      return body(Tag<Complex<float>>{});
    case DType::kComplex128:
      return body(Tag<Complex<double>>{});
    default:
      return with_real_type(dtype, body);
  }
}

template <class T>
inline constexpr bool kIsComplex =
    std::is_same_v<T, Complex<float>> || std::is_same_v<T, Complex<double>>;

// Converts a value to the widest type of its kind.
template <class T>
SAFEOPS_HD auto widen(T value) {
  if constexpr (kIsComplex<T>) {
    return Complex<double>{value.real, value.imaginary};
  } else if constexpr (std::is_same_v<T, uint64_t> || std::is_same_v<T, double>) {
    return value;
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, Bool>) {
    return static_cast<int64_t>(value);
  } else {
    return static_cast<double>(static_cast<float>(value));
  }
}

// Converts to a float that then rounds to a narrower type just as `value` itself would. An inexact
// result is made odd, so that the second rounding cannot mistake it for a tie.
SAFEOPS_HD float round_to_odd(double value) {
  const float nearest = static_cast<float>(value);
  if (nearest == value || value != value) return nearest;
  const bool too_far = value > 0 ? nearest > value : nearest < value;
  return bit_cast<float>((bit_cast<uint32_t>(nearest) - too_far) | 1);
}

// Converts to an integer, towards zero. C++ leaves NaN and values out of range undefined; here they
// give what stock Paddle gives on x86.
template <class To>
SAFEOPS_HD To truncate(double value) {
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (value >= 0x1p63 && value < 0x1p64) return static_cast<To>(value);
  }
  if constexpr (sizeof(To) == 8 || std::is_same_v<To, uint32_t>) {
    return static_cast<To>(value >= -0x1p63 && value < 0x1p63 ? int64_t(value) : INT64_MIN);
  } else {
    return static_cast<To>(value >= -0x1p31 && value < 0x1p31 ? int32_t(value) : INT32_MIN);
  }
}

// Converts a widened value to the target type. Integers wrap, and a real target drops the imaginary
// part.
template <class To, class Wide>
SAFEOPS_HD To narrow_to(Wide value) {
  if constexpr (kIsComplex<Wide>) {
    if constexpr (kIsComplex<To>) {
      using Part = decltype(To::real);
      return {static_cast<Part>(value.real), static_cast<Part>(value.imaginary)};
    } else if constexpr (std::is_same_v<To, Bool>) {
      return Bool(value.real != 0 || value.imaginary != 0);
    } else {
      return narrow_to<To>(value.real);
    }
  } else if constexpr (kIsComplex<To>) {
    return {static_cast<decltype(To::real)>(value), 0};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return Bool(value != 0);
  } else if constexpr (std::is_integral_v<To> && std::is_same_v<Wide, double>) {
    return truncate<To>(value);
  } else if constexpr (std::is_arithmetic_v<To>) {
    return static_cast<To>(value);
  } else {
    return To(round_to_odd(static_cast<double>(value)));
  }
}

// Calls body(Tag<Wide>) with the type that `widen` gives for a dtype.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Body>
SAFEOPS_HD void with_wide_type(DType dtype, Body&& body) {
  if (dtype < DType::kUInt64) return body(Tag<int64_t>{});
  if (dtype == DType::kUInt64) return body(Tag<uint64_t>{});
  dtype < DType::kComplex64 ? body(Tag<double>{}) : body(Tag<Complex<double>>{});
}

// Casts `count` elements, at most `Capacity`. The steps are in bytes. The dtypes are dispatched
// once per call rather than per element.
template <int Capacity>
SAFEOPS_HD void cast_run(DType from, const char* source, int64_t source_step, DType to,
                         char* target, int64_t target_step, int64_t count) {
  with_wide_type(from, [&](auto wide) {
    using Wide = typename decltype(wide)::Type;
    Wide values[Capacity];
    if constexpr (Capacity == 1) values[0] = {};  // compilers cannot see that a case below sets it
    with_element_type(from, [&](auto element) {
      using From = typename decltype(element)::Type;
      if constexpr (std::is_same_v<decltype(widen(From{})), Wide>) {
        for (int64_t i = 0; i < count; ++i) values[i] = widen(load<From>(source + i * source_step));
      }
    });
    with_element_type(to, [&](auto element) {
      using To = typename decltype(element)::Type;
      for (int64_t i = 0; i < count; ++i) store(target + i * target_step, narrow_to<To>(values[i]));
    });
  });
}

// Casts one element in host memory.
void cast_element(DType from, const void* source, DType to, void* target);

}  // namespace safeops
