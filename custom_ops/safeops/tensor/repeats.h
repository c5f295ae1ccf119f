// A guard against views that repeat their storage very many times, through zero or overlapping
// strides. A few bytes can stand for 2^62 elements, so an op whose result may be small (nonzero, a
// reduction, a write) checks this before it visits them all.
#pragma once

#include "safeops/tensor/view.h"

namespace safeops {

// Whether visiting each element of a non-empty view takes either seconds at most, or a time in
// proportion to its storage.
inline bool has_few_repeats(const View& x) {
  constexpr int64_t kAlwaysVisited = int64_t{1} << 33, kMostRepeats = 64;
  const int64_t count = x.count();
  if (count <= kAlwaysVisited) return true;
  int64_t span = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] > 1) span += (x.shape[axis] - 1) * magnitude(x.strides[axis]);
  }
  return count / kMostRepeats <= span;
}

inline void require_few_repeats(const View& x) {
  require(has_few_repeats(x),
          "a view of over 2^33 elements must not repeat its storage more than 64 times, got shape ",
          x.shape, " and strides ", x.strides);
}

}  // namespace safeops
