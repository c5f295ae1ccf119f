// Limits the history that buffers take on from writes to their views.
//
// In stock such a buffer stays a constant, so a loop that logs its results there needs no more
// memory from step to step. Here it keeps their graphs, since a backward pass may yet follow.
// Nothing tells the two kinds of program apart but that pass, so past the limit the old graphs are
// freed, and a pass that needs them raises.
#pragma once

#include <deque>
#include <map>

#include "safeops/glue/autograd/autograd.h"

namespace safeops::glue {

// There is one for each device and not for each buffer, since several logs may keep one graph.
class HistoryLimit {
 public:
  // Only under the patch, without which nothing would stop paddle.grad.
  static inline bool is_on = false;

  // After each write through a view. `origin` is the user's line of the buffer's first.
  static void note_write(const Tensor& buffer, const std::string& origin) {
    static auto& limits = *new std::map<phi::Place, HistoryLimit>;
    if (!is_on) return;
    autograd::note_origin(buffer, origin);
    limits[buffer.place()].add(buffer);
  }

 private:
  static constexpr int64_t kBytes = int64_t{256} << 20;
  // A few large graphs are more likely the parts of one loss than a log.
  static constexpr size_t kWritesKept = 4;

  struct Write {
    autograd::WeakHistory node;
    int64_t level;  // the memory in use then, and all that had been freed here
  };

  void add(const Tensor& buffer) {
    const int64_t allocated = autograd::allocated_bytes(buffer.place()), level = allocated + freed_;
    forget_expired();
    if (writes_.empty()) allowed_ = kBytes;
    writes_.push_back({autograd::hold_history(buffer), level});
    const int64_t growth = level - writes_.front().level;
    if (growth <= allowed_) return;

    std::vector<autograd::WeakHistory> nodes;
    size_t old = 0;
    sweep();
    for (const Write& write : writes_) {
      nodes.push_back(write.node);
      if (level - write.level > kBytes / 4 && nodes.size() + kWritesKept <= writes_.size()) {
        old = nodes.size();
      }
    }
    // Taken out first, since freeing a graph can run Python code that comes back here.
    std::deque<Write> writes = std::exchange(writes_, {});
    if (old > 0 && autograd::drop_if_kept_alone(buffer, nodes, old)) {
      writes.erase(writes.begin(), writes.begin() + old);
      freed_ += allocated - autograd::allocated_bytes(buffer.place()), allowed_ = kBytes;
    } else if (writes.size() > kWritesKept) {
      allowed_ = growth + growth / 4;  // so that the searches take linear time in all
    }
    writes_ = std::move(writes);
  }

  void forget_expired() {
    while (!writes_.empty() && writes_.front().node.expired()) writes_.pop_front();
    if (writes_.size() >= size_before_sweep_) sweep();
  }

  void sweep() {
    const auto has_expired = [](const Write& write) { return write.node.expired(); };
    writes_.erase(std::remove_if(writes_.begin(), writes_.end(), has_expired), writes_.end());
    size_before_sweep_ = 2 * writes_.size() + 64;
  }

  std::deque<Write> writes_;
  size_t size_before_sweep_ = 64;
  int64_t freed_ = 0, allowed_ = kBytes;
};

}  // namespace safeops::glue
