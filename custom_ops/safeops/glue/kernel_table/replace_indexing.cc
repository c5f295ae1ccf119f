// The kernels that graphs use for advanced indexing, and those of their gradients: nonzero,
// masked_select, the gathers and index_put. Each is x[index] or x[index] = value for some index.
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/kernels/gather_scatter/small_gather_cpu.h"
#include "safeops/ops/gather_scatter/gather_scatter.h"
#include "safeops/ops/indexing/advanced_index.h"
#include "safeops/ops/indexing/subscript_grad.h"
#include "safeops/ops/nonzero/nonzero.h"
#include "safeops/ops/strided/reads_grad.h"

namespace safeops::glue::kernel_table {
namespace {

void nonzero_kernel(KernelCall& call, Input x, Output out) {
  const View condition = call.input(x, "x");
  nonzero(call.into(out), condition);
}

void masked_select_kernel(KernelCall& call, Input x, Input mask, Output out) {
  const View values = call.input(x, "x"), flags = call.input(mask, "mask");
  masked_select(call.into(out), values, flags);
}

void masked_select_grad_kernel(KernelCall& call, Input, Input mask, Input out_grad, Output x_grad) {
  const View flags = call.input(mask, "mask"), grad = call.input(out_grad, "the gradient");
  masked_select_grad(call.into(x_grad), grad, flags, shape_of(*x_grad));
}

View positions_in(KernelCall& call, Input index) {
  const View positions = call.input(index, "index");
  if (!is_integer(positions.dtype) && !positions.empty()) {
    fail(ErrorKind::kType, "index must hold integers, got ", positions.dtype);
  }
  return positions;
}

// x[:, ..., index], for an index of shape [], [n] or [n, 1].
Index along_axis(View positions, int64_t axis, const Dims& x_shape) {
  if (positions.rank() == 2 && positions.shape[1] == 1) positions = positions.axes(0, 1);
  if (positions.rank() > 1 || x_shape.size() == 0) throw LeaveToStock{};
  Index result;
  for (int64_t i = normalize_axes({axis}, x_shape.size(), "axis")[0]; i > 0; --i) {
    result.add_slice({}, {}, {});
  }
  result.add_array(positions);
  return result;
}

// x[index[..., 0], index[..., 1], ...]
Index by_coordinates(const View& rows) {
  const int last = rows.rank() - 1;
  if (last < 0) throw LeaveToStock{};
  Index result;
  for (int64_t i = 0; i < rows.shape[last]; ++i) {
    View column = rows.axes(0, last);
    if (!rows.empty()) column.data += i * rows.byte_stride(last);
    result.add_array(column);
  }
  return result;
}

// Stock takes any position in an empty x, and detectors rely on that for an image without objects.
// It leaves the result uninitialised or zero, depending on the version.
void read(KernelCall& call, const View& x, const Index& index, Output out) {
  Device& device = call.into(out);
  const Dims inferred = shape_of(*out);
  if (x.empty()) {
    device.zeroed(device.result(x.dtype, inferred_shape(x.shape, index)));
  } else {
    getitem(device, x, index);
  }
  const Dims& shape = call.results()[0].shape;
  if (shape.size() == inferred.size()) return;
  narrow_snapshot(borrowed(*out), Layout::dense(as_inferred(shape, inferred)));
}

// Does a small gather on the host, if this is one. The first `index_rank` axes of the index take
// the place of `columns` axes of x.
bool read_few(KernelCall& call, const View& x, const View& index, int index_rank, int axis,
              int64_t columns, Output out) {
  if (!call.is_on_host() || axis < 0 || columns > x.rank() - axis ||
      shape_of(*out).size() != x.rank() - columns + index_rank) {
    return false;
  }
  const cpu::SmallGather gather(x, index, axis, static_cast<int>(columns));
  if (!gather.applies()) return false;
  Dims shape(x.shape.begin(), x.shape.begin() + axis);
  for (int i = 0; i < index_rank; ++i) shape.push_back(index.shape[i]);
  for (int i = axis + static_cast<int>(columns); i < x.rank(); ++i) shape.push_back(x.shape[i]);
  gather.run(static_cast<char*>(allocate_output(borrowed(*out), x.dtype, shape, call.context)));
  return true;
}

void read_gradient(KernelCall& call, Input out_grad, const Index& index, Output x_grad) {
  const Dims shape = shape_of(*x_grad);
  const View grad = call.gradient(out_grad, inferred_shape(shape, index));
  Device& device = call.into(x_grad);
  if (shape.contains(0)) return void(device.result(grad.dtype, shape));
  getitem_grad(device, grad, index, shape);
}

void index_select(KernelCall& call, Input x, Input index, int axis, Output out) {
  const View source = call.input(x, "x"), positions = positions_in(call, index);
  const int from_start = axis < 0 ? axis + source.rank() : axis, rank = positions.rank();
  if (rank <= 1 && read_few(call, source, positions, rank, from_start, 1, out)) return;
  read(call, source, along_axis(positions, axis, source.shape), out);
}

void index_select_grad(KernelCall& call, Input, Input index, Input out_grad, int axis,
                       Output x_grad) {
  const View positions = positions_in(call, index);
  read_gradient(call, out_grad, along_axis(positions, axis, shape_of(*x_grad)), x_grad);
}

void gather(KernelCall& call, Input x, Input index, const phi::Scalar& axis, Output out) {
  index_select(call, x, index, axis.to<int>(), out);
}

void gather_grad(KernelCall& call, Input x, Input index, Input out_grad, const phi::Scalar& axis,
                 Output x_grad) {
  index_select_grad(call, x, index, out_grad, axis.to<int>(), x_grad);
}

// Rows of no coordinates each select all of x.
bool has_no_coordinates(Input index) {
  const Dims shape = shape_of(index);
  return shape.size() > 0 && shape.back() == 0;
}

void gather_nd(KernelCall& call, Input x, Input index, Output out) {
  const View source = call.input(x, "x");
  if (!has_no_coordinates(index)) {
    const View rows = positions_in(call, index);
    const int last = rows.rank() - 1;
    if (last >= 0 && read_few(call, source, rows, last, 0, rows.shape[last], out)) return;
    return read(call, source, by_coordinates(rows), out);
  }
  const Dims rows = shape_of(index);
  Dims shape(rows.begin(), rows.end() - 1);
  for (const int64_t size : source.shape) shape.push_back(size);
  broadcast_read(call.into(out), source, shape);
}

void gather_nd_grad(KernelCall& call, Input, Input index, Input out_grad, Output x_grad) {
  if (!has_no_coordinates(index)) {
    return read_gradient(call, out_grad, by_coordinates(positions_in(call, index)), x_grad);
  }
  const View grad = call.input(out_grad, "the gradient");
  broadcast_read_grad(call.into(x_grad), grad, shape_of(*x_grad));
}

Index of_arrays(KernelCall& call, const Inputs& arrays) {
  Index index;
  for (const phi::DenseTensor* array : arrays) index.add_array(call.input(*array, "indices"));
  return index;
}

// As in stock, the value need not fit if x is empty or the index selects nothing.
bool writes_nothing(KernelCall& call, const View& x, const Index& index, const Dims& value_shape) {
  if (x.empty()) return true;
  bool has_mask = false;
  for (const View& array : index.arrays) {
    if (array.empty()) return true;
    has_mask |= array.dtype == DType::kBool;
  }
  // A single value fits anyway, which spares the count.
  if (!has_mask || element_count(value_shape) == 1) return false;
  const Selection selection = select(x.layout(), index);
  return AdvancedIndex(call.device(), x, selection).shape().contains(0);
}

void index_put(KernelCall& call, Input x, const Inputs& indices, Input value, bool accumulate,
               Output out) {
  const View source = call.input(x, "x"), values = call.input(value, "value");
  const Index index = of_arrays(call, indices);
  if (writes_nothing(call, source, index, values.shape)) return void(call.copy_into(out, source));
  const Scatter scatter{Addressing::of_index(index),
                        {accumulate ? ScatterOp::kAdd : ScatterOp::kAssign}};
  scatter.run(call.device(), call.copy_into(out, source), values);
}

void index_put_grad(KernelCall& call, Input, const Inputs& indices, Input value, Input out_grad,
                    bool accumulate, Output x_grad, Output value_grad) {
  const View grad = call.input(out_grad, "the gradient");
  const Index index = of_arrays(call, indices);
  const Dims value_shape = shape_of(value);
  const bool is_idle = writes_nothing(call, grad, index, value_shape);
  // The value's comes first, since that of x may take the place of `grad`.
  if (value_grad && is_idle) {
    call.device().zeroed(call.into(value_grad).result(grad.dtype, value_shape));
  } else if (value_grad && accumulate) {
    getitem(call.into(nullptr), grad, index);
    const View reached = call.results()[0];
    setitem_value_grad(call.into(value_grad), reached, Index(), grad.dtype, value_shape);
  } else if (value_grad) {
    setitem_value_grad(call.into(value_grad), grad, index, grad.dtype, value_shape);
  }
  if (!x_grad) return;
  const View result = call.copy_into(x_grad, grad);
  if (!accumulate && !is_idle) setitem(call.device(), result, index, call.zero(grad.dtype));
}

}  // namespace

std::vector<Replacement*> indexing_replacements() {
  constexpr int kBoth = kIndexing | kGatherScatter;
  constexpr DTypes kFloats = DTypes::kWithGradients;
  return {
      replace<nonzero_kernel>("nonzero", kNonzero | kIndexing),
      replace<masked_select_kernel>("masked_select", kIndexing),
      replace<masked_select_grad_kernel>("masked_select_grad", kIndexing, kFloats),
      replace<gather>("gather", kBoth),
      replace<gather_grad>("gather_grad", kBoth, kFloats),
      replace<gather_nd>("gather_nd", kBoth),
      replace<gather_nd_grad>("gather_nd_grad", kBoth, kFloats),
      replace<index_select>("index_select", kBoth),
      replace<index_select_grad>("index_select_grad", kBoth, kFloats),
      replace<index_put>("index_put", kBoth),
      replace<index_put_grad>("index_put_grad", kBoth, kFloats),
  };
}

}  // namespace safeops::glue::kernel_table
