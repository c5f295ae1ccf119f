// The device-neutral part of nonzero. A hit is a non-zero element.
#include "safeops/ops/nonzero/nonzero.h"

#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/repeats.h"

namespace safeops {
namespace {

// Cuts broadcast axes down to the part that holds the first `count` hits, since any hit recurs at
// every index of such an axis.
View up_to_hits(View x, int64_t count) {
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (x.strides[axis] != 0) continue;
    x.shape[axis] = min_of(x.shape[axis], count);
    count = ceil_div(count, x.shape[axis]);
  }
  return x;
}

// Whether x has any non-zero element. Waits for the device.
bool has_hit(Device& device, const View& x) {
  const View row = device.scratch(DType::kInt64, {1, x.rank()});
  device.nonzero_static(without_repeats(x), -1, row);
  int64_t first;
  device.read(row.data, &first, sizeof first);
  return first >= 0;
}

}  // namespace

Dims nonzero_static_shape(int rank, int64_t size) {
  require(size >= 0, "size must not be negative, got ", size);
  return {size, rank};
}

void nonzero(Device& device, const View& x) {
  if (!x.empty()) device.refuse_capture("nonzero_static");
  if (x.empty() || (!has_few_repeats(x) && !has_hit(device, x))) {
    device.result(DType::kInt64, {0, x.rank()});
  } else {
    device.nonzero(x);
  }
}

void nonzero_static(Device& device, const View& x, int64_t size, int64_t fill) {
  const View rows = device.result(DType::kInt64, nonzero_static_shape(x.rank(), size));
  if (!rows.empty()) device.nonzero_static(x.empty() ? x : up_to_hits(x, size), fill, rows);
}

void split_columns(Device& device, const View& matrix) {
  require(matrix.rank() == 2, "expected a matrix, got shape ", matrix.shape);
  const Dims shape{matrix.shape[0]};
  for (int64_t column = 0; column < matrix.shape[1]; ++column) {
    device.copy(matrix.at({shape, {matrix.strides[0]}, column * matrix.strides[1]}),
                device.result(matrix.dtype, shape));
  }
}

}  // namespace safeops
