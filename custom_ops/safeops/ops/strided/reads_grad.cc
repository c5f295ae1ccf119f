#include "safeops/ops/strided/reads_grad.h"

#include "safeops/tensor/broadcast.h"

namespace safeops {

void require_gradient(const View& grad, const Dims& shape) {
  require(grad.shape == shape, "the gradient must have shape ", shape, ", got ", grad.shape);
}

void require_float(const View& grad) {
  if (!is_float(part_of(grad.dtype))) {
    fail(ErrorKind::kType, "the gradient must have a float or complex dtype, got ", grad.dtype);
  }
}

void scatter_add(Device& device, const View& values, const Layout& layout, const View& sums) {
  if (!layout.may_overlap_itself()) return device.copy(values, device.zeroed(sums).at(layout));

  require_float(values);
  const View aligned = device.aligned(values);
  const bool is_half = width_of(part_of(values.dtype)) == 2;
  const View totals = device.scratch(is_half ? DType::kFloat32 : DType::kFloat64, sums.shape);
  for (int index = 0; index <= is_complex(values.dtype); ++index) {
    device.accumulate(part(aligned, index), device.zeroed(totals).at(layout));
    device.convert(totals, part(sums, index));
  }
}

void sum_repeats(Device& device, const View& values, const View& sums) {
  require_float(values);
  require_broadcastable(sums.shape, values.shape, "x");
  const Reduction sum{repeated_axes(sums.shape, values.shape)};
  reduce_into(device, values, sum, sums.at(Layout::dense(sum.result_shape(values.shape))));
}

namespace {

// Writes `values` divided by the number of ties where x reaches its extreme, and 0 elsewhere.
void share_among_extremes(Device& device, const View& input, const Reduction& reduction,
                          const View& values, const View& shares) {
  if (input.empty()) return;
  if (values.dtype != input.dtype) {
    fail(ErrorKind::kType, "the gradient must have dtype ", input.dtype, ", got ", values.dtype);
  }
  require_float(values);
  const View x = device.aligned(input);
  const Dims shape = reduction.result_shape(x.shape);
  const View extremes = device.scratch(reduction.result_dtype(x.dtype), shape);
  const View marks = device.scratch(DType::kUInt8, x.shape);
  const View ties = device.scratch(DType::kInt64, shape);
  reduce_into(device, x, reduction, extremes);
  device.mark_extremes(x, reduction.spread(extremes, x.shape), marks);
  reduce_into(device, marks, {reduction.axes, ReduceOp::kSum, reduction.keepdim}, ties);
  device.share_among_marks(marks, values, reduction.spread(ties, x.shape), shares);
}

}  // namespace

void slice_grad(Device& device, const View& grad, const Dims& x_shape, const Slices& slices) {
  const Layout layout = slice_layout(Layout::dense(x_shape), slices);
  require_gradient(grad, layout.shape);
  device.copy(grad, device.zeroed(device.result(grad.dtype, x_shape)).at(layout));
}

void strided_read_grad(Device& device, const View& grad, const Dims& x_shape,
                       const Layout& layout) {
  const Layout checked = checked_layout(layout, element_count(x_shape));
  require_gradient(grad, checked.shape);
  scatter_add(device, grad, checked, device.result(grad.dtype, x_shape));
}

void broadcast_read_grad(Device& device, const View& grad, const Dims& x_shape) {
  sum_repeats(device, grad, device.result(grad.dtype, x_shape));
}

void reduce_read_grad(Device& device, const View& grad, const View& x, const Reduction& reduction) {
  require_gradient(grad, reduction.result_shape(x.shape));
  const View spread = reduction.spread(device.aligned(grad), x.shape);
  if (reduction.op == ReduceOp::kSum) return contiguous(device, spread);
  share_among_extremes(device, x, reduction, spread, device.result(x.dtype, x.shape));
}

void reduce_read_tangent(Device& device, const View& change, const View& x,
                         const Reduction& reduction) {
  require_gradient(change, x.shape);
  if (reduction.op == ReduceOp::kSum) return reduce_read(device, change, reduction);
  const View shares = device.scratch(x.dtype, x.shape);
  share_among_extremes(device, x, reduction, device.aligned(change), shares);
  reduce_read(device, shares, {reduction.axes, ReduceOp::kSum, reduction.keepdim});
}

}  // namespace safeops
