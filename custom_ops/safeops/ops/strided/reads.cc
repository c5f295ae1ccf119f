#include "safeops/ops/strided/reads.h"

#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/repeats.h"

namespace safeops {

void contiguous(Device& device, const View& x) { device.copy(x, device.result(x.dtype, x.shape)); }

void read_slices(Device& device, const View& x, const Slices& slices) {
  contiguous(device, x.at(slice_layout(x.layout(), slices)));
}

void strided_read(Device& device, const View& x, const Layout& layout) {
  Layout checked = checked_layout(layout, x.count());
  if (checked.shape.contains(0)) return contiguous(device, x.at(checked));

  // If x flattens to one run, with any stride, the layout is a view of x and needs no copy of it.
  const Walk<1> flat = walk_over(x);
  if (flat.rank > 1) return contiguous(device, device.scratch_copy(x).at(checked));
  const int64_t stride = flat.axes[0].step[0] / x.width();
  checked.offset *= stride;
  for (int axis = 0; axis < checked.rank(); ++axis) checked.strides[axis] *= stride;
  contiguous(device, x.at(checked));
}

void broadcast_read(Device& device, const View& x, const Dims& shape) {
  contiguous(device, broadcast(x, shape));
}

void reduce_into(Device& device, const View& x, const Reduction& reduction, const View& result) {
  if (x.empty()) {
    device.zeroed(result);
    return;
  }
  // Each distinct element is read once, however often broadcasting repeats it.
  const View distinct = without_repeats(x);
  require_few_repeats(distinct);
  const auto reduce = [&](const View& to, int64_t repeats) {
    device.reduce(
        {reduction.op, device.aligned(distinct), reduction.spread(to, distinct.shape), repeats});
  };
  if (distinct.shape == x.shape) return reduce(result, 1);

  const Dims shape = reduction.result_shape(distinct.shape);
  const int64_t repeats = x.count() / result.count() / (distinct.count() / element_count(shape));
  if (shape == result.shape) return reduce(result, repeats);
  const View results = device.scratch(result.dtype, shape);
  reduce(results, repeats);
  device.copy(broadcast(results, result.shape), result);
}

void reduce_read(Device& device, const View& x, const Reduction& reduction) {
  const DType dtype = reduction.result_dtype(x.dtype);
  reduce_into(device, x, reduction, device.result(dtype, reduction.result_shape(x.shape)));
}

}  // namespace safeops
