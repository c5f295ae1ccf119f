// A binary search for host and device code. The detection ops use it to find a row's image, a
// label's category and a score's place in a sorted list.
#pragma once

#include "safeops/base/portable.h"

namespace safeops {

// Returns how many of 0, 1, ..., count - 1 pass a test that holds up to some point and fails from
// there on, like std::partition_point. The loop's only branch does not depend on the data.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Test>
SAFEOPS_HD int64_t count_leading(int64_t count, const Test& holds) {
  if (count == 0) return 0;
  int64_t first = 0;
  for (; count > 1; count -= count / 2) first += holds(first + count / 2) ? count / 2 : 0;
  return first + holds(first);
}

}  // namespace safeops
