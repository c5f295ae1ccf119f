// Whether two views of one storage have an element in common. After a write, autograd asks this
// about each view that keeps its own history, and leaves alone those that it cannot have changed.
//
// Two columns of a matrix interleave, but lie apart once offsets are taken modulo the row's stride.
// So besides their extents, this compares their extents modulo such periods. All layouts count from
// one origin, at offsets that are not negative.
#pragma once

#include "safeops/tensor/view.h"

namespace safeops {

inline bool are_apart(const Extent& a, const Extent& b) {
  return (a.highest < b.lowest) | (b.highest < a.lowest);
}

// A range that holds every element's offset modulo `period`.
inline Extent extent_modulo(const Layout& layout, int64_t period) {
  const int64_t first = layout.extent().lowest % period;
  int64_t last = first;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int64_t stride = magnitude(layout.strides[axis]);
    if (stride % period != 0) last += (layout.shape[axis] - 1) * stride;
  }
  return last < period ? Extent{first, last} : Extent{0, period - 1};
}

// False only if the two certainly share no element.
inline bool may_overlap(const Layout& a, const Layout& b) {
  if (a.shape.contains(0) || b.shape.contains(0) || are_apart(a.extent(), b.extent())) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    const int64_t period = magnitude(a.strides[axis]);
    if (period < 2 || a.shape[axis] == 1) continue;
    if (are_apart(extent_modulo(a, period), extent_modulo(b, period))) return false;
  }
  return true;
}

}  // namespace safeops
