// The arithmetic of sum, max and min, which reduce_cpu.cc and reduce_cuda.cu share.
//
// A reducer converts each `Input` element to a `Total` (`lift`), combines totals in any grouping
// (`combine`, or `absorb` in place), and converts the last one to an `Output` (`lower`). `orient`
// is the part of `lift` that follows the change of type. It and `absorb` also take the CPU's SIMD
// vectors of totals.
#pragma once

#include <limits>

#include "safeops/device/reduce_plan.h"

namespace safeops {

template <class T>
struct Sum {
  using Input = T;
  // A wider total keeps long sums accurate, and an unsigned one wraps without undefined behaviour.
  using Total =
      std::conditional_t<kIsHalf<T>, float, std::conditional_t<kIsFloat<T>, double, uint64_t>>;
  using Output = std::conditional_t<kIsFloat<T>, T, uint64_t>;

  static constexpr Total kIdentity = 0;

  explicit Sum(const ReducePlan& plan) : repeats_(static_cast<Total>(plan.repeats)) {}

  SAFEOPS_HD Total lift(T element) const { return convert<Total>(element); }
  SAFEOPS_HD static Total combine(Total a, Total b) { return a + b; }
  SAFEOPS_HD Output lower(Total total) const { return convert<Output>(total * repeats_); }

  template <class Totals>
  SAFEOPS_HD void orient(Totals&) const {}

  template <class Totals>
  SAFEOPS_HD static void absorb(Totals& totals, const Totals& more) {
    totals += more;
  }

 private:
  Total repeats_;
};

// Both max and min, of signed and unsigned integers alike. Flipping the right bits turns each into
// a signed maximum, which costs one instruction and halves the number of kernels to compile.
template <class T>
class Extreme {
 public:
  using Input = T;
  using Total = Arithmetic<T>;
  using Output = T;

  static constexpr Total kIdentity =
      kIsFloat<T> ? static_cast<Total>(-std::numeric_limits<Total>::infinity())
                  : std::numeric_limits<Total>::min();

  explicit Extreme(const ReducePlan& plan) {
    constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
    constexpr Bits kReversal = kIsFloat<T> ? kSign : static_cast<Bits>(~Bits{0});
    flip_ = (plan.op == ReduceOp::kMin ? kReversal : 0) ^ (is_unsigned(plan.dtype) ? kSign : 0);
  }

  SAFEOPS_HD Total lift(T element) const { return flipped(convert<Total>(element)); }

  SAFEOPS_HD static Total combine(Total a, Total b) {
    absorb(a, b);
    return a;
  }

  SAFEOPS_HD T lower(Total total) const { return convert<T>(flipped(total)); }

  template <class Totals>
  void orient(Totals& totals) const {
    using Signed = decltype(totals < totals);
    totals = (Totals)((Signed)totals ^ static_cast<std::make_signed_t<Bits>>(flip_));
  }

  // NaN wins from either side.
  template <class Totals>
  SAFEOPS_HD static void absorb(Totals& totals, const Totals& more) {
    totals = more > totals ? more : totals;
    if constexpr (kIsFloat<T>) totals = more != more ? more : totals;
  }

 private:
  using Bits = Word<sizeof(Total)>;

  SAFEOPS_HD Total flipped(Total value) const {
    return bit_cast<Total>(static_cast<Bits>(bit_cast<Bits>(value) ^ flip_));
  }

  Bits flip_;
};

// Calls body(reducer) with the reducer for a plan's op and dtype.
template <class Body>
void with_reducer(const ReducePlan& plan, Body&& body) {
  with_real_type(plan.dtype, [&](auto element) {
    using T = typename decltype(element)::Type;
    if (plan.op == ReduceOp::kSum) {
      body(Sum<std::conditional_t<std::is_same_v<T, int64_t>, uint64_t, T>>(plan));
    } else if constexpr (std::is_unsigned_v<T>) {
      body(Extreme<std::make_signed_t<T>>(plan));
    } else {
      body(Extreme<T>(plan));
    }
  });
}

}  // namespace safeops
