// argsort and topk on the CPU, for float32 and float64.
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

struct TopOrder {
  bool largest;
  bool is_sorted;
};

// The same for the first k of each row, where `values` is [rows, k] and not empty. Ties, and a
// result that need not be sorted, come out as in Paddle: as from libstdc++'s std::partial_sort if a
// row has over 64 times k elements, and otherwise as from its std::nth_element.
void top_of_rows(Device& device, const View& x, TopOrder order, const View& values,
                 const View& positions);

}  // namespace safeops::cpu
