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

  // The shape of x[index]. For a mask, this may wait for the device.
  Dims shape();

  // In a derivative, these spare `shape` the wait for a lone mask's count, and change nothing
  // otherwise. The shape may then have more entries than the mask. A gather gives zeros for those,
  // and a scatter drops them.
  void expect_entries(int64_t most);
  // The count is that of a gradient in the shape of x[index].
  void expect_gradient(const Dims& gradient) { expect_entries(entries_in(gradient)); }
  // It is that of a value that was written to x[index]. One that was broadcast along the entries
  // says nothing, and every place of the mask then gets an entry.
  void expect_value(const Dims& value);

  // The shape to which a value must be broadcast for a scatter. If all entries of a lone mask take
  // the same block, this has one entry, and needs no count.
  Dims shape_to_write(const Dims& value);

  // Gathers into `values`, or scatters from them. They have one of those shapes, and may repeat
  // elements but must not overlap x.
  void move(Direction direction, View values);

  // Scatters one element to every selected place. Unlike `move` this needs no shape, which spares a
  // lone mask the wait for its count.
  void fill(const View& element);

  // Zeros those parts of a dense view of that shape which a scatter would overwrite.
  void clear_overwritten(const View& values);

 private:
  bool is_uncounted() const { return index_shape_.contains(kUnknown); }
  int64_t entries_in(const Dims& values) const;
  std::unique_ptr<IndexOffsets> mask_offsets(const Selection::Term& term);
  void add_mask_coordinates(const Selection::Term& term);
  void add_positions(const View& positions, int axis, bool is_in_range = false);
  void add_element_coordinates(const Dims& shape, int axis);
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
