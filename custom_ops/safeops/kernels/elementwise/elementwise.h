// The element-by-element steps of the gradients. Each takes one address per operand.
#pragma once

#include "safeops/base/float_types.h"

namespace safeops {

// Operands: x, its maximum or minimum, and a mark that says whether x reaches it.
template <class T>
struct MarkExtreme {
  SAFEOPS_HD void operator()(char* const (&at)[3]) const {
    const Arithmetic<T> value = load<T>(at[0]), extreme = load<T>(at[1]);
    // A NaN in x is what made the extreme NaN.
    store<uint8_t>(at[2], value == extreme || value != value);
  }
};

// Operands: a mark, a value, the number of marks that share it, and this element's share.
template <class T>
struct ShareAmongMarks {
  SAFEOPS_HD void operator()(char* const (&at)[4]) const {
    using Real = Arithmetic<T>;
    const Real value = load<T>(at[1]);
    const Real share = load<uint8_t>(at[0]) ? value / static_cast<Real>(load<int64_t>(at[2])) : 0;
    store(at[3], convert<T>(share));
  }
};

}  // namespace safeops
