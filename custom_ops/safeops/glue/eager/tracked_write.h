// The autograd side of a write to a tensor that may be part of a group of views (view_group.h).
//
// A write through a view is recorded on the base as well, and each live view that a write may have
// changed is recorded anew as a view of the base. That happens at once, since stock ops read a
// tensor's history directly. Everything here needs the GIL.
#pragma once

#include "safeops/base/function_ref.h"
#include "safeops/glue/eager/view_group.h"

namespace safeops::glue {

// Gives `view` the history of a view of `base`, whatever it had before.
void record_as_view(Tensor& view, const Tensor& base);

// Whether a write to a tensor changes a gradient, although the tensor itself needs none.
bool base_needs_gradient(const Tensor& view);

// `target[index] = value`, where that changes some gradient.
class TrackedWrite {
 public:
  // Throws, before anything is written, for a write that cannot be given the right gradients.
  // `region` holds all that may be written, with the target's first element as its origin. `value`
  // is null unless it needs a gradient.
  TrackedWrite(handle target, const Layout& region, handle value);

  // Once the write is done. `write` is the saved call of an op that has `through_view`.
  void record(const std::shared_ptr<const SavedCall>& write);

  // Tells the group of `target` what one of stock's in-place ops has just done to it. It is too
  // late to refuse, so a change that cannot be followed stays the target's alone, as in stock.
  static void follow_stock_op(handle target, bool changes_values);

 private:
  // `record_on_target` does what Paddle would have done.
  void spread(const SavedCall& write, FunctionRef<void()> record_on_target);

  handle target_, value_;
  std::shared_ptr<ViewGroup> group_;  // null if the write concerns the target alone
  std::vector<py::object> touched_;   // the other live views that may be changed
};

}  // namespace safeops::glue
