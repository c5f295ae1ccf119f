#include "safeops/ops/detection/inputs.h"

namespace safeops {

Matrix Matrix::of(Device& device, const View& view) {
  const View aligned = device.aligned(view);
  return {aligned.data, aligned.dtype, aligned.byte_stride(0),
          aligned.rank() > 1 ? aligned.byte_stride(1) : 0};
}

DType arithmetic_dtype(DType dtype, const char* argument) {
  if (!is_float(dtype)) {
    fail(ErrorKind::kType, argument, " must be float16, bfloat16, float32 or float64, got ", dtype);
  }
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

void require_same_arithmetic(DType dtype, const char* argument, DType first,
                             const char* first_argument) {
  const DType expected = arithmetic_dtype(first, first_argument);
  if (arithmetic_dtype(dtype, argument) == expected) return;
  fail(ErrorKind::kType, argument, " must be float64 if and only if ", first_argument, " is, got ",
       dtype, " beside ", first);
}

void require_integers(DType dtype, const char* argument) {
  if (is_integer(dtype)) return;
  fail(ErrorKind::kType, argument, " must have an integer dtype, got ", dtype);
}

int64_t count_boxes(const View& boxes, const char* argument) {
  if (boxes.shape == Dims{0}) return 0;  // what an empty Python list becomes
  require(boxes.rank() == 2 && boxes.shape[1] == 4, argument, " must have shape [n, 4], got ",
          boxes.shape);
  require(boxes.shape[0] <= INT32_MAX, argument, " must have under 2^31 rows, got ", boxes.shape);
  return boxes.shape[0];
}

View one_per_box(const View& values, const char* argument, int64_t boxes) {
  require(values.shape == Dims{boxes} || values.shape == Dims{boxes, 1}, argument,
          " must have one entry for each of ", boxes, " boxes, got shape ", values.shape);
  return values.at({{boxes}, {values.strides[0]}});
}

void require_levels(size_t levels, const char* argument, size_t first, const char* first_argument) {
  require(first > 0, first_argument, " must have at least one level, got none");
  require(levels == first, argument, " must have ", first, " levels like ", first_argument,
          ", got ", levels);
}

}  // namespace safeops
