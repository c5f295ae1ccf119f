// The indexing ops: x[index], x[index] = value and masked_select. The glue calls them. A basic
// index becomes a strided copy, and any other a gather or scatter through advanced_index.h.
// subscript_grad.h has their gradients.
#pragma once

#include "safeops/device/device.h"
#include "safeops/ops/indexing/index.h"

namespace safeops {

// Produces x[index] as a dense result, even where it could be a view.
void getitem(Device& device, const View& x, const Index& index);

// x[index] = value, in place. `value` is broadcast and cast, and may overlap x.
void setitem(Device& device, const View& x, const Index& index, const View& value);

// Adds `value` to x[index], in place, and once for each time that the index names a place. The
// index has at least one array, and x is aligned and has a dtype that can_add_at accepts.
void add_at(Device& device, const View& x, const Index& index, const View& value);
inline bool can_add_at(DType dtype) {
  return is_float(part_of(dtype)) && width_of(part_of(dtype)) >= 4;
}

// x op= value, in place. `value` is as for setitem.
void update(Device& device, BinaryOp op, const View& x, const View& value);
BinaryOp parse_binary_op(const std::string& name);

void masked_select(Device& device, const View& x, const View& mask);

void require_mask(DType dtype);

// The mask of masked_select as an index, broadcast to the shape that it shares with x.
Index mask_index(const Dims& x_shape, const View& mask);

}  // namespace safeops
