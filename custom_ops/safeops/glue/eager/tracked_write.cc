#include "safeops/glue/eager/tracked_write.h"

namespace safeops::glue {
namespace {

using Description = SavedCall::Description;

// The derivatives of every write. See ops/indexing/write_op.h.
constexpr int kByTarget = 0, kByValue = 1;

// A value whose graph has been freed is that of a step's result, or is computed from one.
constexpr size_t kNodesNearValue = 16;

// The edges of a write to `target`, which is the result's own past.
void record_write(Tensor& target, const std::shared_ptr<const SavedCall>& write,
                  const Tensor* value) {
  std::vector<Edge> edges;
  if (autograd::needs_gradient(target)) edges.push_back({&target, {write, kByTarget}});
  if (value) edges.push_back({value, {write, kByValue}});
  if (!edges.empty()) autograd::record(target, std::move(edges));
}

// The saved call of `tensor[...] = tensor`, which stands for whatever a stock op has done in place.
SavedCall self_assignment(const Tensor& tensor) {
  static const Op& op = find_op("setitem");
  SavedCall write(op);
  write.save("value", Description::of(tensor));
  write.save("index", std::make_shared<Index>());
  return write;
}

// Records on `other`, which shares the storage of `target`, that `write` went through the target.
void record_through(const Tensor& target, SavedCall write, const Tensor* value, Tensor& other,
                    const std::shared_ptr<ViewGroup>& group, bool is_base) {
  write.op = write.op->through_view.get();
  write.result = Description::of(other);
  write.save("x", write.result);
  write.save_layout_of(target);
  const bool was_tracked = autograd::needs_gradient(other);
  record_write(other, std::make_shared<SavedCall>(std::move(write)), value);
  attach(other, group, is_base);
  if (value && !was_tracked) adopt(other, group, is_base);
}

void fold_into_base(Tensor& view, Tensor& base, const std::shared_ptr<ViewGroup>& group) {
  record_through(view, self_assignment(view), &view, base, group, true);
  attach(view, group, false);
}

// Records `view` anew as what it is: a view of the base as that stands now.
void rebase(Tensor& view, const Tensor& base, const std::shared_ptr<ViewGroup>& group) {
  const bool was_tracked = autograd::needs_gradient(view),
             is_tracked = autograd::needs_gradient(base);
  if (is_tracked) record_as_view(view, base);
  attach(view, group, false);
  if (is_tracked && !was_tracked) adopt(view, group, false);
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
  Description x = Description::of(base);
  x.is_nhwc_leaf = base.layout() == phi::DataLayout::NHWC && autograd::is_leaf(base);
  saved->save("x", x);
  saved->save_layout_of(view);
  saved->result = Description::of(view);
  autograd::record(view, {{&base, {saved, 0}}});
}

bool base_needs_gradient(const Tensor& view) {
  const Link* const link = member(view);
  if (!link || link->is_base) return false;
  Base base(link->group, view);
  return !base.has_left() && autograd::needs_gradient(base.tensor()) &&
         !autograd::is_leaf(base.tensor());
}

TrackedWrite::TrackedWrite(handle target_object, const Layout& region, handle value)
    : target_(target_object), value_(value) {
  const Tensor& target = tensor_in(target_, "x");
  const Link* const link = member(target);
  if (!link) return;
  const std::shared_ptr<ViewGroup> group = link->group;
  Base base(group, target);
  if (base.has_left()) return;
  group->notice_changes(base.tensor());

  if (!link->is_base && !autograd::needs_gradient(base.tensor())) {
    // A frozen parameter must stay a leaf. And a history that has been freed is of no use to a
    // base.
    if (base.is_parameter()) return;
    if (value && autograd::is_spent(tensor_in(value, "value"), kNodesNearValue)) return;
  } else if (!link->is_base && base.is_alive() && autograd::is_leaf(base.tensor())) {
    fail(link->is_whole ? ErrorKind::kValue : ErrorKind::kLeafView,
         "x must not be a view of a leaf that needs a gradient; write under paddle.no_grad()");
  }

  const Layout whole = layout_in_storage(target), base_layout = layout_in_storage(base.tensor());
  const auto require_known_order = [&](const Tensor& view, const Link& view_link) {
    if (!view_link.is_ahead(view)) return;
    require_writable(layout_in_storage(view), base_layout);
    if (!view_link.is_stale()) return;
    fail(ErrorKind::kDevice,
         "in-place ops of Paddle's have changed both a tensor and its view, in ",
         "an order that autograd cannot know; clone one of them first");
  };
  const Layout written{region.shape, region.strides, whole.offset + region.offset};
  for (py::object& object : group->views_that_may_overlap(written)) {
    const Tensor& view = tensor_in(object, "a view");
    const Link* const view_link = object.is(target_) ? nullptr : member(view);
    if (!view_link || view_link->group != group) continue;
    require_known_order(view, *view_link);
    touched_.push_back(std::move(object));
  }
  if (!link->is_base || !touched_.empty()) require_writable(whole, base_layout);
  if (!link->is_base) require_known_order(target, *link);
  if (base.is_alive() || group->size() > 1 || link->is_stale()) group_ = group;
}

void TrackedWrite::record(const std::shared_ptr<const SavedCall>& write) {
  Tensor& target = tensor_in(target_, "x");
  spread(*write,
         [&] { record_write(target, write, value_ ? &tensor_in(value_, "value") : nullptr); });
}

void TrackedWrite::follow_stock_op(handle object, bool changes_values) {
  Tensor& target = tensor_in(object, "x");
  const Link* const link = member(target);
  if (!link) return;
  const std::shared_ptr<ViewGroup> group = link->group;
  const bool is_base = link->is_base;
  if (is_base) group->base_layout = Description::of(target);
  if (autograd::history_of(target) == (is_base ? group->base_history : link->history)) return;
  if (!is_base && link->is_stale()) return;

  attach(target, group, is_base);
  if (!changes_values) return;
  try {
    TrackedWrite(object, view_of(target, "x").layout(), object).spread(self_assignment(target), [] {
    });
  } catch (const Error&) {
    unlink_view(object);
  }
}

void TrackedWrite::spread(const SavedCall& write, FunctionRef<void()> record_on_target) {
  Tensor& target = tensor_in(target_, "x");
  // Other threads have run since the write was checked.
  const Link* const link = member(target);
  std::optional<Base> base;
  if (link && link->group == group_) base.emplace(group_, target);
  if (!base || base->has_left()) {
    unlink_view(target_);
    return record_on_target();
  }

  // First the base learns all that its views know, so that they can be recorded anew from it.
  const bool is_base = link->is_base;
  Tensor& base_tensor = is_base ? target : base->tensor();
  bool is_behind = !is_base && link->is_stale(), has_folded = false;
  if (!is_base && link->is_ahead(target))
    fold_into_base(target, base_tensor, group_), has_folded = true;
  for (handle object : touched_) {
    Tensor& view = tensor_in(object, "a view");
    if (const Link* view_link = member(view); view_link && view_link->is_ahead(view)) {
      fold_into_base(view, base_tensor, group_);
      has_folded = true, is_behind = !is_base;
    }
  }
  if (is_behind) rebase(target, base_tensor, group_);

  // Each of these either has the write added to its own history, or is recorded anew from the base.
  // The second keeps it derived from the base for paddle.grad, but costs a gradient of the base's
  // size. So the target gets it only if it is as large.
  std::vector<Tensor*> extended, replaced;
  const bool follows_base = !is_base && base->is_alive() && !link->is_observed &&
                            !value_.is(target_) && target.numel() == base_tensor.numel();
  (follows_base ? replaced : extended).push_back(&target);
  if (!is_base) extended.push_back(&base_tensor);
  for (handle object : touched_) {
    Tensor& view = tensor_in(object, "a view");
    const Link* const view_link = member(view);
    if (!view_link) continue;
    const bool keeps_history = view_link->is_observed && !has_folded && !view_link->is_stale() &&
                               !layout_in_storage(view).may_overlap_itself();
    (keeps_history ? extended : replaced).push_back(&view);
  }

  // The value may be one of these, and must have its old history until the last node is made.
  const Tensor* const value = value_ ? &tensor_in(value_, "value") : nullptr;
  std::stable_partition(extended.begin(), extended.end(), [&](Tensor* x) { return x != value; });
  for (Tensor* const tensor : extended) {
    if (tensor != &target) {
      record_through(target, write, value, *tensor, group_, tensor == &base_tensor);
      continue;
    }
    record_on_target();
    attach(target, group_, is_base);
  }
  for (Tensor* const view : replaced) rebase(*view, base_tensor, group_);
}

}  // namespace safeops::glue
