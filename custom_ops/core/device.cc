#include "core/device.h"

#include "core/window.h"

namespace safeops {

void Device::cast(const View& from, const View& to) {
  if (from.dtype == to.dtype || to.empty()) return copy(from, to);
  convert(aligned(from), to);
}

View Device::staged(const View& view, DType dtype) {
  const View distinct = without_repeats(view);
  const View copy = scratch(dtype, distinct.shape);
  cast(distinct, copy);
  return broadcast(copy, view.shape);
}

}  // namespace safeops
