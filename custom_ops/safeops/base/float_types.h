// The element types that C++ lacks (float16, bfloat16 and a bool that may hold any byte), for
// kernels that compute with values. cast.h adds float8 and complex.
//
// The conversions give the same bits on every device. They are plain integer and float arithmetic,
// so the host compiler can vectorise the widening ones.
//
// A GPU converts float16 with its own instruction, written as PTX so that no CUDA header is needed.
// IEEE 754 fixes that result for every number but not for NaN, which is therefore handled apart.
#pragma once

#include "safeops/base/portable.h"

namespace safeops {

// Any non-zero byte is true. Loading such a byte as a C++ bool would be undefined.
struct Bool {
  uint8_t byte;

  Bool() = default;
  SAFEOPS_HD explicit Bool(bool value) : byte(value) {}
  SAFEOPS_HD operator uint8_t() const { return byte != 0; }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;

  // Rounds to nearest, ties to even.
  SAFEOPS_HD explicit Float16(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value);
    const uint32_t size = wide & 0x7fffffff;
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    if (size > 0x7f800000) bits = static_cast<uint16_t>((wide >> 16 & 0x8000) | 0x7e00);
#else
    uint32_t narrow;
    if (size > 0x7f800000) {
      narrow = 0x7e00;
    } else if (size >= 0x47800000) {  // 2^16
      narrow = 0x7c00;
    } else if (size < 0x38800000) {
      // Subnormal. Next to 0.5 a float's last place is worth 2^-24, so the addition rounds.
      narrow = bit_cast<uint32_t>(bit_cast<float>(size) + 0.5f) - 0x3f000000;
    } else {
      narrow = (size - kRebias + 0xfff + (size >> 13 & 1)) >> 13;
    }
    bits = static_cast<uint16_t>((wide >> 16 & 0x8000) | narrow);
#endif
  }

  SAFEOPS_HD operator float() const {
#ifdef __CUDA_ARCH__
    float number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(bits));
    // Extending the sign puts it in the top bit, so NaN keeps its sign and payload.
    const uint32_t nan = static_cast<uint32_t>(static_cast<int16_t>(bits)) << 13 | 0x7f800000;
    return number == number ? number : bit_cast<float>(nan);
#else
    const uint32_t size = bits & 0x7fff;
    const uint32_t normal = (size << 13) + (size >= 0x7c00 ? 2 * kRebias : kRebias);
    const uint32_t subnormal = bit_cast<uint32_t>(static_cast<float>(int32_t(size)) * 0x1p-24f);
    return bit_cast<float>(uint32_t{bits & 0x8000u} << 16 | (size < 0x400 ? subnormal : normal));
#endif
  }

 private:
  static constexpr uint32_t kRebias = (127 - 15) << 23;
};

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  // Rounds to nearest, ties to even.
  SAFEOPS_HD explicit BFloat16(float value) {
    const uint32_t wide = bit_cast<uint32_t>(value);
    bits =
        static_cast<uint16_t>(value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  }

  SAFEOPS_HD operator float() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
inline constexpr bool kIsFloat = kIsHalf<T> || std::is_floating_point_v<T>;

// The built-in type in which values of T are compared.
template <class T>
using Arithmetic =
    std::conditional_t<kIsHalf<T>, float, std::conditional_t<std::is_same_v<T, Bool>, uint8_t, T>>;

template <class To, class From>
SAFEOPS_HD To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else {
    return To(static_cast<Arithmetic<To>>(static_cast<Arithmetic<From>>(value)));
  }
}

}  // namespace safeops
