#include "safeops/ops/gather_scatter/masked_fill.h"

#include "safeops/ops/indexing/subscript.h"
#include "safeops/ops/strided/reads_grad.h"
#include "safeops/tensor/broadcast.h"

namespace safeops {

void masked_fill(Device& device, const View& x, const View& mask, const View& value,
                 const View& result) {
  require_mask(mask.dtype);
  const auto operand = [&](const View& view, DType dtype, const char* name) {
    require_broadcastable(view.shape, result.shape, name);
    const bool is_usable = result.empty() || (view.dtype == dtype && view.is_aligned() &&
                                              !may_share_memory(view, result));
    return broadcast(is_usable ? view : device.staged(view, dtype), result.shape, name);
  };
  const View flags = operand(mask, DType::kBool, "mask"),
             set = operand(value, result.dtype, "value");
  if (result.empty()) return;
  if (x.data != result.data) {
    return device.choose(flags, set, operand(x, result.dtype, "x"), result);
  }
  require(!x.layout().may_overlap_itself(), "x must not overlap itself; write to a clone");
  const View target = device.aligned(x);
  device.choose(flags, set, target, target);
  if (target.data != x.data) device.copy(target, x);
}

Dims masked_fill_shape(const Dims& x, const Dims& mask, const Dims& value) {
  return common_shape(common_shape(x, mask, "x and mask"), value, "x, mask and value");
}

void masked_fill_grad(Device& device, const View& grad, const View& mask, const View& input,
                      bool is_value) {
  const View result = device.result(input.dtype, input.shape);
  const bool is_direct = input.dtype == grad.dtype && input.shape == grad.shape;
  const View passed = is_direct ? result : device.scratch(grad.dtype, grad.shape);
  const View zero = device.zeroed(device.scratch(grad.dtype, {}));
  masked_fill(device, is_value ? zero : grad, mask, is_value ? grad : zero, passed);
  if (is_direct) return;
  const View sums = device.scratch(grad.dtype, input.shape);
  sum_repeats(device, passed, sums);
  device.cast(sums, result);
}

}  // namespace safeops
