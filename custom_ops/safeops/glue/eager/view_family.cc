#include "safeops/glue/eager/view_family.h"

#include "safeops/tensor/overlap.h"

namespace safeops::glue {
namespace {

using Description = SavedCall::Description;
using Record = std::shared_ptr<paddle::AbstractAutogradMeta>;

// The derivatives of setitem and setitem_through_view.
constexpr int kByTarget = 0, kByValue = 1;

py::object weak_reference(handle object) {
  const auto reference = py::reinterpret_steal<py::object>(PyWeakref_NewRef(object.ptr(), nullptr));
  if (!reference) throw py::error_already_set();
  return reference;
}

// The object, or None.
py::object follow(handle reference) {
  return py::reinterpret_steal<py::object>(PyObject_CallNoArgs(reference.ptr()));
}

}  // namespace

// Members hold their family, and the family holds none of them, nor the storage.
struct Family {
  const void* storage;

  // The base's history outlives its Python object, since it is what ties the views to each other.
  py::object base;  // a weak reference
  Record base_record;
  Description base_layout;
  const void* base_history;  // as last seen
  // Rises whenever a stock op is found to have changed the base in place. Older views are stale.
  int64_t epoch = 0;

  std::vector<py::object> views;  // weak references, in order of creation
  size_t views_before_sweep = 8;

  void add(handle view) {
    if (views.size() >= views_before_sweep) {
      const auto is_dead = [](handle reference) { return follow(reference).is_none(); };
      views.erase(std::remove_if(views.begin(), views.end(), is_dead), views.end());
      views_before_sweep = 2 * views.size() + 8;
    }
    views.push_back(weak_reference(view));
  }

  void notice_changes(const Tensor& base_tensor) {
    const void* const history = autograd->history_of(base_tensor);
    epoch += std::exchange(base_history, history) != history;
  }

  // The last member may die in a thread of Paddle's, which must not wait for the GIL.
  ~Family() {
    views.push_back(std::move(base));
    if (Py_IsInitialized() && PyGILState_Check()) return;
    auto* const references = new std::vector<py::object>(std::move(views));
    const auto release = [](void* list) {
      return delete static_cast<decltype(references)>(list), 0;
    };
    if (Py_IsInitialized()) Py_AddPendingCall(release, references);
  }
};

namespace {

// A tensor's membership. Paddle has no room for it, so it rides as the deleter of the tensor's
// pointer to its autograd record, and thus lives exactly as long as that.
struct Link {
  Record record;
  std::shared_ptr<Family> family;
  bool is_base;
  // For a view, when its history last agreed with that of the base.
  const void* history = nullptr;
  int64_t epoch = 0;

  void operator()(paddle::AbstractAutogradMeta*) { record.reset(), family.reset(); }

  // Whether a stock op has changed the view in place since, which the base knows nothing of.
  bool is_ahead(const Tensor& view) const { return autograd->history_of(view) != history; }
  bool is_stale() const { return epoch != family->epoch; }
};

Link* link_on(const Tensor& tensor) {
  return std::get_deleter<Link>(tensor.mutable_autograd_meta());
}

Record own_record(const Tensor& tensor) {
  const Link* const link = link_on(tensor);
  return link ? link->record : tensor.mutable_autograd_meta();
}

Link& attach(Tensor& tensor, const std::shared_ptr<Family>& family, bool is_base) {
  if (!tensor.get_autograd_meta()) autograd->add_record(tensor);
  Link* link = link_on(tensor);
  if (!link || link->family != family) {
    const Record record = own_record(tensor);
    tensor.set_autograd_meta(Record(record.get(), Link{record, family, is_base}));
    link = link_on(tensor);
  }
  link->history = autograd->history_of(tensor);
  link->epoch = family->epoch;
  if (is_base) family->base_record = link->record, family->base_history = link->history;
  return *link;
}

// The link of a tensor that is still part of its family. It leaves by getting other storage, and by
// having its stop_gradient changed, which asks for its history to be cut.
Link* member(const Tensor& tensor) {
  Link* const link = link_on(tensor);
  if (!link || storage_of(tensor).identity != link->family->storage) return nullptr;
  const bool was_tracked = (link->is_base ? link->family->base_history : link->history) != nullptr;
  if (!autograd->needs_gradient(tensor)) return was_tracked ? nullptr : link;
  return link->is_base || was_tracked || !autograd->is_leaf(tensor) ? link : nullptr;
}

// The base as a tensor, whether or not its Python object still lives.
class Base {
 public:
  Base(const std::shared_ptr<Family>& family, const Tensor& any_member)
      : object_(follow(family->base)) {
    if (!object_.is_none()) {
      tensor_ = &tensor_in(object_, "the base");
      const Link* const link = member(*tensor_);
      if (!link || link->family != family) tensor_ = nullptr;
      return;
    }
    const Description& layout = family->base_layout;
    stand_in_ = snapshot(any_member);
    narrow_snapshot(stand_in_, layout.view.layout(),
                    layout.placement.offset - placement_of(any_member).offset);
    stand_in_.set_autograd_meta(family->base_record);
    tensor_ = &stand_in_;
  }

  bool has_left() const { return !tensor_; }
  bool is_alive() const { return tensor_ && tensor_ != &stand_in_; }
  Tensor& tensor() { return *tensor_; }

 private:
  py::object object_;
  Tensor stand_in_;
  Tensor* tensor_;
};

// In elements from the start of the storage.
Layout layout_in_storage(const Tensor& tensor) {
  const View view = view_of(tensor, "a view");
  return {view.shape, view.strides, placement_of(tensor).offset / view.width()};
}

// Records `view` anew as what it is: a view of the base as that stands now.
void rebase(Tensor& view, const Tensor& base, const std::shared_ptr<Family>& family) {
  if (autograd->needs_gradient(base)) record_as_view(view, base);
  attach(view, family, false);
}

// The edges of a write to `target`, which is the result's own past.
std::vector<Edge> write_edges(const std::shared_ptr<const SavedCall>& write, const Tensor& target,
                              const Tensor* value) {
  std::vector<Edge> edges;
  if (autograd->needs_gradient(target)) edges.push_back({&target, {write, kByTarget}});
  if (value) edges.push_back({value, {write, kByValue}});
  return edges;
}

// Records on the base that `write`, a saved setitem, went through `view`.
void record_through(const Tensor& view, SavedCall write, const Tensor* value, Tensor& base,
                    const std::shared_ptr<Family>& family) {
  static const Op& op = find_op("setitem_through_view");
  write.op = &op;
  write.result = Description::of(base);
  write.save("x", write.result);
  write.save_layout_of(view);
  auto edges = write_edges(std::make_shared<SavedCall>(std::move(write)), base, value);
  if (!edges.empty()) autograd->record(base, std::move(edges));
  attach(base, family, true);
}

// Tells the base what a stock op has done to a view in place, as if by `view[...] = view`.
void fold_into_base(Tensor& view, Tensor& base, const std::shared_ptr<Family>& family) {
  SavedCall write(find_op("setitem"));
  write.save("value", Description::of(view));
  write.save("index", std::make_shared<Index>());
  record_through(view, std::move(write), &view, base, family);
  attach(view, family, false);
}

void require_writable(const Layout& view, const Layout& base) {
  if (view.shape.contains(0)) return;
  require(
      !view.may_overlap_itself() && !base.may_overlap_itself(),
      "x must not overlap itself, nor be a view of a tensor that does, in a write that needs a ",
      "gradient; write to a clone");
  const Extent inner = view.extent(), outer = base.extent();
  require(!base.shape.contains(0) && inner.lowest >= outer.lowest && inner.highest <= outer.highest,
          "x must lie inside the tensor that it is a view of, in a write that needs a gradient");
}

}  // namespace

void record_as_view(Tensor& view, const Tensor& base) {
  static const Op& op = find_op("as_strided");
  const auto saved = std::make_shared<SavedCall>(op);
  saved->save("x", Description::of(base));
  saved->save_layout_of(view);
  saved->result = Description::of(view);
  autograd->record(view, {{&base, {saved, 0}}});
}

void link_view(handle parent_object, handle view_object) {
  Tensor& parent = tensor_in(parent_object, "x");
  Tensor& view = tensor_in(view_object, "a view");
  const void* const storage = storage_of(parent).identity;
  if (!storage || storage != storage_of(view).identity || parent.dtype() != view.dtype() ||
      parent_object.is(view_object) || !has_gradients(from_paddle(parent.dtype(), "x"))) {
    return;
  }
  // A view taken under no_grad is cut off on purpose, as by detach.
  if (autograd->needs_gradient(parent) && !autograd->needs_gradient(view)) return;

  Link* link = member(parent);
  if (!link) {
    const auto family = std::make_shared<Family>();
    family->storage = storage;
    family->base = weak_reference(parent_object);
    link = &attach(parent, family, true);
  }
  Family& family = *link->family;
  if (link->is_base) {
    family.base_layout = Description::of(parent);
    family.notice_changes(parent);
  }
  Link& own = attach(view, link->family, false);
  if (!link->is_base) {
    // It knows exactly as much as its parent. No node has the address of a link.
    own.epoch = link->epoch;
    if (link->is_ahead(parent)) own.history = &own;
  }
  family.add(view_object);
}

void unlink_view(handle view) {
  Tensor& tensor = tensor_in(view, "x");
  tensor.set_autograd_meta(own_record(tensor));
}

bool base_needs_gradient(const Tensor& view) {
  const Link* const link = member(view);
  if (!link || link->is_base) return false;
  Base base(link->family, view);
  return !base.has_left() && autograd->needs_gradient(base.tensor()) &&
         !autograd->is_leaf(base.tensor());
}

TrackedWrite::TrackedWrite(handle target_object, const Layout& region, handle value)
    : target_(target_object), value_(value) {
  const Tensor& target = tensor_in(target_, "x");
  const Link* const link = member(target);
  if (!link) return;
  const std::shared_ptr<Family> family = link->family;
  Base base(family, target);
  if (base.has_left()) return;
  family->notice_changes(base.tensor());

  const Layout whole = layout_in_storage(target), base_layout = layout_in_storage(base.tensor());
  if (!link->is_base && base.is_alive() && autograd->needs_gradient(base.tensor()) &&
      autograd->is_leaf(base.tensor())) {
    const bool is_all = whole.shape == base_layout.shape && whole.strides == base_layout.strides;
    fail(is_all || value ? ErrorKind::kValue : ErrorKind::kLeafView,
         "x must not be a view of a leaf that needs a gradient; write under paddle.no_grad()");
  }

  const Layout written{region.shape, region.strides, whole.offset + region.offset};
  const auto require_known_order = [&](const Tensor& view, const Link& own) {
    if (!own.is_ahead(view)) return;
    require_writable(layout_in_storage(view), base_layout);
    if (!own.is_stale()) return;
    fail(ErrorKind::kDevice,
         "in-place ops of Paddle's have changed both a tensor and its view, in ",
         "an order that autograd cannot know; clone one of them first");
  };
  bool has_siblings = false;
  for (handle reference : family->views) {
    py::object object = follow(reference);
    if (object.is_none() || object.is(target_)) continue;
    has_siblings = true;
    const Tensor& view = tensor_in(object, "a view");
    const Link* const own = member(view);
    if (!own || own->family != family || !may_overlap(written, layout_in_storage(view))) continue;
    require_known_order(view, *own);
    touched_.push_back(std::move(object));
  }
  if (!link->is_base || !touched_.empty()) require_writable(whole, base_layout);
  if (!link->is_base) require_known_order(target, *link);
  if (base.is_alive() || has_siblings || link->is_stale()) family_ = family;
}

void TrackedWrite::record(const std::shared_ptr<const SavedCall>& write) {
  Tensor& target = tensor_in(target_, "x");
  const Tensor* const value = value_ ? &tensor_in(value_, "value") : nullptr;
  const auto record_on_target = [&] {
    auto edges = write_edges(write, target, value);
    if (!edges.empty()) autograd->record(target, std::move(edges));
  };
  // Other threads have run since the write was checked.
  const Link* const link = member(target);
  std::optional<Base> base;
  if (link && link->family == family_) base.emplace(family_, target);
  if (!base || base->has_left()) {
    unlink_view(target_);
    return record_on_target();
  }

  // First the base learns all that its views know, so that they can be recorded anew from it.
  const bool is_base = link->is_base;
  Tensor& base_tensor = is_base ? target : base->tensor();
  bool is_behind = !is_base && link->is_stale();
  if (!is_base && link->is_ahead(target)) fold_into_base(target, base_tensor, family_);
  for (handle object : touched_) {
    Tensor& view = tensor_in(object, "a view");
    if (const Link* own = member(view); own && own->is_ahead(view)) {
      fold_into_base(view, base_tensor, family_);
      is_behind = !is_base;
    }
  }
  if (is_behind) rebase(target, base_tensor, family_);

  if (is_base) {
    record_on_target();
  } else if (value == &base_tensor) {
    // The value must still have its old history when the second of the two nodes is made.
    record_on_target();
    record_through(target, *write, value, base_tensor, family_);
  } else {
    record_through(target, *write, value, base_tensor, family_);
    record_on_target();
  }
  attach(target, family_, is_base);
  for (handle object : touched_) {
    if (Tensor& view = tensor_in(object, "a view"); member(view))
      rebase(view, base_tensor, family_);
  }
}

}  // namespace safeops::glue
