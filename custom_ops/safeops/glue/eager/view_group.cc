#include "safeops/glue/eager/view_group.h"

#include <mutex>

#include "safeops/glue/eager/view_history.h"
#include "safeops/glue/linkage.h"
#include "safeops/tensor/overlap.h"

namespace safeops::glue {
namespace {

using Description = SavedCall::Description;

// A freed node is almost always near the write. The limit keeps a long history that is still in use
// from being searched after each backward pass.
constexpr size_t kNodesToSearch = 4096;

auto& watched_groups = *new std::vector<std::weak_ptr<ViewGroup>>;
auto& spent_origin = *new std::string;

// Guards what catch_up reads and writes, since Paddle's ops run without the GIL. No history may be
// freed under it, because a hook's destructor waits for the GIL.
auto& catch_up_mutex = *new std::mutex;
thread_local bool is_catching_up = false;
std::atomic<int64_t> written_groups{0};
bool wants_lazy_views = true;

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

void catch_up_if_stale(const Tensor& tensor) {
  const Link* const link = link_on(tensor);
  if (link && !link->is_base && link->version != link->group->version && !is_catching_up) {
    link->group->catch_up(tensor);
  }
}

// Stands in for Tensor::get_autograd_meta, through which Paddle's autograd reads every history.
const Tensor* probe = nullptr;
paddle::AbstractAutogradMeta* read_history(const Tensor* tensor) {
  if (tensor == probe) probe = nullptr;
  if (written_groups.load(std::memory_order_relaxed) > 0) catch_up_if_stale(*tensor);
  return tensor->mutable_autograd_meta().get();
}

// Nothing is redirected in a process that never writes to a tensor with views.
bool sees_reads_of_histories() {
  static const bool sees = [] {
    const Linkage linkage("_ZNK6paddle6Tensor17get_autograd_metaEv");
    if (!linkage.redirect(reinterpret_cast<void*>(read_history))) return false;
    const Tensor blank;
    probe = &blank;
    autograd::needs_gradient(blank);
    return !std::exchange(probe, nullptr);
  }();
  return sees;
}

Link& attach(Tensor& tensor, const std::shared_ptr<ViewGroup>& group, bool is_base) {
  if (!tensor.get_autograd_meta()) autograd::add_record(tensor);
  const Link* const earlier = link_on(tensor);
  const AutogradRecord record = earlier ? earlier->record : tensor.mutable_autograd_meta();
  const void* const history = autograd::history_of(tensor);
  tensor.set_autograd_meta(
      AutogradRecord(record.get(), Link{record, group, is_base, history, group->version}));
  if (is_base) {
    group->base_record = record, group->base_link = tensor.mutable_autograd_meta();
    group->base_history = history;
  }
  return *link_on(tensor);
}

// `holders` counts the base and its new views.
Link& found_group(handle object, long holders) {
  Tensor& base = tensor_in(object, "x");
  const auto group = std::make_shared<ViewGroup>(object, base);
  group->has_unknown_base = is_unlinked_view(base, holders);
  return attach(base, group, true);
}

Tensor stand_in(const Tensor& any_member, const Description& layout, AutogradRecord record) {
  Tensor tensor = snapshot(any_member);
  lay_out_snapshot(tensor, layout.view.dtype, layout.view.layout(), layout.placement.offset);
  tensor.set_autograd_meta(std::move(record));
  return tensor;
}

void forget_history(Tensor& tensor, const std::shared_ptr<ViewGroup>& group, bool is_base) {
  tensor.set_autograd_meta(nullptr);
  attach(tensor, group, is_base);
}

std::vector<py::object> live_members(const std::shared_ptr<ViewGroup>& group) {
  std::vector<py::object> members = group->live_views();
  members.push_back(follow(group->base));
  drop_if(members, [&](handle object) {
    const Link* const link = object.is_none() ? nullptr : member(tensor_in(object, "a view"));
    return !link || link->group != group;
  });
  return members;
}

void forget_adopted(const std::shared_ptr<ViewGroup>& group, const std::vector<py::object>& members,
                    Base& base) {
  for (handle object : members) {
    Tensor& view = tensor_in(object, "a view");
    if (link_on(view)->is_adopted) forget_history(view, group, false);
  }
  if (std::exchange(group->is_base_adopted, false) && !base.has_left()) {
    forget_history(base.tensor(), group, true);
  }
  AutogradRecord freed_outside_the_lock;
  const std::lock_guard<std::mutex> lock(catch_up_mutex);
  freed_outside_the_lock.swap(group->published_record);
}

// Returns whether the group needs no further watching.
bool forget_if_spent(const std::shared_ptr<ViewGroup>& group) {
  const std::vector<py::object> members = live_members(group);
  if (members.empty()) return true;
  Base base(group, tensor_in(members[0], "a view"));
  // The base's history holds every write, unless the user has cut it.
  const Tensor& witness = base.has_left() ? tensor_in(members[0], "a view") : base.tensor();
  if (!autograd::needs_gradient(witness)) return true;
  if (!autograd::is_spent(witness, kNodesToSearch)) return false;
  if (group->is_base_adopted) spent_origin = group->origin;
  forget_adopted(group, members, base);
  return true;
}

}  // namespace

Tensor WeakTensor::lock() const {
  Tensor tensor;
  AutogradRecord record = record_.lock();
  if (record) tensor.set_impl(impl_.lock()), tensor.set_autograd_meta(std::move(record));
  return tensor;
}

ViewGroup::ViewGroup(handle base_object, const Tensor& base_tensor)
    : storage(storage_of(base_tensor).identity),
      base(weak_reference(base_object)),
      base_layout(Description::of(base_tensor)),
      base_elements_(base_tensor.impl()) {}

// The last member may die in a thread of Paddle's, which must not wait for the GIL.
ViewGroup::~ViewGroup() {
  if (version > 0) --written_groups;
  if (Py_IsInitialized() && PyGILState_Check()) return;
  views_.push_back({std::move(base), {}});
  auto* const references = new std::vector<Entry>(std::move(views_));
  const auto release = [](void* list) { return delete static_cast<decltype(references)>(list), 0; };
  if (Py_IsInitialized()) Py_AddPendingCall(release, references);
}

void ViewGroup::add(handle view) {
  if (views_.size() >= views_before_sweep_) {
    const auto has_died = [](const Entry& view) {
      return view.elements.expired() && follow(view.reference).is_none();
    };
    views_before_write_ -=
        std::count_if(views_.begin(), views_.begin() + views_before_write_, has_died);
    drop_if(views_, has_died);
    views_before_sweep_ = 2 * views_.size() + 8;
  }
  views_.push_back({weak_reference(view), tensor_in(view, "a view").impl()});
}

std::vector<py::object> ViewGroup::live_views() const {
  std::vector<py::object> views;
  for (const Entry& entry : views_) {
    if (py::object view = follow(entry.reference); !view.is_none())
      views.push_back(std::move(view));
  }
  return views;
}

bool ViewGroup::holds_saved(const Tensor& member) const {
  long known_holders = 0;
  const auto is_saved = [&](const Entry& entry) {
    const bool is_held = entry.elements.use_count() > !follow(entry.reference).is_none();
    Tensor other;
    other.set_impl(entry.elements.lock());
    if (storage_of(other).identity != storage) return false;
    ++known_holders;
    return is_held && (other.dtype() != member.dtype() ||
                       may_overlap(layout_in_storage(member), layout_in_storage(other)));
  };
  return is_saved({base, base_elements_}) || std::any_of(views_.begin(), views_.end(), is_saved) ||
         storage_of(member).holders > known_holders;
}

Tensors ViewGroup::views_in_use() const {
  Tensors views;
  for (size_t i = views_before_write_; i < views_.size(); ++i) {
    const py::object view = follow(views_[i].reference);
    if (!view.is_none()) views.push_back(tensor_in(view, "a view"));
  }
  const std::lock_guard<std::mutex> lock(catch_up_mutex);
  for (const WeakTensor& view : caught_up_) views.push_back(view.lock());
  return views;
}

void ViewGroup::publish(const Tensor& base_tensor, const Tensors& up_to_date) {
  for (const Tensor& view : up_to_date) link_on(view)->history = autograd::history_of(view);
  base_history = autograd::history_of(base_tensor);
  base_layout = Description::of(base_tensor);
  views_before_write_ = views_.size();
  AutogradRecord record = autograd::copy_of_history(base_tensor);
  {
    const std::lock_guard<std::mutex> lock(catch_up_mutex);
    published_record.swap(record);
    published_layout_ = base_layout;
    caught_up_.clear();
    if (version++ == 0) ++written_groups;
    for (const Tensor& view : up_to_date) {
      link_on(view)->version = version;
      caught_up_.emplace_back(view);
    }
  }
  if (wants_lazy_views && sees_reads_of_histories()) return;
  for (handle view : live_views()) catch_up_if_stale(tensor_in(view, "a view"));
}

void ViewGroup::catch_up(const Tensor& stale) {
  // Paddle's ops lend a view's history to their dense copies of it.
  if (storage_of(stale).identity != storage) return;
  Tensor view = stale;
  Link& link = *link_on(view);
  std::shared_ptr<const void> freed_outside_the_lock;
  const std::lock_guard<std::mutex> lock(catch_up_mutex);
  if (link.version == version) return;
  is_catching_up = true;
  try {
    if (published_record && member(view)) {
      const void* const earlier = autograd::history_of(view);
      const bool keeps_hooks = earlier && earlier == link.hooked_history;
      freed_outside_the_lock = autograd::hold_history(view);
      record_as_view(view, stand_in(view, published_layout_, published_record), keeps_hooks);
      link.history = autograd::history_of(view);
      link.hooked_history = keeps_hooks ? link.history : nullptr;
      link.is_adopted |= !earlier;
      caught_up_.emplace_back(view);
    }
  } catch (const Error&) {
    // Stock makes views that leave their storage, for which no gradient is right.
  } catch (...) {
    is_catching_up = false;
    throw;
  }
  is_catching_up = false;
  link.version = version;
}

Link* member(const Tensor& tensor) {
  Link* const link = link_on(tensor);
  if (!link || storage_of(tensor).identity != link->group->storage) return nullptr;
  catch_up_if_stale(tensor);
  const bool was_tracked = (link->is_base ? link->group->base_history : link->history) != nullptr;
  if (autograd::needs_gradient(tensor)) {
    return link->is_base || was_tracked || !autograd::is_leaf(tensor) ? link : nullptr;
  }
  return was_tracked || (!link->is_base && autograd::was_told_to_stop(tensor)) ? nullptr : link;
}

void link_view(handle parent_object, handle view_object, long siblings) {
  // A view taken under no_grad is cut off on purpose, as by detach.
  if (!autograd::is_recording()) return;
  Tensor& parent = tensor_in(parent_object, "x");
  Tensor& view = tensor_in(view_object, "a view");
  const void* const storage = storage_of(parent).identity;
  if (!storage || storage != storage_of(view).identity || parent.impl() == view.impl() ||
      !have_same_floats(parent, view)) {
    return;
  }
  if (autograd::needs_gradient(parent) && !autograd::needs_gradient(view)) return;

  const Link* link = member(parent);
  if (!link) {
    link = &found_group(parent_object, 1 + siblings);
  } else if (link->is_base) {
    link->group->base_layout = Description::of(parent);
  }
  Link& added = attach(view, link->group, false);
  added.is_adopted = link->is_base ? link->group->is_base_adopted : link->is_adopted;
  // It knows exactly as much as its parent. No node has the address of a link.
  if (!link->is_base && link->is_ahead(parent)) added.history = &added;
  link->group->add(view_object);
}

// The link itself changes, since same_tensor may have shared it.
void unlink_view(handle object) {
  const Tensor& view = tensor_in(object, "x");
  Link* const link = member(view);
  if (!link) return;
  auto group = std::make_shared<ViewGroup>(object, view);
  group->base_record = link->record, group->base_link = view.mutable_autograd_meta();
  group->base_history = autograd::history_of(view);
  *link = {link->record, std::move(group), true};
}

py::object same_tensor(handle object) {
  Tensor& tensor = tensor_in(object, "x");
  if (storage_of(tensor).identity && have_same_floats(tensor, tensor)) {
    if (!member(tensor)) found_group(object, 1);
  } else {
    autograd::add_record(tensor);
  }
  return to_python(tensor);
}

void mark_observed(handle object) {
  const Tensor& view = tensor_in(object, "x");
  Link* const link = member(view);
  if (!link || link->is_base || link->hooked_history) return;
  link->hooked_history = autograd::history_of(view);
  std::vector<WeakTensor>& observed = link->group->observed;
  if (observed.size() == observed.capacity()) {
    drop_if(observed, [](const WeakTensor& each) { return !each.lock().defined(); });
    observed.reserve(2 * observed.size());
  }
  observed.emplace_back(view);
}

bool is_unlinked_view(const Tensor& tensor, long holders) {
  return storage_of(tensor).holders > holders && have_same_floats(tensor, tensor) &&
         autograd::is_made_by_view_op(tensor);
}

bool may_be_saved(const Tensor& tensor) {
  if (!storage_of(tensor).identity) return false;
  if (const Link* const link = member(tensor)) return link->group->holds_saved(tensor);
  return storage_of(tensor).holders > 1 || tensor.impl().use_count() > 1;
}

bool set_lazy_views(bool is_wanted) {
  return (wants_lazy_views = is_wanted) && sees_reads_of_histories();
}

Base::Base(const std::shared_ptr<ViewGroup>& group, const Tensor& any_member)
    : object_(follow(group->base)), is_alive_(!group->base_link.expired()) {
  if (!object_.is_none()) {
    tensor_ = &tensor_in(object_, "the base");
    const Link* const link = member(*tensor_);
    if (!link || link->group != group) tensor_ = nullptr;
    return;
  }
  stand_in_ = stand_in(any_member, group->base_layout, group->base_record);
  tensor_ = group->base_history && !autograd::needs_gradient(stand_in_) ? nullptr : &stand_in_;
}

void watch_adopted(const std::shared_ptr<ViewGroup>& group) {
  if (std::exchange(group->is_watched, true)) return;
  if (watched_groups.size() == watched_groups.capacity()) {
    drop_if(watched_groups, [](const auto& each) { return each.expired(); });
    watched_groups.reserve(2 * watched_groups.size());
  }
  watched_groups.push_back(group);
}

void forget_spent_histories() {
  if (has_freed_nodes.exchange(false, std::memory_order_relaxed)) spent_origin.clear();
  // Taken out first, since freeing a history can run Python code that comes back here.
  for (const std::weak_ptr<ViewGroup>& watched : std::exchange(watched_groups, {})) {
    const std::shared_ptr<ViewGroup> group = watched.lock();
    if (group && (group->is_watched = !forget_if_spent(group))) watched_groups.push_back(watched);
  }
}

bool is_adopted(const Tensor& tensor) {
  const Link* const link = member(tensor);
  return link && (link->is_base ? link->group->is_base_adopted : link->is_adopted) &&
         !autograd::is_leaf(tensor);
}

void forget_adoption(handle object) {
  Tensor& tensor = tensor_in(object, "x");
  if (!is_adopted(tensor)) return;
  const std::shared_ptr<ViewGroup> group = link_on(tensor)->group;
  if (!link_on(tensor)->is_base) return forget_history(tensor, group, false);
  Base base(group, tensor);
  forget_adopted(group, live_members(group), base);
}

std::string last_spent_origin() { return spent_origin; }

void forget_overwritten_history(const Tensor& overwritten) {
  const Link* const link = link_on(overwritten);
  if (!link || !link->group->is_base_adopted || !member(overwritten)) return;
  const std::shared_ptr<ViewGroup> group = link->group;
  const View whole = group->base_layout.view, written = view_of(overwritten, "x");
  if (written.count() * written.width() < whole.count() * whole.width()) return;
  Base base(group, overwritten);
  forget_adopted(group, live_members(group), base);
}

}  // namespace safeops::glue
