// The gradients that our nodes have handed to the engine in one backward pass, and that still wait
// there for the node that they are meant for.
//
// The engine keeps the first gradient that arrives for a tensor, and adds the others to it in
// place. A slice can do that itself and touch only its own elements, where it would otherwise make
// and add a gradient of the tensor's whole size. So T slices of one tensor cost one such gradient,
// not T. A slice of a tensor that was written to may run long before any gradient for that version
// exists. It then leaves its share here, and the write's node adds it when its turn comes.
#pragma once

#include <memory>
#include <unordered_map>
#include <utility>

#include "safeops/glue/autograd/saved_call.h"

namespace safeops::glue {

// Lives on the stack around a call of the engine, which runs all nodes in that thread. Nothing thus
// outlasts a pass, even one that fails, and a pass within a pass has its own. Without one, nodes
// give whole gradients.
class BackwardPass {
 public:
  // One of the gradients that a node takes.
  struct Destination {
    std::shared_ptr<const void> node;
    std::pair<size_t, size_t> slot_and_rank;
  };

  // The gradient of a view, and the map that puts it in its place.
  struct Share {
    LinearMap map;
    Tensor gradient;
  };

  static bool is_running() { return current_; }

  BackwardPass() : outer_(std::exchange(current_, this)) {}
  BackwardPass(const BackwardPass&) = delete;
  ~BackwardPass() { current_ = outer_; }

  // The pass that runs the node whose stack frame this is, or null. The engine calls all nodes of a
  // pass at one depth, which tells them from those of an inner pass that began unannounced.
  static BackwardPass* of_node(const void* frame) {
    if (current_ && !current_->frame_) current_->frame_ = frame;
    return current_ && current_->frame_ == frame ? current_ : nullptr;
  }

  void remember(const Destination& to, const Tensor& gradient) {
    // A gradient that is no longer held was added to an earlier one, or has been used.
    Entry* free = nullptr;
    for (Entry& entry : entries_) {
      if (entry.gradient.expired() || entry.gradient.lock() == gradient.impl()) {
        free = &entry;
        entry.gradient.reset();
      } else if (entry.is_for(to)) {
        return;
      }
    }
    if (!free) free = &entries_[evictions_++ % std::size(entries_)];
    *free = {to.node, to.slot_and_rank, gradient.impl()};
  }

  void leave_for(const void* node, Share share) { shares_[node].push_back(std::move(share)); }

  std::vector<Share> take_shares(const void* node) {
    if (shares_.empty()) return {};
    auto found = shares_.extract(node);
    return found ? std::move(found.mapped()) : std::vector<Share>();
  }

  // The sum so far, if it is a tensor of ours that only the engine can see. Otherwise undefined.
  Tensor sum_for(const Destination& to) const {
    for (const Entry& entry : entries_) {
      if (entry.gradient.use_count() != 1 || !entry.is_for(to)) continue;
      Tensor sum(entry.gradient.lock());
      if (storage_of(sum).holders == 1) return sum;
    }
    return {};
  }

 private:
  struct Entry {
    std::weak_ptr<const void> node;
    std::pair<size_t, size_t> slot_and_rank;
    std::weak_ptr<phi::TensorBase> gradient;

    bool is_for(const Destination& to) const {
      return slot_and_rank == to.slot_and_rank && node.lock() == to.node;
    }
  };

  static inline thread_local BackwardPass* current_ = nullptr;

  BackwardPass* const outer_;
  const void* frame_ = nullptr;
  Entry entries_[8];  // for as many tensors whose slices are used in turns
  size_t evictions_ = 0;
  std::unordered_map<const void*, std::vector<Share>> shares_;
};

}  // namespace safeops::glue
