// Families of views, which keep gradients right when a tensor or one of its views is written to.
//
// Paddle records a write on the tensor that was written and on no other, although all views of its
// storage have changed. So a base and its views are linked in a group here, and tracked_write.h
// records each write on every member that it concerns.
//
// Everything here needs the GIL.
#pragma once

#include "safeops/glue/autograd/autograd.h"
#include "safeops/glue/eager/python.h"
#include "safeops/tensor/overlap.h"

namespace safeops::glue {

using AutogradRecord = std::shared_ptr<paddle::AbstractAutogradMeta>;

// Members hold their group, and the group holds none of them, nor the storage.
class ViewGroup {
 public:
  ViewGroup(handle base_object, const Tensor& base_tensor);
  ~ViewGroup();

  void add(handle view);
  size_t size() const { return views_.size(); }  // may count views that have died
  std::vector<py::object> live_views() const;
  std::vector<py::object> views_that_may_overlap(const Layout& region);

  // Looks whether a stock op has changed the base in place, unseen by us. Older views are then
  // stale.
  void notice_changes(const Tensor& base_tensor);

  const void* const storage;
  // The base's history outlives its Python object, since it is what ties the views to each other.
  py::object base;  // a weak reference
  AutogradRecord base_record;
  SavedCall::Description base_layout;
  const void* base_history = nullptr;  // as last seen
  int64_t epoch = 0;                   // rises with each change that notice_changes finds

  bool is_base_adopted = false;
  bool has_adopted = false;

 private:
  std::vector<py::object> views_;      // weak references
  std::vector<Footprint> footprints_;  // of the first so many views, since most are never needed
  const Footprint::Periods periods_;
  size_t views_before_sweep_ = 8;
};

// A tensor's membership. Paddle has no room for it, so it rides as the deleter of the tensor's
// pointer to its autograd record, and thus lives exactly as long as that.
struct Link {
  AutogradRecord record;
  std::shared_ptr<ViewGroup> group;
  bool is_base;

  // The rest is for views. These two say when its history last agreed with that of the base.
  const void* history = nullptr;
  int64_t epoch = 0;
  bool is_whole = false;     // a subscript like x[:], for which stock returns x itself
  bool is_observed = false;  // its history has a hook, so it must be extended and not replaced
  bool is_adopted = false;

  void operator()(paddle::AbstractAutogradMeta*) { record.reset(), group.reset(); }

  // Whether a stock op has changed the view in place since, which the base knows nothing of.
  bool is_ahead(const Tensor& view) const { return autograd::history_of(view) != history; }
  bool is_stale() const { return epoch != group->epoch; }
};

// The link of a tensor that is still part of its group, or null. It leaves by getting other
// storage, and by having its stop_gradient changed, which asks for its history to be cut.
Link* member(const Tensor& tensor);

// Makes a tensor a member, or notes that its history now agrees with the group's.
Link& attach(Tensor& tensor, const std::shared_ptr<ViewGroup>& group, bool is_base);

// Puts a new view, whose history has been recorded, into the group of the tensor it was taken
// from. Does nothing unless the two share storage and dtype.
void link_view(handle parent, handle view, bool is_subscript = false);

// Takes a tensor out of its group, so that writes to it are recorded on it alone.
void unlink_view(handle view);

// The base as a tensor, whether or not its Python object still lives.
class Base {
 public:
  Base(const std::shared_ptr<ViewGroup>& group, const Tensor& any_member);
  Base(const Base&) = delete;

  bool has_left() const { return !tensor_; }
  bool is_alive() const { return tensor_ && tensor_ != &stand_in_; }
  bool is_parameter() const { return is_alive() && py::bool_(object_.attr("persistable")); }
  Tensor& tensor() { return *tensor_; }

 private:
  py::object object_;
  Tensor stand_in_;
  Tensor* tensor_;
};

// In elements from the start of the storage.
Layout layout_in_storage(const Tensor& tensor);

// A member is *adopted* if it needs a gradient only because of a write to another member. In stock
// it would need none, and scripts keep such buffers from one training step to the next. So once a
// backward pass has freed its history, which would make the next pass fail, it forgets that
// history.
void adopt(const Tensor& member, const std::shared_ptr<ViewGroup>& group, bool is_base);
void forget_spent_histories();

}  // namespace safeops::glue
