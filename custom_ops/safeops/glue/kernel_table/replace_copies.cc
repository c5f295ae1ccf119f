// The copies that Paddle makes inside its other ops: of a view into a dense tensor and back, of a
// transpose, and into and out of a stack. Stock's are right, but take a division for each element.
#include "safeops/glue/kernel_table/replacement.h"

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

// Entry `number` of a stack along `axis`.
View entry_of(const View& stack, int axis, int64_t number) {
  View entry{stack.data + number * stack.byte_stride(axis), stack.dtype, {}, {}};
  for (int i = 0; i < stack.rank(); ++i) {
    if (i == axis) continue;
    entry.shape.push_back(stack.shape[i]);
    entry.strides.push_back(stack.strides[i]);
  }
  return entry;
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
  for (size_t i = 0; i < x_grads.size(); ++i) {
    if (!x_grads[i]) continue;
    const View entry = entry_of(grad, along, i);
    Device& device = call.into(x_grads[i]);
    device.copy(entry, device.result(grad.dtype, entry.shape));
  }
}

void stack(KernelCall& call, const Inputs& xs, int axis, Output out) {
  const Dims shape = shape_of(*out);
  const int along = stacked_axis(shape, axis, xs.size());
  std::vector<View> entries;
  for (const auto* x : xs) entries.push_back(call.input(*x, "x"));
  const View model = entry_of(View::dense(nullptr, entries[0].dtype, shape), along, 0);
  for (const View& entry : entries) {
    if (entry.dtype != model.dtype || entry.shape != model.shape) throw LeaveToStock{};
  }
  Device& device = call.into(out);
  const View result = device.result(model.dtype, shape);
  for (size_t i = 0; i < xs.size(); ++i) device.copy(entries[i], entry_of(result, along, i));
}

}  // namespace

std::vector<Replacement*> copy_replacements() {
  return {
      speed_up<contiguous, Form::kReadsViews>("contiguous", DTypes::kAll, "ContiguousKernel"),
      speed_up<strided_copy, Form::kReadsViews>("strided_copy", DTypes::kAll, "StridedCopyKernel"),
      speed_up<transpose>("transpose", DTypes::kAll, "TransposeKernel"),
      speed_up<stack>("stack", DTypes::kReal),
      speed_up<stack_grad>("stack_grad", DTypes::kReal),
  };
}

}  // namespace safeops::glue::kernel_table
