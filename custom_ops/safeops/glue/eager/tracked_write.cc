#include "safeops/glue/eager/tracked_write.h"

#include "safeops/glue/autograd/backward_pass.h"
#include "safeops/glue/eager/history_limit.h"
#include "safeops/glue/eager/view_history.h"
#include "safeops/tensor/overlap.h"

namespace safeops::glue {
namespace {

// A value whose graph has been freed is that of a step's result, or is computed from one.
constexpr size_t kNodesNearValue = 16;

Extent bytes_of(const View& view, int64_t offset) {
  const Extent elements = view.layout().extent();
  return {offset + elements.lowest * view.width(), offset + (elements.highest + 1) * view.width()};
}

void require_writable(const Tensor& target, const Tensor& base) {
  const View view = view_of(target, "x"), whole = view_of(base, "x");
  if (view.empty()) return;
  require(
      !view.layout().may_overlap_itself() && !whole.layout().may_overlap_itself(),
      "x must not overlap itself, nor be a view of a tensor that does, in a write that needs a ",
      "gradient; write to a clone");
  const Extent inner = bytes_of(view, placement_of(target).offset),
               outer = bytes_of(whole, placement_of(base).offset);
  require(!whole.empty() && inner.lowest >= outer.lowest && inner.highest <= outer.highest,
          "x must lie inside the tensor that it is a view of, in a write that needs a gradient");
}

Link* view_in(const std::shared_ptr<ViewGroup>& group, const Tensor& tensor) {
  Link* const link = tensor.defined() ? member(tensor) : nullptr;
  return link && !link->is_base && link->group == group ? link : nullptr;
}

bool is_trained_leaf(Base& base) {
  return base.is_alive() && autograd::needs_gradient(base.tensor()) &&
         autograd::is_leaf(base.tensor());
}

// Tells the group of a write that the base has in its history.
void announce(const std::shared_ptr<ViewGroup>& group, const Tensor& base, bool was_tracked,
              bool is_direct, const Tensors& up_to_date = {}) {
  if (!autograd::needs_gradient(base)) return;
  if (!was_tracked) {
    group->is_base_adopted = !is_direct;
    watch_adopted(group);
    if (python_side.errors && !python_side.errors.is_none()) {
      group->origin = py::str(python_side.errors.attr("users_line")());
      autograd::note_origin(base, group->origin);
    }
  }
  group->publish(base, up_to_date);
  if (group->is_base_adopted && !is_direct) HistoryLimit::note_write(base, group->origin);
}

// Without the patch, stock's in-place ops change a member and tell no other. This makes up for it.
void learn_of_unseen_writes(const std::shared_ptr<ViewGroup>& group, Base& base) {
  Tensor& whole = base.tensor();
  const bool was_tracked = group->base_history,
             has_changed =
                 !autograd::is_leaf(whole) && autograd::history_of(whole) != group->base_history;
  Tensors ahead;
  for (Tensor& view : group->views_in_use()) {
    const Link* const link = view_in(group, view);
    if (!link || !link->is_ahead(view)) continue;
    if (has_changed) {
      fail(ErrorKind::kDevice,
           "in-place ops of Paddle's have changed both a tensor and its view, in ",
           "an order that autograd cannot know; clone one of them first");
    }
    require_writable(view, whole);
    ahead.push_back(std::move(view));
  }
  for (const Tensor& view : ahead) record_overlay(view, whole);
  if (has_changed || !ahead.empty()) announce(group, whole, was_tracked, has_changed);
}

// Notes a change of history that no other member needs to hear of.
void note_history(Link& link, const Tensor& tensor) {
  (link.is_base ? link.group->base_history : link.history) = autograd::history_of(tensor);
}

}  // namespace

bool base_needs_gradient(const Tensor& view) {
  const Link* const link = member(view);
  if (!link || link->is_base) return false;
  Base base(link->group, view);
  return !base.has_left() && autograd::needs_gradient(base.tensor()) &&
         !autograd::is_leaf(base.tensor());
}

void follow_reshape(handle object) {
  const Tensor& target = tensor_in(object, "x");
  Link* const link = member(target);
  if (!link) return;
  if (link->is_base) link->group->base_layout = SavedCall::Description::of(target);
  note_history(*link, target);
}

TrackedWrite::TrackedWrite(handle target_object, const Layout& region, Tensors operands,
                           long holders)
    : target_(target_object), region_(region), operands_(std::move(operands)) {
  const Tensor& target = tensor_in(target_, "x");
  const Link* const link = member(target);
  require(link ? !link->group->has_unknown_base : !is_unlinked_view(target, holders),
          "x must not be a view that Paddle made without the patch, in a write that needs a ",
          "gradient; take the view after patch(), or write to a clone");
  history_before_ = autograd::history_of(target);
  if (!link || link->group.use_count() == 1) return;
  const std::shared_ptr<ViewGroup> group = link->group;
  Base base(group, target);
  if (base.has_left() || !(link->is_base || concerns(base))) return;

  if (!is_trained_leaf(base)) learn_of_unseen_writes(group, base);
  require_writable(target, base.tensor());
  history_before_ = autograd::history_of(target);
  group_ = group, version_before_ = group->version;
  for (const WeakTensor& each : group->observed) {
    Tensor view = each.lock();
    Link* const other = view_in(group, view);
    if (!other || other == link || !other->hooked_history) continue;
    // A hook that nothing has used yet moves on with its view.
    const bool is_listed = std::any_of(hooked_.begin(), hooked_.end(), [&](const Tensor& listed) {
      return listed.impl() == view.impl();
    });
    if (is_listed || (other->hooked_history == other->history && autograd::can_move_hooks(view))) {
      continue;
    }
    if (view.dtype() == target.dtype() && !layout_in_storage(view).may_overlap_itself()) {
      hooked_.push_back(std::move(view));
    } else {
      other->hooked_history = nullptr;
    }
  }
}

bool TrackedWrite::concerns(Base& base) const {
  const auto any_operand = [&](const auto& holds) {
    return std::any_of(operands_.begin(), operands_.end(), holds);
  };
  if (!autograd::needs_gradient(base.tensor())) {
    // A frozen parameter must stay a leaf. And a history that has been freed is of no use to a
    // base.
    return !base.is_parameter() &&
           !any_operand([](const Tensor& x) { return autograd::is_spent(x, kNodesNearValue); });
  }
  if (!is_trained_leaf(base)) return true;
  // In the backward pass, recompute runs a block again on leaves that stand for its inputs.
  if (BackwardPass::is_running() && !base.is_parameter()) return true;
  // The write gives the leaf new values, as `weight[0][1] = 0` is meant to. No gradient is lost
  // unless they come from another tensor. Its `grad` does not count, though stock tracks that.
  Tensors own{base.tensor()};
  if (const py::object gradient = base.gradient(); !gradient.is_none()) {
    own.push_back(tensor_in(gradient, "the gradient"));
  }
  require(!any_operand([&](const Tensor& x) {
    return !autograd::derives_only_from(x, own, kNodesNearValue);
  }),
          "x must not be a view of a leaf that needs a gradient, where the value needs one too; ",
          "write to a clone of the leaf, or write value.detach()");
  return false;
}

void TrackedWrite::record(const std::shared_ptr<const SavedCall>& write) { spread(write); }

void TrackedWrite::follow_stock_op() {
  if (group_ && group_->version != version_before_) return;  // one of our ops has served it
  if (autograd::history_of(tensor_in(target_, "x")) != history_before_) spread(nullptr);
}

void TrackedWrite::spread(const std::shared_ptr<const SavedCall>& write) {
  Tensor& target = tensor_in(target_, "x");
  const Tensor* const value = operands_.empty() ? nullptr : &operands_[0];
  // Other threads have run since the write was checked.
  Link* const link = member(target);
  std::optional<Base> base;
  if (link && link->group == group_) base.emplace(group_, target);
  if (!base || base->has_left()) {
    if (link && !link->is_base) unlink_view(target_);
    if (write) record_write(target, write, value);
    if (link) note_history(*link, target);
    return;
  }

  // The base can take our write directly, unless that would pass the target's hook by.
  Tensor& whole = link->is_base ? target : base->tensor();
  const bool was_tracked = group_->base_history || is_trained_leaf(*base),
             is_on_target =
                 !write || link->is_base || link->hooked_history || target.dtype() != whole.dtype();
  std::vector<Tensor*> changed{is_on_target ? &target : &whole};
  Layout written = region_;
  written.offset += layout_in_storage(target).offset;
  for (Tensor& view : hooked_) {
    if (may_overlap(written, layout_in_storage(view))) changed.push_back(&view);
  }
  // The value may be one of these, and must have its old history until the last node is made.
  std::stable_partition(changed.begin(), changed.end(), [&](const Tensor* x) {
    return !value || x->get_autograd_meta() != value->get_autograd_meta();
  });
  for (Tensor* const tensor : changed) {
    if (tensor == &target) {
      if (write) record_write(target, write, value);
    } else if (write) {
      record_write_through(target, *write, value, *tensor);
    } else {
      record_overlay(target, *tensor);
    }
  }
  if (is_on_target && !link->is_base) {
    record_overlay(target, whole);
    link->hooked_history = nullptr;
    note_history(*link, target);
    link->is_adopted |= !history_before_ && !was_tracked;
  }
  announce(group_, whole, was_tracked, link->is_base, hooked_);
}

}  // namespace safeops::glue
