// The elementwise steps of the ops, as functors that take one address per operand.
// elementwise_cpu.cc and elementwise_cuda.cu loop over them, behind the methods of Device that have
// their names.
#pragma once

#include "safeops/base/arithmetic.h"
#include "safeops/device/device.h"

namespace safeops {

// Marks the elements that equal their maximum or minimum. The operands are x, that extreme, and the
// mark to write.
template <class T>
struct MarkExtreme {
  SAFEOPS_HD void operator()(char* const (&at)[3]) const {
    const Arithmetic<T> value = load<T>(at[0]), extreme = load<T>(at[1]);
    // A NaN in x is what made the extreme NaN.
    store<uint8_t>(at[2], value == extreme || value != value);
  }
};

// Divides a value equally among the marked elements, and gives the others 0. The operands are the
// mark, the value, the number of marks that share it, and the share to write.
template <class T>
struct ShareAmongMarks {
  SAFEOPS_HD void operator()(char* const (&at)[4]) const {
    using Real = Arithmetic<T>;
    const Real value = load<T>(at[1]);
    const Real share = load<uint8_t>(at[0]) ? value / static_cast<Real>(load<int64_t>(at[2])) : 0;
    store(at[3], convert<T>(share));
  }
};

// The operands are the value and the target.
template <class T, BinaryOp kOp>
struct Update {
  SAFEOPS_HD void operator()(char* const (&at)[2]) const {
    using Number = Wrapping<T>;
    const auto value = convert<Number>(load<T>(at[0])), old = convert<Number>(load<T>(at[1]));
    if constexpr (kOp == BinaryOp::kAdd) store(at[1], convert<T>(old + value));
    if constexpr (kOp == BinaryOp::kSubtract) store(at[1], convert<T>(old - value));
    if constexpr (kOp == BinaryOp::kMultiply) store(at[1], convert<T>(old * value));
    if constexpr (kOp == BinaryOp::kDivide) store(at[1], convert<T>(old / value));
  }
};

// Calls body(Tag<T>, functor). Signed and unsigned integers wrap alike, and so share a functor.
template <class Body>
void with_update(BinaryOp op, DType dtype, const Body& body) {
  with_number_type(dtype, [&](auto element) {
    using Given = typename decltype(element)::Type;
    constexpr bool kIsInteger = std::is_integral_v<Given> || std::is_same_v<Given, Bool>;
    using T = std::conditional_t<kIsInteger, Word<sizeof(Given)>, Given>;
    if (op == BinaryOp::kAdd) return body(Tag<T>{}, Update<T, BinaryOp::kAdd>{});
    if (op == BinaryOp::kSubtract) return body(Tag<T>{}, Update<T, BinaryOp::kSubtract>{});
    if (op == BinaryOp::kMultiply) return body(Tag<T>{}, Update<T, BinaryOp::kMultiply>{});
    if constexpr (kIsFloat<T>) body(Tag<T>{}, Update<T, BinaryOp::kDivide>{});
  });
}

// The operands are the mask, the word where it is set, the word where it is not, and the result.
template <class Bits>
struct Choose {
  SAFEOPS_HD void operator()(char* const (&at)[4]) const {
    const Bits set = load<Bits>(at[1]), clear = load<Bits>(at[2]);
    store(at[3], load<uint8_t>(at[0]) ? set : clear);
  }
};

struct Confine {
  int64_t size;
  bool wraps;

  SAFEOPS_HD void operator()(char* const (&at)[1]) const {
    int64_t position = load<int64_t>(at[0]);
    if (position >= 0 && position < size) return;
    if (wraps) position = position % size + (position % size < 0 ? size : 0);
    store(at[0], min_of(max_of<int64_t>(position, 0), size - 1));
  }
};

}  // namespace safeops
