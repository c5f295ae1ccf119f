#include "core/nonzero.h"

namespace safeops {

Dims nonzero_static_shape(int rank, int64_t size) {
  require(size >= 0, "size must not be negative, got ", size);
  return {size, rank};
}

void nonzero(Device& device, const View& x) {
  if (x.empty()) {
    device.result(DType::kInt64, {0, x.rank()});
  } else {
    device.nonzero(x);
  }
}

void nonzero_static(Device& device, const View& x, int64_t size, int64_t fill) {
  const View rows = device.result(DType::kInt64, nonzero_static_shape(x.rank(), size));
  if (!rows.empty()) device.nonzero_static(x, fill, rows);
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
