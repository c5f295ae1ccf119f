// The ops that read a view into one dense result.
#pragma once

#include "safeops/device/device.h"
#include "safeops/tensor/slice_rules.h"

namespace safeops {

void contiguous(Device& device, const View& x);
void read_slices(Device& device, const View& x, const Slices& slices);
void strided_read(Device& device, const View& x, const Layout& window);
void broadcast_read(Device& device, const View& x, const Dims& shape);
void reduce_read(Device& device, const View& x, const Reduction& reduction);

// Reduces into a dense view that has the result's shape and dtype.
void reduce_into(Device& device, const View& x, const Reduction& reduction, const View& result);

}  // namespace safeops
