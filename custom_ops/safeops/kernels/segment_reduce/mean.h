// Means, also of numbers whose sum leaves the range of its type. Kernels add up plainly, and turn
// to SafeMean for a total that may have overflowed.
#pragma once

#include "safeops/base/arithmetic.h"

namespace safeops {

template <class Total>
SAFEOPS_HD Total mean_of(Total sum, int64_t count) {
  if constexpr (kIsComplex<Total>) {
    return {mean_of(sum.real, count), mean_of(sum.imaginary, count)};
  } else if constexpr (std::is_same_v<Total, int64_t>) {
    return sum / count - (sum % count < 0);  // rounded down, as in Paddle 3 and PyTorch
  } else {
    return sum / static_cast<Total>(count);
  }
}

// Narrower integers are added in 64 bits. The sum of these shows no sign of having wrapped.
template <class T>
inline constexpr bool kSumMayWrap = std::is_integral_v<T> && sizeof(T) == 8;

// For a sum of elements of type T.
template <class T, class Total>
SAFEOPS_HD bool may_have_overflowed(Total sum) {
  if constexpr (kIsComplex<Total>) {
    return may_have_overflowed<T>(sum.real) | may_have_overflowed<T>(sum.imaginary);
  } else if constexpr (std::is_floating_point_v<Total>) {
    return sum - sum != 0;
  } else {
    return kSumMayWrap<T>;
  }
}

// Floats are scaled down by a power of two, which is exact for all that matter beside a huge one.
template <class Total, class = void>
struct SafeMean {
  static constexpr Total kScale = 0x1p40;
  static constexpr Total kMost = sizeof(Total) == 4 ? __FLT_MAX__ : __DBL_MAX__;

  Total sum = 0;

  SAFEOPS_HD static Total scaled(Total term) { return term * (1 / kScale); }
  SAFEOPS_HD static bool is_huge(Total term) {
    return (term > scaled(kMost)) | (term < -scaled(kMost));
  }

  SAFEOPS_HD void add(Total term, int64_t) { sum += scaled(term); }

  SAFEOPS_HD Total result(int64_t count) const {
    const Total mean = mean_of(sum, count), most = scaled(kMost);
    if (mean - mean != 0) return mean;
    // Rounding may have carried it past the greatest of the terms.
    return (mean > most ? most : mean < -most ? -most : mean) * kScale;
  }
};

// The sum is quotient * count + remainder.
template <class Total>
struct SafeMean<Total, std::enable_if_t<std::is_integral_v<Total>>> {
  uint64_t quotient = 0;
  int64_t remainder = 0;  // from 0 to count - 1

  SAFEOPS_HD void add(Total term, int64_t count) {
    const uint64_t whole = mean_of(term, count);
    remainder += static_cast<int64_t>(static_cast<uint64_t>(term) - whole * count);
    quotient += whole + (remainder >= count);
    remainder -= remainder >= count ? count : 0;
  }

  SAFEOPS_HD Total result(int64_t) const { return static_cast<Total>(quotient); }
};

template <class Part>
struct SafeMean<Complex<Part>> {
  SafeMean<Part> real, imaginary;

  SAFEOPS_HD void add(Complex<Part> term, int64_t count) {
    real.add(term.real, count), imaginary.add(term.imaginary, count);
  }

  SAFEOPS_HD Complex<Part> result(int64_t count) const {
    return {real.result(count), imaginary.result(count)};
  }
};

}  // namespace safeops
