#pragma once

#include "safeops/device/device.h"
#include "safeops/ops/indexing/index.h"

namespace safeops {

// A selection that has arrays or flags, made ready for one move to or from a view.
class AdvancedIndex {
 public:
  AdvancedIndex(Device& device, const View& x, const Selection& selection);

  // Of x[index]. For a mask, this waits for the device.
  Dims shape();

  // Moves between x and a view of that shape, which may repeat elements but not overlap x.
  void move(Move move, View listed);

  // Scatters one element, which spares a mask over all of x the wait for its count.
  void fill(const View& element);

  // Zeros those parts of a dense view of that shape which a scatter would overwrite.
  void clear_overwritten(const View& listed);

 private:
  std::unique_ptr<IndexOffsets> pick_mask(const Selection::Term& term);
  void add_mask_lookups(const Selection::Term& term);
  void add_lookup(const View& positions, int axis);
  void drop_repeats(View* listed);
  IndexOffsets& picks();
  View block_of(const View& listed) const;
  void run(Move move, const View& block, int64_t listed_step);

  Device& device_;
  const View x_;
  const Selection& selection_;
  Dims picked_;  // [kUnknown] until a lone mask is counted
  std::vector<IndexArray> lookups_;
  std::unique_ptr<IndexOffsets> picks_;  // made on first use, except for a lone mask
};

}  // namespace safeops
