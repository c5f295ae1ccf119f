// The interface between advanced indexing (ops/indexing/advanced_index.h) and the gather and
// scatter kernels (kernels/gather_scatter/).
//
// The index arrays of x[i, :, j] broadcast to one shape. Each position in that shape is an *entry*
// of the index, and has a byte offset into x. IndexOffsets holds those offsets, and a
// GatherScatterPlan says which elements to move at each of them, and in which direction.
#pragma once

#include <vector>

#include "safeops/tensor/walk.h"

namespace safeops {

class Device;

// An axis of x that an integer array indexes.
struct IndexedAxis {
  int64_t size, step;  // the step is in bytes

  // Returns the byte offset of a position, where negative ones count from the end. A position out
  // of range sets `misses` and gives a useless offset. `misses` is a word rather than a bool so
  // that loops vectorise.
  SAFEOPS_HD uint64_t offset_of(int64_t position, uint64_t& misses) const {
    const auto place = static_cast<uint64_t>(position < 0 ? position + size : position);
    misses |= place >= static_cast<uint64_t>(size);
    return place * static_cast<uint64_t>(step);
  }
};

// One integer array of an index, with the axis of x that it indexes.
struct IndexArray {
  View positions;  // aligned int32 or int64, broadcast to the index's shape
  IndexedAxis along;
  int axis;
  bool is_in_range = false;  // whether the host knows that, so that a GPU need not wait to learn it

  // An *implicit* array has no data. It stands for axes of x that each entry indexes with its own
  // coordinates, as in take_along_axis. Its strides, in bytes, give the offsets themselves.
  bool is_implicit() const { return !positions.data; }

  // Throws the IndexError for this array's position at one entry.
  [[noreturn]] void fail_at(Device& device, int64_t entry) const;
};

// The values that the labels or ids for one of stock's kernels may have. None counts from the end.
struct IdRange {
  const char* argument;  // a string literal
  int64_t first, end;    // with 0 <= first < end, for a device
  int64_t spare;         // is allowed too, as an `ignore_index` is, and stands in for a bad value

  SAFEOPS_HD bool allows(int64_t id) const { return ((id >= first) & (id < end)) | (id == spare); }

  void require(int64_t id) const {
    safeops::require(allows(id), argument, " must lie in [", first, ", ", end, "), got ", id);
  }
};

// The direction of a gather or scatter.
enum class Direction {
  kGather,   // values = x[index]
  kScatter,  // x[index] = values; of entries with the same offset, the last wins
  kAdd,      // scatter-add; for aligned floats and integers of 32 and 64 bits
  kReduce,   // any other reduction, by kernels/segment_reduce; for aligned numbers except float8
};

// How the values that go to one place are combined.
enum class ScatterOp { kAssign, kAdd, kMean, kMultiply, kMin, kMax };

struct ScatterReduction {
  ScatterOp op = ScatterOp::kAssign;
  bool includes_self = true;  // whether what the place held takes part

  // If `factors` is set, nothing is combined. Each factor is multiplied by the result's partial
  // derivative by one value, or with `scales_places` by one place, which must then take part. The
  // factors have the layout of that operand, which is dense, and float32 or float64.
  char* factors = nullptr;
  bool scales_places = false;
};

// The operands of a plan's walks.
inline constexpr int kIndexed = 0;
inline constexpr int kValues = 1;

// A gather or scatter between the indexed tensor x and the values, which have the shape of
// x[index].
//
// Each entry stands for a block of elements, on the axes that no array indexes. In x that block is
// `indexed` plus the entry's offset, and in the values it is `values` plus `values_step` bytes per
// entry. In the values, `outer_rank` of the block's axes come before the entries. The two views
// have one shape and dtype, and are not empty.
struct GatherScatterPlan {
  Direction direction;
  View indexed, values;
  int outer_rank;
  int64_t values_step;
  bool blocks_overlap;  // whether different places of the indexed tensor may share memory
  ScatterReduction reduction = {ScatterOp::kAdd};
  // Whether the indexed tensor is the op's own result, which nobody sees after a failure.
  bool is_disposable = false;

  View inner(const View& view) const { return view.axes(outer_rank, view.rank()); }

  Walk<2> outer_walk() const {
    return walk_over(indexed.axes(0, outer_rank), values.axes(0, outer_rank));
  }
  Walk<2> inner_walk() const { return walk_over(inner(indexed), inner(values)); }
};

// The byte offsets of an index's entries, in order, held in whatever form suits a device.
class IndexOffsets {
 public:
  virtual ~IndexOffsets() = default;

  // The number of entries. For a mask, this may wait for the device.
  virtual int64_t count() = 0;

  // The same, except that in a derivative a GPU adopts the expected number rather than wait. It
  // then drops any entries past that number, and gathers zeros for any that the mask lacks.
  virtual int64_t count_expecting(int64_t /* expected */) { return count(); }

  // Throws if a position is out of range.
  virtual void check() {}

  // Runs the plan. If a position is out of range it throws as `check` does, and has then written
  // nothing to an indexed tensor that is not disposable.
  virtual void gather_or_scatter(const GatherScatterPlan& plan) = 0;

  // Returns a bool for each entry, which says whether a later entry has the same offset, or null if
  // none can. Call it after gather_or_scatter.
  virtual uint8_t* overwritten() { return nullptr; }
};

}  // namespace safeops
