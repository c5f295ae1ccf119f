// The constant op, which makes a tensor from bytes held in an attribute. Static graphs use it for
// the lists and scalars in an index or an assigned value.
#pragma once

#include <string_view>

#include "safeops/device/device.h"

namespace safeops {

DType parse_dtype(std::string_view name);

// Produces the tensor whose row-major, little-endian bytes `hex` spells.
void constant(Device& device, std::string_view dtype, const Dims& shape, std::string_view hex);

}  // namespace safeops
