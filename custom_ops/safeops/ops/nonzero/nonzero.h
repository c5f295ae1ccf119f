// The nonzero ops, which give the coordinates of a tensor's non-zero elements. The glue calls these
// functions. They deal with empty and broadcast inputs, and leave the rest to the kernels in
// nonzero_cpu.cc and nonzero_cuda.cu.
#pragma once

#include "safeops/device/device.h"

namespace safeops {

Dims nonzero_static_shape(int rank, int64_t size);

// Produces the int64 [n, rank] coordinates, in row-major order.
void nonzero(Device& device, const View& x);
// Produces exactly `size` rows: the first coordinates, and then rows of `fill`.
void nonzero_static(Device& device, const View& x, int64_t size, int64_t fill);

// Produces one dense 1-D result for each column of a matrix.
void split_columns(Device& device, const View& matrix);

}  // namespace safeops
