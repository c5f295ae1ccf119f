// The entries of an index as the CPU's reductions read them: in several passes, a batch at a time,
// with no table of their offsets.
#pragma once

#include "safeops/base/function_ref.h"
#include "safeops/device/gather_scatter_plan.h"

namespace safeops::cpu {

struct Entries {
  static constexpr int64_t kBatch = 1024;

  int64_t count;
  int64_t index_bytes;
  // Every offset lies within these bounds, and is a multiple of 2^shift.
  Extent bounds;
  int shift;
  // Writes the offsets of up to kBatch entries, and throws if a position is out of range.
  FunctionRef<void(int64_t first, int64_t size, int64_t* offsets)> locate;

  int64_t span() const { return bounds.highest - bounds.lowest; }

  // Calls body(entry, offset) for each. The body is copied, so that its stores cannot alias what it
  // has captured.
  template <bool kFromEnd = false, class Body>
  void for_each(const Body body) const {
    int64_t offsets[kBatch];
    for (int64_t done = 0; done < count; done += kBatch) {
      const int64_t size = min_of(kBatch, count - done);
      const int64_t first = kFromEnd ? count - done - size : done;
      locate(first, size, offsets);
      for (int64_t k = 0; k < size; ++k) {
        const int64_t i = kFromEnd ? size - 1 - k : k;
        body(first + i, offsets[i]);
      }
    }
  }
};

// Runs a plan whose direction is kReduce. It reads all entries before it writes to the indexed
// tensor, so they need no earlier check.
void reduce_segments(Device& device, const GatherScatterPlan& plan, const Entries& entries);

}  // namespace safeops::cpu
