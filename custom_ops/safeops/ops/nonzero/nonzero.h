#pragma once

#include "safeops/device/device.h"

namespace safeops {

Dims nonzero_static_shape(int rank, int64_t size);

void nonzero(Device& device, const View& x);
void nonzero_static(Device& device, const View& x, int64_t size, int64_t fill);

// One dense 1-D result for each column of a matrix.
void split_columns(Device& device, const View& matrix);

}  // namespace safeops
