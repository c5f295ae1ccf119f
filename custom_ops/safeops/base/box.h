// Box arithmetic. Every device runs these very operations, without floating-point contraction, so
// all keep the same boxes. `pixel` is 1 where a side counts both of its end pixels, else 0.
#pragma once

#include <limits>

#include "safeops/base/exp.h"

namespace safeops {

template <class T>
struct alignas(4 * sizeof(T) < 16 ? 4 * sizeof(T) : 16) Box {
  T x1, y1, x2, y2;
};

template <class T>
struct Interval {
  T low, high;
};

// Moves and scales one side of an anchor. `shift` and `growth` are deltas times their variances.
template <class T>
SAFEOPS_HD Interval<T> decode_side(Interval<T> anchor, T shift, T growth, T pixel) {
  constexpr T kMaxGrowth = static_cast<T>(4.135166556742356);  // ln(1000 / 16)
  const T length = anchor.high - anchor.low + pixel;
  const T centre = shift * length + (anchor.low + length / 2);
  const T scale = static_cast<T>(reproducible_exp(growth > kMaxGrowth ? kMaxGrowth : growth));
  const T half = scale * length / 2;
  return {centre - half, centre + half - pixel};
}

// Clamps to [0, limit]. A NaN in either argument comes out.
template <class T>
SAFEOPS_HD T clamp_to(T value, T limit) {
  const T below = (value <= limit) | (value != value) ? value : limit;
  return below < 0 ? 0 : below;
}

// Clamps a side to the image, and says whether enough of it is left. NaN never is.
template <class T>
SAFEOPS_HD bool fit_side(Interval<T>& side, T extent, T min_size, T pixel) {
  side = {clamp_to(side.low, extent - pixel), clamp_to(side.high, extent - pixel)};
  const T length = side.high - side.low + pixel;
  return (length >= min_size) & ((pixel == 0) | (side.low + length / 2 <= extent));
}

template <class T>
SAFEOPS_HD T area(const Box<T>& box, T pixel) {
  return (box.x2 - box.x1 + pixel) * (box.y2 - box.y1 + pixel);
}

// Boxes that do not touch share nothing. Free of branches, so that loops over it vectorise. A box
// is suppressed when this is above a threshold, which NaN, and so 0 / 0, never is.
template <class T>
SAFEOPS_HD T intersection_over_union(const Box<T>& a, T a_area, const Box<T>& b, T b_area,
                                     T pixel) {
  const T width = lesser(a.x2, b.x2) - greater(a.x1, b.x1);
  const T height = lesser(a.y2, b.y2) - greater(a.y1, b.y1);
  const bool touch = (width >= 0) & (height >= 0);
#ifdef __CUDA_ARCH__
  if (!touch && a_area + b_area > 0) return 0;  // most pairs, and exact division is a long routine
#endif
  const T shared = touch ? (width + pixel) * (height + pixel) : 0;
  return shared / (a_area + b_area - shared);
}

// How greedy NMS decides.
template <class T>
struct NmsRule {
  T threshold;  // infinity keeps every box
  T eta = 1, pixel = 0;

  bool compares() const { return threshold < std::numeric_limits<T>::infinity(); }

  // What becomes of the current threshold when one more box is kept.
  SAFEOPS_HD T adapt(T current) const {
    return eta < 1 && current > T(0.5) ? current * eta : current;
  }
};

}  // namespace safeops
