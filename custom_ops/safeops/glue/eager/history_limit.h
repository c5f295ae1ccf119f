// Limits the history that a buffer takes on from writes to its views.
//
// In stock such a buffer stays a constant, so a loop that logs its results there needs no more
// memory from step to step. Here it keeps their graphs, since a backward pass may yet follow.
// Nothing tells the two kinds of program apart but that pass, so past the limit the old graphs are
// freed, and a pass that needs them raises.
#pragma once

#include "safeops/glue/autograd/autograd.h"

namespace safeops::glue {

class HistoryLimit {
 public:
  // Only under the patch, without which nothing would stop paddle.grad.
  static inline bool is_on = false;

  // After each write through a view. `origin` is the user's line of the first.
  void note_write(const Tensor& buffer, const std::string& origin) {
    if (!is_on) return;
    const int64_t allocated = autograd::allocated_bytes(buffer.place());
    if (writes_.empty()) start_ = allocated, allowed_ = kBytes;
    writes_.push_back(autograd::hold_history(buffer));
    const int64_t growth = allocated - start_;
    if (writes_.size() <= kWritesKept || growth <= allowed_) return;
    if (autograd::drop_if_kept_alone(buffer, writes_, kWritesKept, origin)) {
      writes_.erase(writes_.begin(), writes_.end() - kWritesKept);
      start_ = autograd::allocated_bytes(buffer.place()), allowed_ = kBytes;
    } else {
      allowed_ = growth + growth / 4;  // so that the searches take linear time in all
    }
  }

 private:
  static constexpr int64_t kBytes = int64_t{256} << 20;
  // A few large graphs are more likely the parts of one loss than a log.
  static constexpr size_t kWritesKept = 4;

  std::vector<autograd::WeakHistory> writes_;
  int64_t start_ = 0, allowed_ = 0;
};

}  // namespace safeops::glue
