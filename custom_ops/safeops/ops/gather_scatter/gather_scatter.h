// Gather and scatter for any Addressing, with their derivatives. The ops of gather_scatter_ops.cc
// and the kernels of Paddle's table differ only in the Addressing and the reduction that they pass.
#pragma once

#include "safeops/ops/gather_scatter/addressing.h"

namespace safeops {

// Each produces one result.
void gather(Device& device, const View& x, const Addressing& addressing);
void gather_grad(Device& device, const View& grad, const Dims& x_shape,
                 const Addressing& addressing);

ScatterOp parse_scatter_op(const std::string& name);

struct Scatter {
  Addressing addressing;
  ScatterReduction reduction = {};
  // Whether a value with the rank of what is addressed may be longer, and is then used in part.
  // With a mask, the value is always read in row-major order for as long as is needed.
  bool takes_prefix = false;
  // Whether x is the op's own result. Its positions then need no check before the first write.
  bool is_disposable = false;

  // Whether the derivatives need the elements of x and of the value, and not just their shapes.
  bool is_nonlinear() const { return reduction.op > ScatterOp::kMean; }

  // Writes to x in place. The value is cast and broadcast, and may overlap x.
  void run(Device& device, const View& x, const View& value) const;

  // The derivatives take the inputs as they were before the write.
  struct Inputs {
    View x, value;
  };

  // Turns the gradient of the result into that of x, in place. This map is its own adjoint.
  void scale_by_x(Device& device, const View& grad, const Inputs& inputs) const;

  // Produces the gradient of the value.
  void value_grad(Device& device, const View& grad, const Inputs& inputs) const;

  // The adjoint of that: writes to `zeros` how the result changes with the value.
  void value_tangent(Device& device, const View& change, const View& zeros,
                     const Inputs& inputs) const;
};

}  // namespace safeops
