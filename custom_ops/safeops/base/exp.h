// An exponential function that gives the same bits on every device, for decoding boxes in box.h.
// The C library and CUDA round exp differently, and one bit in a box can change which boxes NMS
// keeps.
#pragma once

#include "safeops/base/portable.h"

namespace safeops {

inline constexpr double kLog2E = 0x1.71547652b82fep+0;

// e^x for x <= 700, to about one unit in the last place of a double. It uses only operations that
// IEEE 754 defines exactly, and has no branch. Compile it without floating-point contraction.
SAFEOPS_HD double reproducible_exp(double x) {
  // x = n ln 2 + r. The high part of ln 2 has few enough bits for its product with n to be exact.
  constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
  constexpr double kRounder = 0x1.8p52;
  const double rounded = x * kLog2E + kRounder;  // n is in its low bits
  const double n = rounded - kRounder;
  const double r = (x - n * kLn2High) - n * kLn2Low;

  // Taylor's series to r^13, in pairs of terms so that the multiplications overlap.
  const double r2 = r * r, r4 = r2 * r2;
  const double low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
  const double middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
  const double high =
      (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600 + r * (1. / 6227020800));
  const double series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));

  const double power = bit_cast<double>((bit_cast<uint64_t>(rounded) + 1023) << 52);
  return x <= -700 ? 0 : series * power;
}

}  // namespace safeops
