// Whether two views of one storage have an element in common. After a write, autograd asks this
// about every live view of the tensor, and leaves alone those that the write cannot have changed.
#pragma once

#include "safeops/tensor/view.h"

namespace safeops {

// False only if the two certainly share no element. Both count from the same origin, at offsets
// that are not negative.
inline bool may_overlap(const Layout& a, const Layout& b) {
  if (a.shape.contains(0) || b.shape.contains(0)) return false;
  const auto are_apart = [](Extent x, Extent y) {
    return x.highest < y.lowest || y.highest < x.lowest;
  };
  const Extent whole_a = a.extent(), whole_b = b.extent();
  if (are_apart(whole_a, whole_b)) return false;

  // Two columns of a matrix interleave, but lie apart once offsets are taken modulo the row's
  // stride. Axes that step by a multiple of that period then drop out.
  const auto modulo = [](const Layout& layout, int64_t lowest, int64_t period) {
    Extent extent{lowest % period, lowest % period};
    for (int axis = 0; axis < layout.rank(); ++axis) {
      const int64_t stride = magnitude(layout.strides[axis]);
      if (stride % period != 0) extent.highest += (layout.shape[axis] - 1) * stride;
    }
    return extent;
  };
  for (int axis = 0; axis < a.rank(); ++axis) {
    const int64_t period = magnitude(a.strides[axis]);
    if (period < 2 || a.shape[axis] == 1) continue;
    const Extent x = modulo(a, whole_a.lowest, period), y = modulo(b, whole_b.lowest, period);
    if (x.highest < period && y.highest < period && are_apart(x, y)) return false;
  }
  return true;
}

}  // namespace safeops
