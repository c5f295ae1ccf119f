// The kernels behind Paddle's other gathers and scatters, and behind flip, roll, diagonal and
// split. replace_indexing.cc has those that a subscript also uses.
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/ops/gather_scatter/gather_scatter.h"
#include "safeops/ops/gather_scatter/masked_fill.h"
#include "safeops/ops/strided/reads.h"
#include "safeops/ops/strided/rearrange.h"

namespace safeops::glue::kernel_table {
namespace {

using Fit = Addressing::Fit;

// Stock's ops take a 0-D x in ways of their own, and no fault is known there.
View with_axes(KernelCall& call, Input x, const char* name) {
  const View view = call.input(x, name);
  if (view.rank() == 0) throw LeaveToStock{};
  return view;
}

Addressing elements(KernelCall& call, Input index, int axis) {
  return Addressing::elements(with_axes(call, index, "index"), axis, Fit::kPrefix);
}

// As in stock, an empty x takes any position. See `read` in replace_indexing.cc.
void take_along_axis(KernelCall& call, Input x, Input index, int axis, Output out) {
  const View source = with_axes(call, x, "x");
  const Addressing addressing = elements(call, index, axis);
  Device& device = call.into(out);
  if (source.empty()) return void(device.zeroed(device.result(source.dtype, shape_of(index))));
  gather(device, source, addressing);
}

void take_along_axis_grad(KernelCall& call, Input, Input index, Input out_grad, int axis,
                          Output x_grad) {
  const Addressing addressing = elements(call, index, axis);
  const View grad = call.gradient(out_grad, shape_of(index));
  const Dims shape = shape_of(*x_grad);
  if (shape.contains(0)) return void(call.into(x_grad).result(grad.dtype, shape));
  gather_grad(call.into(x_grad), grad, shape, addressing);
}

void index_sample(KernelCall& call, Input x, Input index, Output out) {
  take_along_axis(call, x, index, 1, out);
}

void index_sample_grad(KernelCall& call, Input x, Input index, Input out_grad, Output x_grad) {
  take_along_axis_grad(call, x, index, out_grad, 1, x_grad);
}

// For speed. Stock's adds rows as fast as memory allows, but takes long to fault in a large table.
void embedding_grad(KernelCall& call, Input x, Input weight, Input out_grad, int64_t padding,
                    Output weight_grad) {
  const Dims shape = shape_of(weight);
  const int64_t bytes = borrowed(weight).numel() * phi::SizeOf(borrowed(out_grad).dtype());
  if (bytes < kFreshResultBytes) return call.pass();
  const View ids = call.input(x, "x"), grad = call.input(out_grad, "the gradient");
  if (shape.size() != 2 || ids.empty() || !ids.is_aligned() ||
      (ids.dtype != DType::kInt32 && ids.dtype != DType::kInt64) ||
      grad.count() != ids.count() * shape[1] || padding < -1 || padding >= shape[0]) {
    return call.pass();
  }
  try {
    call.device().check_ids(ids, {"x", 0, shape[0], 0}, ids);
  } catch (const Error&) {
    throw LeaveToStock{};  // so that the error is the same with and without us
  }
  Device& device = call.into(weight_grad);
  gather_grad(device, grad.at(Layout::dense({ids.count(), shape[1]})), shape,
              Addressing::slices(ids.at(Layout::dense({ids.count()})), 0));
  const View& table = call.results()[0];
  if (padding >= 0) device.zero(table.data + padding * table.byte_stride(0), table.byte_stride(0));
}

// As in stock, nothing else need fit if x or the index is empty.
bool writes_nothing(const Scatter& scatter, const View& x) {
  const View& index = scatter.addressing.array;
  const bool has_rows = scatter.addressing.form == Addressing::Form::kCoordinates && index.rank();
  return x.empty() || (has_rows ? index.axes(0, index.rank() - 1) : index).empty();
}

void write(KernelCall& call, const Scatter& scatter, Input x, Input value, Output out) {
  const View source = with_axes(call, x, "x"), values = call.input(value, "value");
  const View result = call.copy_into(out, source);
  if (!writes_nothing(scatter, source)) scatter.run(call.device(), result, values);
}

// `x` is null for a linear write.
void write_grad(KernelCall& call, const Scatter& scatter, OptionalInput x, Input value,
                Input out_grad, Output x_grad, Output value_grad) {
  const View grad = with_axes(call, out_grad, "the gradient");
  const bool is_idle = writes_nothing(scatter, grad);
  // Not the inferred shape of its gradient, which for put_along_axis is that of the index.
  Scatter::Inputs inputs{grad, View::dense(nullptr, grad.dtype, shape_of(value))};
  if (scatter.is_nonlinear()) inputs = {call.input(*x, "x"), call.input(value, "value")};
  // The value's comes first, since that of x may take the place of `grad`.
  if (value_grad && is_idle) {
    call.device().zeroed(call.into(value_grad).result(grad.dtype, inputs.value.shape));
  } else if (value_grad) {
    scatter.value_grad(call.into(value_grad), grad, inputs);
  }
  if (!x_grad) return;
  const View result = call.copy_into(x_grad, grad);
  if (!is_idle) scatter.scale_by_x(call.device(), result, inputs);
}

Scatter of_rows(KernelCall& call, Input index, bool overwrite) {
  return {Addressing::slices(call.input(index, "index"), 0),
          {overwrite ? ScatterOp::kAssign : ScatterOp::kAdd, false},
          true};
}

void scatter(KernelCall& call, Input x, Input index, Input updates, bool overwrite, Output out) {
  write(call, of_rows(call, index, overwrite), x, updates, out);
}

void scatter_grad(KernelCall& call, Input index, Input updates, Input out_grad, bool overwrite,
                  Output x_grad, Output updates_grad) {
  write_grad(call, of_rows(call, index, overwrite), nullptr, updates, out_grad, x_grad,
             updates_grad);
}

Scatter of_coordinates(KernelCall& call, Input index) {
  return {Addressing::coordinates(with_axes(call, index, "index")), {ScatterOp::kAdd}};
}

void scatter_nd_add(KernelCall& call, Input x, Input index, Input updates, Output out) {
  write(call, of_coordinates(call, index), x, updates, out);
}

void scatter_nd_add_grad(KernelCall& call, Input index, Input updates, Input out_grad,
                         Output x_grad, Output updates_grad) {
  write_grad(call, of_coordinates(call, index), nullptr, updates, out_grad, x_grad, updates_grad);
}

Scatter of_slices(KernelCall& call, Input index, int axis) {
  return {Addressing::slices(with_axes(call, index, "index"), axis), {ScatterOp::kAdd}};
}

void index_add(KernelCall& call, Input x, Input index, Input value, int axis, Output out) {
  write(call, of_slices(call, index, axis), x, value, out);
}

void index_add_grad(KernelCall& call, Input index, Input value, Input out_grad, int axis,
                    Output x_grad, Output value_grad) {
  write_grad(call, of_slices(call, index, axis), nullptr, value, out_grad, x_grad, value_grad);
}

Scatter of_elements(KernelCall& call, Input index, int axis, const std::string& reduce,
                    bool include_self) {
  return {elements(call, index, axis), {parse_scatter_op(reduce), include_self}, true};
}

void put_along_axis(KernelCall& call, Input x, Input index, Input value, int axis,
                    const std::string& reduce, bool include_self, Output out) {
  write(call, of_elements(call, index, axis, reduce, include_self), x, value, out);
}

void put_along_axis_grad(KernelCall& call, Input x, Input index, Input value, Input, Input out_grad,
                         int axis, const std::string& reduce, bool include_self, Output x_grad,
                         Output value_grad) {
  write_grad(call, of_elements(call, index, axis, reduce, include_self), &x, value, out_grad,
             x_grad, value_grad);
}

void masked_fill_kernel(KernelCall& call, Input x, Input mask, Input value, Output out) {
  const View source = call.input(x, "x"), flags = call.input(mask, "mask");
  View values = call.input(value, "value");
  if (values.count() == 1) values = values.axes(0, 0);
  const Dims shape = masked_fill_shape(source.shape, flags.shape, values.shape);
  Device& device = call.into(out);
  masked_fill(device, source, flags, values, device.result(source.dtype, shape));
}

void masked_fill_grad_kernel(KernelCall& call, Input, Input mask, Input, Input out_grad,
                             Output x_grad, Output value_grad) {
  const View flags = call.input(mask, "mask"), grad = call.input(out_grad, "the gradient");
  for (const Output output : {value_grad, x_grad}) {
    if (!output) continue;
    const View input = View::dense(nullptr, grad.dtype, shape_of(*output));
    masked_fill_grad(call.into(output), grad, flags, input, output == value_grad);
  }
}

template <class Integers>
Dims dims_from(const Integers& integers) {
  if (integers.size() > kMaxRank) throw LeaveToStock{};
  return {integers.begin(), integers.end()};
}

void flip(KernelCall& call, Input x, const Int32s& axes, Output out) {
  const View source = call.input(x, "x");
  contiguous(call.into(out), source.at(flipped(source.layout(), dims_from(axes))));
}

void roll_kernel(KernelCall& call, Input x, const phi::IntArray& shifts, const Int64s& axes,
                 Output out) {
  const View source = call.input(x, "x");
  roll(call.into(out), source, dims_from(shifts.GetData()), dims_from(axes), false);
}

void roll_grad(KernelCall& call, Input, Input out_grad, const phi::IntArray& shifts,
               const Int64s& axes, Output x_grad) {
  const View grad = call.gradient(out_grad, shape_of(*x_grad));
  roll(call.into(x_grad), grad, dims_from(shifts.GetData()), dims_from(axes), true);
}

void diagonal(KernelCall& call, Input x, int offset, int axis1, int axis2, Output out) {
  const View source = call.input(x, "x");
  contiguous(call.into(out), source.at(diagonal_of(source.layout(), offset, axis1, axis2)));
}

void diagonal_grad(KernelCall& call, Input, Input out_grad, int offset, int axis1, int axis2,
                   Output x_grad) {
  const Dims shape = shape_of(*x_grad);
  const Layout layout = diagonal_of(Layout::dense(shape), offset, axis1, axis2);
  const View grad = call.gradient(out_grad, layout.shape);
  Device& device = call.into(x_grad);
  device.copy(grad, device.zeroed(device.result(grad.dtype, shape)).at(layout));
}

// One of `sizes` may be -1, for what the others leave.
void split_into(KernelCall& call, const View& x, int axis, Int64s sizes, const Outputs& outs) {
  int64_t rest = x.shape[axis];
  for (const int64_t size : sizes) rest -= min_of(max_of<int64_t>(size, 0), rest + 1);
  const auto open = std::find(sizes.begin(), sizes.end(), -1);
  if (open != sizes.end() && rest >= 0) *open = std::exchange(rest, 0);
  const auto is_negative = [](int64_t size) { return size < 0; };
  require(rest == 0 && sizes.size() == outs.size() &&
              std::none_of(sizes.begin(), sizes.end(), is_negative),
          "the sections must add up to the ", x.shape[axis], " elements of axis ", axis);
  View section = x;
  for (size_t i = 0; i < outs.size(); ++i) {
    section.shape[axis] = sizes[i];
    if (outs[i]) contiguous(call.into(outs[i]), section);
    if (!x.empty()) section.data += sizes[i] * x.byte_stride(axis);
  }
}

int axis_of(const View& x, const phi::Scalar& axis) {
  return static_cast<int>(normalize_axes({axis.to<int>()}, x.rank(), "axis")[0]);
}

void split(KernelCall& call, Input x, const phi::IntArray& sections, const phi::Scalar& axis,
           Outputs outs) {
  const View source = with_axes(call, x, "x");
  split_into(call, source, axis_of(source, axis), sections.GetData(), outs);
}

void split_with_num(KernelCall& call, Input x, int count, const phi::Scalar& axis, Outputs outs) {
  const View source = with_axes(call, x, "x");
  const int along = axis_of(source, axis);
  require(count > 0, "the number of sections must be positive, got ", count);
  split_into(call, source, along, Int64s(count, source.shape[along] / count), outs);
}

}  // namespace

std::vector<Replacement*> gather_scatter_replacements() {
  constexpr DTypes kFloats = DTypes::kWithGradients;
  return {
      replace<take_along_axis>("take_along_axis", kGatherScatter),
      replace<take_along_axis_grad>("take_along_axis_grad", kGatherScatter, kFloats),
      replace<index_sample>("index_sample", kGatherScatter),
      replace<index_sample_grad>("index_sample_grad", kGatherScatter, kFloats),
      replace<scatter>("scatter", kGatherScatter),
      replace<scatter_grad>("scatter_grad", kGatherScatter, kFloats),
      replace<scatter_nd_add>("scatter_nd_add", kGatherScatter),
      replace<scatter_nd_add_grad>("scatter_nd_add_grad", kGatherScatter, kFloats),
      replace<index_add>("index_add", kGatherScatter),
      replace<index_add_grad>("index_add_grad", kGatherScatter, kFloats),
      replace<put_along_axis>("put_along_axis", kGatherScatter),
      replace<put_along_axis_grad>("put_along_axis_grad", kGatherScatter, kFloats),
      replace<masked_fill_kernel>("masked_fill", kGatherScatter),
      replace<masked_fill_grad_kernel>("masked_fill_grad", kGatherScatter, kFloats),
      replace<flip>("flip", kGatherScatter),
      replace<roll_kernel>("roll", kGatherScatter),
      replace<roll_grad>("roll_grad", kGatherScatter, kFloats),
      replace<diagonal>("diagonal", kGatherScatter),
      replace<diagonal_grad>("diagonal_grad", kGatherScatter, kFloats),
      replace<split>("split", kGatherScatter),
      replace<split_with_num>("split_with_num", kGatherScatter),
      speed_up<embedding_grad>("embedding_grad", DTypes::kSingleAndDouble),
  };
}

}  // namespace safeops::glue::kernel_table
