// Integer division by a number that is known before a loop or kernel starts. Offset calculators and
// nonzero use it to split positions into coordinates, since a hardware division is slow.
#pragma once

#include "safeops/base/portable.h"

namespace safeops {

SAFEOPS_HD uint32_t multiply_high(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return static_cast<uint32_t>(uint64_t{a} * b >> 32);
#endif
}

SAFEOPS_HD uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
#endif
}

// Divides by a fixed number with a multiplication and shifts (Granlund and Montgomery's round-up
// method). Exact for every numerator and every non-zero divisor of uint32_t or uint64_t.
template <class Unsigned>
class Divider {
 public:
  struct Result {
    Unsigned quotient, remainder;
  };

  Divider() = default;

  explicit Divider(Unsigned divisor) : divisor_(divisor) {
    using Wide = std::conditional_t<sizeof(Unsigned) == 4, uint64_t, __uint128_t>;
    const int log = divisor == 1 ? 0 : 64 - __builtin_clzll(divisor - 1);  // rounded up
    const Wide excess = (Wide{1} << log) - divisor;
    multiplier_ = static_cast<Unsigned>((excess << 8 * sizeof(Unsigned)) / divisor + 1);
    first_shift_ = min_of(log, 1);
    second_shift_ = log - first_shift_;
  }

  SAFEOPS_HD Unsigned divisor() const { return divisor_; }

  SAFEOPS_HD Result divide(Unsigned numerator) const {
    // The shorter (high + numerator) >> log overflows in the upper half of the range.
    const Unsigned high = multiply_high(multiplier_, numerator);
    const Unsigned quotient = (high + ((numerator - high) >> first_shift_)) >> second_shift_;
    return {quotient, numerator - quotient * divisor_};
  }

 private:
  Unsigned divisor_ = 1;
  Unsigned multiplier_ = 1;
  int first_shift_ = 0;
  int second_shift_ = 0;
};

}  // namespace safeops
