// unfold, diagonal, flip and roll. The first three are another layout of the same elements, and
// roll is a copy in blocks.
#pragma once

#include "safeops/device/device.h"

namespace safeops {

// In these two, sizes may be kUnknown.
Layout unfolded(const Layout& x, int64_t axis, int64_t size, int64_t step);
Layout diagonal_of(const Layout& x, int64_t offset, int64_t axis1, int64_t axis2);

Layout flipped(const Layout& x, const Dims& axes);

// Each produces one result.

// Without axes, x rolls as if it were flat. Shifts along one axis add up. With `backwards` it rolls
// the other way, which is the gradient.
void roll(Device& device, const View& x, const Dims& shifts, const Dims& axes, bool backwards);

// Throws unless those are arguments for an x of that rank.
void check_roll(int rank, const Dims& shifts, const Dims& axes);

void unfold_grad(Device& device, const View& grad, const Dims& x_shape, int64_t axis, int64_t size,
                 int64_t step);

}  // namespace safeops
