// The adjoints of the reads. Each takes the gradient of the read's result and produces that of x.
#pragma once

#include "safeops/ops/strided/reads.h"

namespace safeops {

void slice_grad(Device& device, const View& grad, const Dims& x_shape, const Slices& slices);
void strided_read_grad(Device& device, const View& grad, const Dims& x_shape, const Layout& layout);
void broadcast_read_grad(Device& device, const View& grad, const Dims& x_shape);

// Elements that tie for a maximum or minimum share its gradient equally.
void reduce_read_grad(Device& device, const View& grad, const View& x, const Reduction& reduction);

// The adjoint of reduce_read_grad: how the result changes when x changes by `change`.
void reduce_read_tangent(Device& device, const View& change, const View& x,
                         const Reduction& reduction);

// The steps that other adjoints share with these.

void require_gradient(const View& grad, const Dims& shape);
void require_float(const View& grad);

// Overwrites the dense `sums` with zeros, plus each of `values` at the place that `layout` gives
// it.
void scatter_add(Device& device, const View& values, const Layout& layout, const View& sums);

// Sums `values` over the axes along which the dense `sums` broadcasts to it.
void sum_repeats(Device& device, const View& values, const View& sums);

}  // namespace safeops
