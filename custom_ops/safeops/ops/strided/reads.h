// The ops that read a view into one dense result: contiguous, slice, strided_read, broadcast_read
// and reduce_read. The glue calls them. Each works out a view and hands it to the copy or reduce
// kernel. reads_grad.h has their gradients.
#pragma once

#include "safeops/device/device.h"
#include "safeops/tensor/slice_rules.h"

namespace safeops {

void contiguous(Device& device, const View& x);
void read_slices(Device& device, const View& x, const Slices& slices);
// `layout` counts in the elements of x, flattened in row-major order.
void strided_read(Device& device, const View& x, const Layout& layout);
void broadcast_read(Device& device, const View& x, const Dims& shape);
void reduce_read(Device& device, const View& x, const Reduction& reduction);

// Reduces into a dense view that has the result's shape and dtype.
void reduce_into(Device& device, const View& x, const Reduction& reduction, const View& result);

}  // namespace safeops
