// Argument checks and tensor access that the detection ops (nms, the proposal ops and the FPN ops)
// share. Their kernels read boxes through Matrix, on both devices.
#pragma once

#include "safeops/base/box.h"
#include "safeops/device/device.h"

// Marks a function that is rarely called. It is out of line on the host, to save compile time, and
// inline on a GPU, where a call would cost registers.
#ifdef __CUDACC__
#define SAFEOPS_RARE SAFEOPS_HD
#else
#define SAFEOPS_RARE __attribute__((noinline))
#endif

namespace safeops {

// An aligned, strided matrix of real numbers. Few entries are ever read, so its dtype is looked at
// per read, which costs less than converting the tensor or compiling for each mix of dtypes.
struct Matrix {
  const char* data;  // null for an input that was not given
  DType dtype;
  int64_t row_step, column_step;  // in bytes

  // A vector becomes one column.
  static Matrix of(Device& device, const View& view);

  SAFEOPS_HD const char* address(int64_t row, int64_t column) const {
    return data + row * row_step + column * column_step;
  }

  template <class T>
  SAFEOPS_HD T at(int64_t row, int64_t column) const {
    return holds<T>() ? load<T>(address(row, column)) : converted<T>(dtype, address(row, column));
  }

  template <class T>
  SAFEOPS_HD Box<T> box_at(int64_t row) const {
    if (holds<T>()) {
      return {load<T>(address(row, 0)), load<T>(address(row, 1)), load<T>(address(row, 2)),
              load<T>(address(row, 3))};
    }
    return {at<T>(row, 0), at<T>(row, 1), at<T>(row, 2), at<T>(row, 3)};
  }

 private:
  template <class T>
  SAFEOPS_HD bool holds() const {
    if (std::is_integral_v<T>) return dtype == DType::kInt64;
    return dtype == (sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64);
  }

  template <class T>
  SAFEOPS_RARE static T converted(DType dtype, const char* address) {
    return with_real_type(dtype, [address](auto element) {
      return convert<T>(load<typename decltype(element)::Type>(address));
    });
  }
};

// The dtype in which a float tensor is computed: float64 or float32. Throws for any other.
DType arithmetic_dtype(DType dtype, const char* argument);

// Throws unless both are computed in the same dtype.
void require_same_arithmetic(DType dtype, const char* argument, DType first,
                             const char* first_argument);

void require_integers(DType dtype, const char* argument);

// The rows of an [n, 4] tensor. Throws for another shape, or for 2^31 rows or more.
int64_t count_boxes(const View& boxes, const char* argument);

// The entries of an [n] or [n, 1] tensor, as a vector. Throws unless n is `boxes`.
View one_per_box(const View& values, const char* argument, int64_t boxes);

// Calls check(level) for each level, and names the level in what that throws.
template <class Check>
void check_levels(size_t levels, const Check& check) {
  for (size_t level = 0; level < levels; ++level) {
    try {
      check(level);
    } catch (const Error& error) {
      fail(error.kind(), error.what(), " (at index ", level, " of the list)");
    }
  }
}

// Throws unless a list has as many entries as the op's first, which must have some.
void require_levels(size_t levels, const char* argument, size_t first, const char* first_argument);

}  // namespace safeops
