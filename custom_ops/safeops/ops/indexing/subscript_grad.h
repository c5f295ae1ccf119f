// The adjoints of the indexing ops. Each takes the gradient of the op's result.
#pragma once

#include "safeops/ops/indexing/subscript.h"

namespace safeops {

void getitem_grad(Device& device, const View& grad, const Index& index, const Dims& x_shape);
void masked_select_grad(Device& device, const View& grad, const View& mask, const Dims& x_shape);

// From x after a write to the value. Of writes to one place, only the last has any effect and so
// any gradient.
void setitem_value_grad(Device& device, const View& grad, const Index& index, DType value_dtype,
                        const Dims& value_shape);

}  // namespace safeops
