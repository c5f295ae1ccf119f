// Python's rules for start:end:step, applied to layouts. The slice ops (ops/strided/) and basic
// indexing (ops/indexing/index.h) share them. A slice changes only shape, strides and offset.
#pragma once

#include "safeops/tensor/view.h"

namespace safeops {

// The positions that start:end:step selects on one axis.
struct Range {
  int64_t first, count, step;
};

// Takes any bounds and any non-zero step. A range of under two positions gets step 1, so that
// multiplying the step by a stride cannot overflow.
Range resolve_slice(int64_t size, int64_t start, int64_t end, int64_t step);

// Narrows one axis of a layout in place.
void narrow(Layout& layout, int axis, const Range& range);

// The arguments of slice and strided_slice: a start, an end and a step for each of `axes`.
struct Slices {
  Dims axes, starts, ends, steps;
};

Layout slice_layout(const Layout& input, const Slices& slices);

}  // namespace safeops
