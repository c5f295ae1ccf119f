// Advanced indexing, in NumPy's sense: an index with integer arrays, masks, True or False. getitem,
// setitem and their gradients use this class to turn a Selection (index.h) into a gather or
// scatter. device/gather_scatter_plan.h defines the terms: entries, blocks and values.
#pragma once

#include "safeops/device/device.h"
#include "safeops/ops/indexing/index.h"

namespace safeops {

// A selection that is not a view, made ready for one gather from x or one scatter to it.
class AdvancedIndex {
 public:
  // A reduction other than kAssign allows the direction kReduce.
  AdvancedIndex(Device& device, const View& x, const Selection& selection,
                const ScatterReduction& reduction = {});

  // Says that x is the op's own result, so that a scatter may fail halfway.
  void allow_partial_writes() { is_disposable_ = true; }

  // The shape of x[index]. For a mask, this waits for the device.
  Dims shape();

  // Gathers into `values`, or scatters from them. They have that shape, and may repeat elements but
  // must not overlap x.
  void move(Direction direction, View values);

  // Scatters one element to every selected place. Unlike `move` this needs no shape, which spares a
  // mask over all of x the wait for its count.
  void fill(const View& element);

  // Zeros those parts of a dense view of that shape which a scatter would overwrite.
  void clear_overwritten(const View& values);

 private:
  std::unique_ptr<IndexOffsets> mask_offsets(const Selection::Term& term);
  void add_mask_coordinates(const Selection::Term& term);
  void add_positions(const View& positions, int axis);
  void add_own_coordinates(const Dims& shape, int axis);
  void drop_repeats(View* values);
  IndexOffsets& offsets();
  View block_of(const View& values) const;
  void run(Direction direction, const View& block, int64_t values_step);

  Device& device_;
  const View x_;
  const Selection& selection_;
  const ScatterReduction reduction_;
  bool is_disposable_ = false;
  Dims index_shape_;  // the arrays' broadcast shape; [kUnknown] until a lone mask is counted
  std::vector<IndexArray> arrays_;
  std::unique_ptr<IndexOffsets> offsets_;  // made on first use, except for a lone mask
};

}  // namespace safeops
