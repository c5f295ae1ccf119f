#include "safeops/device/device.h"

#include "safeops/tensor/broadcast.h"

namespace safeops {

void Device::cast(const View& from, const View& to) {
  if (from.dtype == to.dtype || to.empty()) return copy(from, to);
  convert(aligned(from), to);
}

void Device::refuse_capture(const char* fixed_shape_form) const {
  if (!is_capturing()) return;
  fail(ErrorKind::kDevice, "cannot be captured in a CUDA graph, because a size depends on the ",
       "data. For a result of a fixed shape, use ", fixed_shape_form);
}

View Device::dense_as(const View& view, DType dtype) {
  if (view.dtype == dtype) return dense(view);
  const View converted = scratch(dtype, view.shape);
  cast(view, converted);
  return converted;
}

View Device::staged(const View& view, DType dtype) {
  const View distinct = without_repeats(view);
  const View copy = scratch(dtype, distinct.shape);
  cast(distinct, copy);
  return broadcast(copy, view.shape);
}

}  // namespace safeops
