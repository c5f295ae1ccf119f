// Bounding-box arithmetic for the detection ops and the greedy NMS kernels: decoding, clipping and
// intersection over union (IoU).
//
// Every device runs exactly these operations, without floating-point contraction, so all of them
// keep the same boxes. `pixel` is 1 where a side counts both of its end pixels, and otherwise 0.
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

// Decodes a box along one axis, by moving and scaling the anchor's interval. `shift` and `growth`
// are the deltas times their variances.
template <class T>
SAFEOPS_HD Interval<T> decode_side(Interval<T> anchor, T shift, T growth, T pixel) {
  constexpr T kMaxGrowth = static_cast<T>(4.135166556742356);  // ln(1000 / 16)
  const T length = anchor.high - anchor.low + pixel;
  const T centre = shift * length + (anchor.low + length / 2);
  const T scale = static_cast<T>(reproducible_exp(growth > kMaxGrowth ? kMaxGrowth : growth));
  const T half = scale * length / 2;
  return {centre - half, centre + half - pixel};
}

// Clamps to [0, limit]. The result is NaN if either argument is.
template <class T>
SAFEOPS_HD T clamp_to(T value, T limit) {
  const T below = (value <= limit) | (value != value) ? value : limit;
  return below < 0 ? 0 : below;
}

// Clips a side to the image, and returns whether it is still at least `min_size` long. A side with
// NaN never is.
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

// The IoU of two boxes; those that do not touch have an intersection of 0. A box is suppressed when
// this is above a threshold, so NaN, which includes 0 / 0, suppresses nothing. The host version has
// no branches, so that loops over it vectorise.
template <class T>
SAFEOPS_HD T intersection_over_union(const Box<T>& a, T a_area, const Box<T>& b, T b_area,
                                     T pixel) {
  const T width = min_of(a.x2, b.x2) - max_of(a.x1, b.x1);
  const T height = min_of(a.y2, b.y2) - max_of(a.y1, b.y1);
  const bool touch = (width >= 0) & (height >= 0);
#ifdef __CUDA_ARCH__
  // Most pairs do not touch, and an exact division takes a GPU many instructions.
  if (!touch && a_area + b_area > 0) return 0;
#endif
  const T shared = touch ? (width + pixel) * (height + pixel) : 0;
  return shared / (a_area + b_area - shared);
}

// The parameters of greedy NMS. An `eta` below 1 makes it adaptive: each kept box lowers the IoU
// threshold, until that is 0.5 or less.
template <class T>
struct NmsRule {
  T threshold;  // infinity keeps every box
  T eta = 1, pixel = 0;

  // Whether any box can be suppressed. If not, kernels skip the IoU tests. Rounding never takes an
  // IoU above 1.
  bool compares() const { return threshold < (eta < 1 ? std::numeric_limits<T>::infinity() : 1); }

  // Returns the threshold that applies after one more box is kept.
  SAFEOPS_HD T adapt(T current) const {
    return eta < 1 && current > T(0.5) ? current * eta : current;
  }
};

}  // namespace safeops
