// The copies that Paddle makes inside its other ops: of a view into a dense tensor and back, of a
// transpose, and into and out of a stack or a concatenation. Stock's are right, but take a division
// for each element, or a call for each row.
#include "safeops/cpu/parallel.h"
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/kernels/copy/join_cpu.h"

namespace safeops::glue::kernel_table {
namespace {

void contiguous(KernelCall& call, Input x, Output out) {
  if (out == &x) throw LeaveToStock{};
  const View source = call.input(x, "x");
  Device& device = call.into(out);
  device.copy(source, device.result(source.dtype, source.shape));
  set_data_format(borrowed(*out), borrowed(x).layout());
}

// Stock gives `out` the layout of the arguments. Its callers pass the one that it has.
void strided_copy(KernelCall& call, Input x, const Int64s& shape, const Int64s& strides,
                  int64_t offset, Output out) {
  const auto is_same = [](const Dims& dims, const Int64s& list) {
    return std::equal(dims.begin(), dims.end(), list.begin(), list.end());
  };
  // From Paddle 3.3 on, it also uploads a transposed tensor.
  if (!borrowed(*out).is_cpu() || !borrowed(x).is_cpu()) throw LeaveToStock{};
  const View source = call.input(x, "x"), target = call.input(*out, "out");
  if (source.dtype != target.dtype || source.shape != target.shape || source.empty() ||
      !is_same(target.shape, shape) || !is_same(target.strides, strides) ||
      placement_of(borrowed(*out)).offset != offset ||
      borrowed(*out).layout() != borrowed(x).layout() || target.layout().may_overlap_itself() ||
      may_share_memory(source, target)) {
    throw LeaveToStock{};
  }
  call.device().copy(source, target);
}

void transpose(KernelCall& call, Input x, const Int32s& order, Output out) {
  const View source = call.input(x, "x");
  if (source.empty() || int(order.size()) != source.rank()) throw LeaveToStock{};
  View permuted = source;
  int place = 0;
  for (const int64_t axis : normalize_axes({order.begin(), order.end()}, source.rank(), "perm")) {
    permuted.shape[place] = source.shape[int(axis)];
    permuted.strides[place++] = source.strides[int(axis)];
  }
  if (permuted.shape != shape_of(*out)) throw LeaveToStock{};
  Device& device = call.into(out);
  const View result = device.result(source.dtype, permuted.shape);
  device.copy(may_share_memory(source, result) ? device.scratch_copy(permuted) : permuted, result);
}

// The rows and columns of a tensor, as a matrix whose rows start at `axis`.
Dims as_matrix(const Dims& shape, int axis) {
  Dims sizes{1, 1};
  for (int i = 0; i < shape.size(); ++i) sizes[i >= axis] *= shape[i];
  return sizes;
}

void join(KernelCall& call, const Inputs& xs, int axis, Output out) {
  const Dims shape = shape_of(*out), matrix = as_matrix(shape, axis);
  const DType dtype = call.input(*xs[0], "x").dtype;
  std::vector<cpu::JoinedPart> parts;
  for (const auto* x : xs) {
    const View part = call.input(*x, "x");
    if (part.dtype != dtype || lies_in(out, *x)) throw LeaveToStock{};
    parts.push_back({part.data, part.count() / matrix[0]});
  }
  cpu::join_columns(parts, call.into(out).result(dtype, shape).at(Layout::dense(matrix)));
}

void join_grad(KernelCall& call, const View& grad, int axis, const Outputs& x_grads,
               FunctionRef<Dims(size_t)> shape_of_part) {
  const Dims matrix = as_matrix(grad.shape, axis);
  std::vector<cpu::JoinedPart> parts;
  for (size_t i = 0; i < x_grads.size(); ++i) {
    const Dims shape = shape_of_part(i);
    parts.push_back({x_grads[i] ? call.into(x_grads[i]).result(grad.dtype, shape).data : nullptr,
                     element_count(shape) / matrix[0]});
  }
  cpu::split_columns(grad.at(Layout::dense(matrix)), parts);
}

Dims without_axis(const Dims& shape, int axis) {
  Dims rest;
  for (int i = 0; i < shape.size(); ++i) {
    if (i != axis) rest.push_back(shape[i]);
  }
  return rest;
}

int stacked_axis(const Dims& stack, int axis, size_t entries) {
  const int along = axis < 0 ? axis + stack.size() : axis;
  if (along < 0 || along >= stack.size() || stack[along] != int64_t(entries) ||
      *std::min_element(stack.begin(), stack.end()) <= 0) {
    throw LeaveToStock{};
  }
  return along;
}

void stack_grad(KernelCall& call, Input out_grad, int axis, Outputs x_grads) {
  const View grad = call.input(out_grad, "the gradient");
  const int along = stacked_axis(grad.shape, axis, x_grads.size());
  join_grad(call, grad, along, x_grads, [&](size_t) { return without_axis(grad.shape, along); });
}

void stack(KernelCall& call, const Inputs& xs, int axis, Output out) {
  const int along = stacked_axis(shape_of(*out), axis, xs.size());
  const Dims entry = without_axis(shape_of(*out), along);
  for (const auto* x : xs) {
    if (shape_of(*x) != entry) throw LeaveToStock{};
  }
  join(call, xs, along, out);
}

// Stock copies each row of each part with a call of its own. For long rows that is as fast as one
// thread can move memory, unless the result's pages are fresh.
bool beats_stock(Input whole, int axis, size_t parts) {
  constexpr int64_t kFewestRows = 8, kLongRowBytes = 4096;
  const int64_t rows = as_matrix(shape_of(whole), axis)[0];
  const int64_t bytes = borrowed(whole).numel() * phi::SizeOf(borrowed(whole).dtype());
  const int64_t per_part = bytes / int64_t(parts);
  return (rows >= kFewestRows && per_part / rows < kLongRowBytes) || bytes >= kFreshResultBytes ||
         cpu::workers_for(2 * per_part) > 1;
}

// The axis along which `parts` make up `joined`, or -1 if the call is better left to stock. Only
// that joins levels of detail.
int joined_axis(const Inputs& parts, const phi::Scalar& axis, Input joined) {
  const Dims whole = shape_of(joined);
  const int64_t given = axis.to<int64_t>(), along = given < 0 ? given + whole.size() : given;
  if (along < 0 || along >= whole.size() || *std::min_element(whole.begin(), whole.end()) <= 0 ||
      parts.empty() || !beats_stock(joined, int(along), parts.size())) {
    return -1;
  }
  int64_t length = 0;
  for (const auto* part : parts) {
    Dims shape = shape_of(*part);
    if (shape.size() != whole.size() || shape[int(along)] <= 0) return -1;
    length += std::exchange(shape[int(along)], whole[int(along)]);
    if (shape != whole || !rows_per_image(borrowed(*part)).empty()) return -1;
  }
  return length == whole[int(along)] ? int(along) : -1;
}

void concat(KernelCall& call, const Inputs& xs, const phi::Scalar& axis, Output out) {
  const int along = joined_axis(xs, axis, *out);
  along < 0 ? call.pass() : join(call, xs, along, out);
}

void concat_grad(KernelCall& call, const Inputs& xs, Input out_grad, const phi::Scalar& axis,
                 Outputs x_grads) {
  const int along = joined_axis(xs, axis, out_grad);
  if (along < 0 || xs.size() != x_grads.size()) return call.pass();
  join_grad(call, call.input(out_grad, "the gradient"), along, x_grads,
            [&](size_t i) { return shape_of(*xs[i]); });
}

}  // namespace

std::vector<Replacement*> copy_replacements() {
  return {
      speed_up<contiguous, Form::kReadsViews>("contiguous", DTypes::kAll, "ContiguousKernel"),
      speed_up<strided_copy, Form::kReadsViews>("strided_copy", DTypes::kAll, "StridedCopyKernel"),
      speed_up<transpose>("transpose", DTypes::kAll, "TransposeKernel"),
      speed_up<stack>("stack", DTypes::kReal),
      speed_up<stack_grad>("stack_grad", DTypes::kReal),
      speed_up<concat>("concat", DTypes::kAll),
      speed_up<concat_grad>("concat_grad", DTypes::kReal),
  };
}

}  // namespace safeops::glue::kernel_table
