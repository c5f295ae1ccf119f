// Groups of views, which keep gradients right when a tensor or one of its views is written to.
//
// Paddle records a write on the tensor that was written and on no other, although all views of its
// storage have changed. So a base and its views are linked in a group here. tracked_write.h records
// each write on the base, and the views are then *stale*: the next time that anything asks for the
// history of one, it is recorded anew as a view of the base. A write thus costs the same however
// many views there are.
//
// Everything here needs the GIL, although Paddle asks for histories without it.
#pragma once

#include <atomic>

#include "safeops/glue/autograd/autograd.h"
#include "safeops/glue/eager/python.h"

namespace safeops::glue {

using AutogradRecord = std::shared_ptr<paddle::AbstractAutogradMeta>;

// Refers to a tensor and its history, and keeps neither alive.
class WeakTensor {
 public:
  explicit WeakTensor(const Tensor& x) : impl_(x.impl()), record_(x.mutable_autograd_meta()) {}
  Tensor lock() const;  // undefined once it has died

 private:
  std::weak_ptr<phi::TensorBase> impl_;
  std::weak_ptr<paddle::AbstractAutogradMeta> record_;
};

// Members hold their group, and the group holds none of them, nor the storage.
class ViewGroup {
 public:
  ViewGroup(handle base_object, const Tensor& base_tensor);
  ~ViewGroup();

  void add(handle view);
  std::vector<py::object> live_views() const;

  // Whether anything but a member's Python object may hold a tensor that overlaps this member.
  bool holds_saved(const Tensor& member) const;

  // The views that anything has used since the last write.
  Tensors views_in_use() const;

  // After a write that `base_tensor` has in its history: makes all views stale but those given.
  void publish(const Tensor& base_tensor, const Tensors& up_to_date = {});

  // Records a stale view anew. It may run without the GIL.
  void catch_up(const Tensor& view);

  const void* const storage;
  std::atomic<int64_t> version{0};  // counts the calls of publish

  // The base's history outlives its Python object, since it is what ties the views to each other.
  py::object base;  // a weak reference
  AutogradRecord base_record;
  std::weak_ptr<paddle::AbstractAutogradMeta> base_link;
  SavedCall::Description base_layout;
  const void* base_history = nullptr;  // as last seen
  // What stale views derive from, whatever happens to the base afterwards.
  AutogradRecord published_record;

  std::vector<WeakTensor> observed;  // the views that have a hook
  bool is_base_adopted = false;
  std::string origin;             // the line of the write that gave the base a history
  bool is_watched = false;        // by forget_spent_histories
  bool has_unknown_base = false;  // the base is itself a view, made where we could not see it

 private:
  SavedCall::Description published_layout_;
  // A node of stock's that has saved a view keeps its elements alive, but not its Python object.
  struct Entry {
    py::object reference;  // weak
    std::weak_ptr<phi::TensorBase> elements;
  };

  std::weak_ptr<phi::TensorBase> base_elements_;
  std::vector<Entry> views_;
  size_t views_before_sweep_ = 8, views_before_write_ = 0;
  std::vector<WeakTensor> caught_up_;  // since the last write
};

// A tensor's membership. Paddle has no room for it, so it rides as the deleter of the tensor's
// pointer to its autograd record, and thus lives exactly as long as that.
struct Link {
  AutogradRecord record;
  std::shared_ptr<ViewGroup> group;
  bool is_base;

  // The rest is for views. These two say when its history last agreed with that of the base.
  const void* history = nullptr;
  int64_t version = 0;
  const void* hooked_history = nullptr;  // the step of its history that has its first hook
  bool is_adopted = false;

  void operator()(paddle::AbstractAutogradMeta*) { record.reset(), group.reset(); }

  // Whether a stock op has changed the view in place since, which the base knows nothing of.
  bool is_ahead(const Tensor& view) const { return autograd::history_of(view) != history; }
};

// The link of a tensor that is still part of its group, or null. It leaves by getting other
// storage, and by having its stop_gradient changed, which asks for its history to be cut.
Link* member(const Tensor& tensor);

// Puts a new view, whose history has been recorded, into the group of the tensor it was taken
// from. Does nothing unless the two share storage, and read it as the same floats. `siblings`
// counts the views that the op has made.
void link_view(handle parent, handle view, long siblings = 1);

// Takes a view out of its group, so that writes to it are recorded on it alone.
void unlink_view(handle view);

// A second Python object for the same tensor, history and membership.
py::object same_tensor(handle tensor);

// Notes that a tensor is about to get a hook.
void mark_observed(handle tensor);

// Whether this is the result of one of stock's view ops, and more than `holders` hold its storage.
bool is_unlinked_view(const Tensor& tensor, long holders);

// False only if no backward pass can have saved any of its elements.
bool may_be_saved(const Tensor& tensor);

// Whether stale views wait until they are used. If Paddle does not let us see that, or after
// `false` here, each write records all of them anew.
bool set_lazy_views(bool is_wanted);

// The base as a tensor, whether or not its Python object still lives.
class Base {
 public:
  Base(const std::shared_ptr<ViewGroup>& group, const Tensor& any_member);
  Base(const Base&) = delete;

  bool has_left() const { return !tensor_; }
  bool is_alive() const { return is_alive_; }
  bool is_parameter() const { return !object_.is_none() && py::bool_(object_.attr("persistable")); }
  Tensor& tensor() { return *tensor_; }
  py::object gradient() const { return object_.is_none() ? object_ : object_.attr("grad"); }

 private:
  py::object object_;
  Tensor stand_in_;
  Tensor* tensor_;
  bool is_alive_;
};

// A member is *adopted* if it needs a gradient only because of a write to another member. In stock
// it would need none, and scripts keep such buffers from one training step to the next. So it
// forgets that history once a backward pass has freed it, which would make the next pass fail, or
// once the whole buffer has been overwritten with constants.
void watch_adopted(const std::shared_ptr<ViewGroup>& group);
void forget_spent_histories();
void forget_overwritten_history(const Tensor& overwritten);
bool is_adopted(const Tensor& tensor);
// Makes a constant of an adopted tensor, as it is in stock.
void forget_adoption(handle tensor);
// The origin of the last adopted history that a backward pass has freed, or "".
std::string last_spent_origin();

}  // namespace safeops::glue
