// Python's slice rules, applied to layouts.
#pragma once

#include "safeops/tensor/view.h"

namespace safeops {

// The positions that start:end:step picks on one axis.
struct Range {
  int64_t first, count, step;
};

// Takes any bounds and any non-zero step. A range of under two positions gets step 1, so that
// multiplying the step by a stride cannot overflow.
Range resolve_slice(int64_t size, int64_t start, int64_t end, int64_t step);

// Narrows one axis of a layout in place.
void narrow(Layout& layout, int axis, const Range& range);

struct Slices {
  Dims axes, starts, ends, steps;
};

Layout slice_layout(const Layout& input, const Slices& slices);

}  // namespace safeops
