// Between the indexing ops and their kernels: a list of places in a tensor, and moves through it.
#pragma once

#include <vector>

#include "safeops/tensor/walk.h"

namespace safeops {

class Device;

// One axis that is indexed by positions.
struct IndexedAxis {
  int64_t size, step;  // the step is in bytes

  // Negative positions count from the end. One out of range sets `misses`, which is a word so
  // that loops vectorise, and gives a useless offset.
  SAFEOPS_HD uint64_t offset_of(int64_t position, uint64_t& misses) const {
    const auto place = static_cast<uint64_t>(position < 0 ? position + size : position);
    misses |= place >= static_cast<uint64_t>(size);
    return place * static_cast<uint64_t>(step);
  }
};

struct IndexArray {
  View positions;  // aligned int32 or int64, broadcast to the picked shape
  IndexedAxis along;
  int axis;

  // Throws the IndexError for the position of one pick.
  [[noreturn]] void fail_at(Device& device, int64_t pick) const;
};

enum class Move {
  kGather,
  kScatter,  // of picks that repeat a place, the last wins
  kAdd,      // scatters a sum; for aligned float32 and float64
};

inline constexpr int kIndexed = 0;
inline constexpr int kListed = 1;

// Each pick stands for a block of elements: `indexed` moved on by the pick's offset, and `listed`
// moved on by `listed_step` bytes per pick. In the listed tensor, `outer_rank` of the block's axes
// come before the picks. The two views have one shape and dtype, and are not empty.
struct GatherScatterPlan {
  Move move;
  View indexed, listed;
  int outer_rank;
  int64_t listed_step;
  bool blocks_overlap;  // whether different places of the indexed tensor may share memory

  View inner(const View& view) const { return view.axes(outer_rank, view.rank()); }

  Walk<2> outer_walk() const {
    return walk_over(indexed.axes(0, outer_rank), listed.axes(0, outer_rank));
  }
  Walk<2> inner_walk() const { return walk_over(inner(indexed), inner(listed)); }
};

// Byte offsets into a tensor, in order, in whatever form suits a device.
class IndexOffsets {
 public:
  virtual ~IndexOffsets() = default;

  // For a mask, this waits for the device.
  virtual int64_t count() = 0;

  // Throws if a position is out of range.
  virtual void check() {}

  // Throws likewise, and then has written nothing to the indexed tensor.
  virtual void move(const GatherScatterPlan& plan) = 0;

  // A bool for each pick: whether a later one has its offset. Null if none can. Call after move.
  virtual uint8_t* overwritten() { return nullptr; }
};

}  // namespace safeops
