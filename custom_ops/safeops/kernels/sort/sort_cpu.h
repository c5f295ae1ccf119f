// argsort on the CPU, for float32 and float64.
#pragma once

#include "safeops/device/device.h"

namespace safeops::cpu {

struct SortOrder {
  bool descending;
  // Otherwise equal elements end up where libstdc++'s std::sort puts them, as they do in Paddle.
  bool stable;
};

// Sorts each row of the dense [rows, length] `x` into `values`, and gives the int64 `positions`
// that they came from. NaN counts as the highest number. `length` is below 2^32.
void sort_rows(Device& device, const View& x, SortOrder order, const View& values,
               const View& positions);

}  // namespace safeops::cpu
