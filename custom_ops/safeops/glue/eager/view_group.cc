#include "safeops/glue/eager/view_group.h"

namespace safeops::glue {
namespace {

using Description = SavedCall::Description;

// A freed node is almost always near the write. The limit keeps a long history that is still in use
// from being searched after each backward pass.
constexpr size_t kNodesToSearch = 4096;

auto& groups_with_adopted = *new std::vector<std::weak_ptr<ViewGroup>>;

py::object weak_reference(handle object) {
  const auto reference = py::reinterpret_steal<py::object>(PyWeakref_NewRef(object.ptr(), nullptr));
  if (!reference) throw py::error_already_set();
  return reference;
}

// The object, or None.
py::object follow(handle reference) {
  return py::reinterpret_steal<py::object>(PyObject_CallNoArgs(reference.ptr()));
}

template <class T, class Predicate>
void drop_if(std::vector<T>& list, const Predicate& predicate) {
  list.erase(std::remove_if(list.begin(), list.end(), predicate), list.end());
}

Link* link_on(const Tensor& tensor) {
  return std::get_deleter<Link>(tensor.mutable_autograd_meta());
}

AutogradRecord unlinked_record(const Tensor& tensor) {
  const Link* const link = link_on(tensor);
  return link ? link->record : tensor.mutable_autograd_meta();
}

void forget_history(Tensor& tensor, const std::shared_ptr<ViewGroup>& group, bool is_base) {
  tensor.set_autograd_meta(nullptr);
  attach(tensor, group, is_base);
}

// Returns whether the group needs no further watching.
bool forget_if_spent(const std::shared_ptr<ViewGroup>& group) {
  std::vector<py::object> members = group->live_views();
  members.push_back(follow(group->base));
  drop_if(members, [&](handle object) {
    const Link* const link = object.is_none() ? nullptr : member(tensor_in(object, "a view"));
    return !link || link->group != group;
  });
  if (members.empty()) return true;
  Base base(group, tensor_in(members[0], "a view"));
  // The base's history holds every write, unless the user has cut it.
  const Tensor& witness = base.has_left() ? tensor_in(members[0], "a view") : base.tensor();
  if (!autograd::is_spent(witness, kNodesToSearch)) return false;

  for (handle object : members) {
    Tensor& view = tensor_in(object, "a view");
    if (member(view)->is_adopted) forget_history(view, group, false);
  }
  if (std::exchange(group->is_base_adopted, false) && !base.has_left()) {
    forget_history(base.tensor(), group, true);
  }
  return true;
}

}  // namespace

ViewGroup::ViewGroup(handle base_object, const Tensor& base_tensor)
    : storage(storage_of(base_tensor).identity),
      base(weak_reference(base_object)),
      base_layout(Description::of(base_tensor)),
      periods_(Footprint::periods_of(base_layout.view.layout())) {}

// The last member may die in a thread of Paddle's, which must not wait for the GIL.
ViewGroup::~ViewGroup() {
  views_.push_back(std::move(base));
  if (Py_IsInitialized() && PyGILState_Check()) return;
  auto* const references = new std::vector<py::object>(std::move(views_));
  const auto release = [](void* list) { return delete static_cast<decltype(references)>(list), 0; };
  if (Py_IsInitialized()) Py_AddPendingCall(release, references);
}

void ViewGroup::add(handle view) {
  if (views_.size() >= views_before_sweep_) {
    drop_if(views_, [](handle reference) { return follow(reference).is_none(); });
    footprints_.clear();
    views_before_sweep_ = 2 * views_.size() + 8;
  }
  views_.push_back(weak_reference(view));
}

std::vector<py::object> ViewGroup::live_views() const {
  std::vector<py::object> views;
  for (handle reference : views_) {
    if (py::object view = follow(reference); !view.is_none()) views.push_back(std::move(view));
  }
  return views;
}

std::vector<py::object> ViewGroup::views_that_may_overlap(const Layout& region) {
  const auto layout_of = [&](handle view) {
    const bool is_here =
        !view.is_none() && storage_of(tensor_in(view, "a view")).identity == storage;
    return is_here ? layout_in_storage(tensor_in(view, "a view")) : Layout::dense({0});
  };
  while (footprints_.size() < views_.size()) {
    footprints_.emplace_back(layout_of(follow(views_[footprints_.size()])), periods_);
  }
  const Footprint written(region, periods_);
  std::vector<py::object> found;
  for (size_t i = 0; i < footprints_.size(); ++i) {
    if (!footprints_[i].may_overlap(written)) continue;
    py::object view = follow(views_[i]);
    if (may_overlap(region, layout_of(view))) found.push_back(std::move(view));
  }
  return found;
}

void ViewGroup::notice_changes(const Tensor& base_tensor) {
  const void* const history = autograd::history_of(base_tensor);
  epoch += std::exchange(base_history, history) != history;
}

Link* member(const Tensor& tensor) {
  Link* const link = link_on(tensor);
  if (!link || storage_of(tensor).identity != link->group->storage) return nullptr;
  const bool was_tracked = (link->is_base ? link->group->base_history : link->history) != nullptr;
  if (autograd::needs_gradient(tensor)) {
    return link->is_base || was_tracked || !autograd::is_leaf(tensor) ? link : nullptr;
  }
  return was_tracked || (!link->is_base && autograd::was_told_to_stop(tensor)) ? nullptr : link;
}

Link& attach(Tensor& tensor, const std::shared_ptr<ViewGroup>& group, bool is_base) {
  if (!tensor.get_autograd_meta()) autograd::add_record(tensor);
  Link* link = link_on(tensor);
  if (!link || link->group != group) {
    const AutogradRecord record = unlinked_record(tensor);
    tensor.set_autograd_meta(AutogradRecord(record.get(), Link{record, group, is_base}));
    link = link_on(tensor);
  }
  link->history = autograd::history_of(tensor);
  link->epoch = group->epoch;
  if (is_base) group->base_record = link->record, group->base_history = link->history;
  return *link;
}

void link_view(handle parent_object, handle view_object, bool is_subscript) {
  // A view taken under no_grad is cut off on purpose, as by detach.
  if (!autograd::is_recording()) return;
  Tensor& parent = tensor_in(parent_object, "x");
  Tensor& view = tensor_in(view_object, "a view");
  const void* const storage = storage_of(parent).identity;
  if (!storage || storage != storage_of(view).identity || parent.dtype() != view.dtype() ||
      parent_object.is(view_object) || !has_gradients(from_paddle(parent.dtype(), "x"))) {
    return;
  }
  if (autograd::needs_gradient(parent) && !autograd::needs_gradient(view)) return;

  const Link* link = member(parent);
  if (!link) {
    link = &attach(parent, std::make_shared<ViewGroup>(parent_object, parent), true);
  } else if (link->is_base) {
    link->group->base_layout = Description::of(parent);
    link->group->notice_changes(parent);
  }
  Link& view_link = attach(view, link->group, false);
  view_link.is_adopted = link->is_base ? link->group->is_base_adopted : link->is_adopted;
  view_link.is_whole = is_subscript && (link->is_base || link->is_whole) &&
                       shape_of(view) == shape_of(parent) &&
                       placement_of(view).offset == placement_of(parent).offset;
  if (!link->is_base) {
    // It knows exactly as much as its parent. No node has the address of a link.
    view_link.epoch = link->epoch;
    if (link->is_ahead(parent)) view_link.history = &view_link;
  }
  link->group->add(view_object);
}

void unlink_view(handle view) {
  Tensor& tensor = tensor_in(view, "x");
  tensor.set_autograd_meta(unlinked_record(tensor));
}

Base::Base(const std::shared_ptr<ViewGroup>& group, const Tensor& any_member)
    : object_(follow(group->base)) {
  if (!object_.is_none()) {
    tensor_ = &tensor_in(object_, "the base");
    const Link* const link = member(*tensor_);
    if (!link || link->group != group) tensor_ = nullptr;
    return;
  }
  const Description& layout = group->base_layout;
  stand_in_ = snapshot(any_member);
  narrow_snapshot(stand_in_, layout.view.layout(),
                  layout.placement.offset - placement_of(any_member).offset);
  stand_in_.set_autograd_meta(group->base_record);
  tensor_ = &stand_in_;
}

Layout layout_in_storage(const Tensor& tensor) {
  const View view = view_of(tensor, "a view");
  return {view.shape, view.strides, placement_of(tensor).offset / view.width()};
}

void adopt(const Tensor& tensor, const std::shared_ptr<ViewGroup>& group, bool is_base) {
  (is_base ? group->is_base_adopted : link_on(tensor)->is_adopted) = true;
  if (std::exchange(group->has_adopted, true)) return;
  if (groups_with_adopted.size() == groups_with_adopted.capacity()) {
    drop_if(groups_with_adopted, [](const auto& each) { return each.expired(); });
    groups_with_adopted.reserve(2 * groups_with_adopted.size());
  }
  groups_with_adopted.push_back(group);
}

void forget_spent_histories() {
  has_freed_nodes.store(false, std::memory_order_relaxed);
  // Taken out first, since freeing a history can run Python code that comes back here.
  for (const std::weak_ptr<ViewGroup>& watched : std::exchange(groups_with_adopted, {})) {
    const std::shared_ptr<ViewGroup> group = watched.lock();
    if (group && (group->has_adopted = !forget_if_spent(group))) {
      groups_with_adopted.push_back(watched);
    }
  }
}

}  // namespace safeops::glue
