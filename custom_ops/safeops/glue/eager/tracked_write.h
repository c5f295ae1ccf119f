// The autograd side of a write to a tensor that may be part of a group of views (view_group.h).
//
// A write through a view is recorded on the base, from which all views then derive anew. Only a
// view whose hook has been used keeps its own history, and has the write added to that. Everything
// here needs the GIL.
#pragma once

#include "safeops/glue/eager/view_group.h"

namespace safeops::glue {

// Whether a write to a tensor changes a gradient, although the tensor itself needs none.
bool base_needs_gradient(const Tensor& view);

// Notes that one of stock's ops has changed the shape of a tensor in place. The views of a base
// keep their histories unless a TrackedWrite follows the op too.
void follow_reshape(handle target);

// A write that changes some gradient.
class TrackedWrite {
 public:
  // Throws, before anything is written, for a write that cannot be given the right gradients.
  // `region` holds all that may be written, with the target's first element as its origin.
  // `operands` are those that need a gradient. `holders` counts the caller's holds on the storage.
  TrackedWrite(handle target, const Layout& region, Tensors operands, long holders);

  // Once one of our ops has written its only operand. Its record must have `through_view`.
  void record(const std::shared_ptr<const SavedCall>& write);

  // Once one of stock's ops has recorded itself on the target.
  void follow_stock_op();

 private:
  // Whether the base is to learn of the write.
  bool concerns(Base& base) const;

  // `write` is null for an op of stock's.
  void spread(const std::shared_ptr<const SavedCall>& write);

  handle target_;
  Layout region_;
  Tensors operands_;
  const void* history_before_;
  int64_t version_before_ = 0;
  std::shared_ptr<ViewGroup> group_;  // null if the write concerns the target alone
  Tensors hooked_;                    // the other views that keep their own history
};

}  // namespace safeops::glue
