// The copies that Paddle makes inside its other ops: of a view into a dense tensor and back, and of
// a transpose. Stock's are right, but take a division for each element and axis.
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

}  // namespace

std::vector<Replacement*> copy_replacements() {
  return {
      speed_up<contiguous, Form::kReadsViews>("contiguous", "ContiguousKernel"),
      speed_up<strided_copy, Form::kReadsViews>("strided_copy", "StridedCopyKernel"),
      speed_up<transpose>("transpose", "TransposeKernel"),
  };
}

}  // namespace safeops::glue::kernel_table
