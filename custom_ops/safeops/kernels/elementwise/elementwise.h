// The elementwise steps of the gradients of max and min, as functors that take one address per
// operand. elementwise_cpu.cc and elementwise_cuda.cu loop over them, behind Device::mark_extremes
// and Device::share_among_marks.
#pragma once

#include "safeops/base/float_types.h"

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

}  // namespace safeops
