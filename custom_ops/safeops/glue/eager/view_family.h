// Keeps gradients right when a tensor or one of its views is written to.
//
// Paddle records a write on the tensor that was written and on no other, although all views of its
// storage have changed. So a base and its views are linked in a family here. A write through a view
// is recorded on the base as well, and each live view that a write may have changed is recorded
// anew as a view of the base. That happens at once, since stock ops read a tensor's history
// directly.
//
// Everything here needs the GIL.
#pragma once

#include "safeops/glue/autograd/autograd.h"
#include "safeops/glue/eager/python.h"

namespace safeops::glue {

// The route that the Python package has chosen.
inline Autograd* autograd = nullptr;

// Gives `view` the history of a view of `base`, whatever it had before.
void record_as_view(Tensor& view, const Tensor& base);

// Puts a new view, whose history has been recorded, into the family of the tensor it was taken
// from. Does nothing unless the two share storage and dtype.
void link_view(handle parent, handle view);

// Takes a tensor out of its family, so that writes to it are recorded on it alone.
void unlink_view(handle view);

// Whether a write to a tensor changes a gradient, although the tensor itself needs none.
bool base_needs_gradient(const Tensor& view);

// The autograd side of `target[index] = value`, for a write that changes some gradient.
class TrackedWrite {
 public:
  // Throws, before anything is written, for a write that cannot be given the right gradients.
  // `region` holds all that may be written, with the target's first element as its origin. `value`
  // is null unless it needs a gradient.
  TrackedWrite(handle target, const Layout& region, handle value);

  // Once the write is done. `write` is the saved call of setitem.
  void record(const std::shared_ptr<const SavedCall>& write);

 private:
  handle target_, value_;
  std::shared_ptr<struct Family> family_;  // null if the write concerns the target alone
  std::vector<py::object> touched_;        // the other live views that may be changed
};

}  // namespace safeops::glue
