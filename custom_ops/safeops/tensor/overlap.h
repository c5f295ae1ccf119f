// Whether two views of one storage have an element in common. After a write, autograd asks this
// about every live view of the tensor, and leaves alone those that the write cannot have changed.
//
// Two columns of a matrix interleave, but lie apart once offsets are taken modulo the row's stride.
// So besides their extents, this compares their extents modulo such periods. All layouts count from
// one origin, at offsets that are not negative.
#pragma once

#include <array>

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

// A summary of a view, with which thousands of views can be ruled out in a few microseconds. It
// tells apart those that differ on one of the three outermost axes of their base.
class Footprint {
 public:
  using Periods = std::array<int64_t, 2>;

  static Periods periods_of(const Layout& base) {
    Periods periods{1, 1};
    for (int axis = 0; axis < base.rank(); ++axis) {
      int64_t stride = base.shape[axis] > 1 ? magnitude(base.strides[axis]) : 1;
      for (int64_t& period : periods) {
        if (stride > period) std::swap(stride, period);
      }
    }
    return periods;
  }

  Footprint(const Layout& layout, const Periods& periods) {
    if (layout.shape.contains(0)) return;
    extents_ = {layout.extent(), extent_modulo(layout, periods[0]),
                extent_modulo(layout, periods[1])};
  }

  // Of two footprints with the same periods.
  bool may_overlap(const Footprint& other) const {
    return !(are_apart(extents_[0], other.extents_[0]) ||
             are_apart(extents_[1], other.extents_[1]) ||
             are_apart(extents_[2], other.extents_[2]));
  }

 private:
  std::array<Extent, 3> extents_{{{INT64_MAX, -1}}};  // at first, apart from everything
};

}  // namespace safeops
