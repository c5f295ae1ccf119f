// masked_fill and its derivatives. Its mask usually covers much of x and is broadcast, as in
// attention, so it chooses element by element and does not list the places.
#pragma once

#include "safeops/device/device.h"

namespace safeops {

// result = mask ? value : x. All three broadcast to the result, which may be x itself.
void masked_fill(Device& device, const View& x, const View& mask, const View& value,
                 const View& result);

// The shape of the result, where that is a new tensor.
Dims masked_fill_shape(const Dims& x, const Dims& mask, const Dims& value);

// Produces the gradient of `input`, which is the value if `is_value`, and otherwise x.
void masked_fill_grad(Device& device, const View& grad, const View& mask, const View& input,
                      bool is_value);

}  // namespace safeops
