// The item by which both devices sort the entries of an index.
#pragma once

#include "safeops/base/portable.h"

namespace safeops {

// An entry's offset and its number in the index. Sorted, the entries of one place stand together
// and in their order.
struct alignas(16) SortedEntry {
  int64_t offset, number;

  SAFEOPS_HD bool operator<(const SortedEntry& other) const {
    return offset != other.offset ? offset < other.offset : number < other.number;
  }
};

}  // namespace safeops
