#pragma once

#include "core/walk.h"

namespace safeops {

inline constexpr int kSource = 0;
inline constexpr int kTarget = 1;

// A copy between two non-empty views of one shape, with axes merged and ordered so that the
// target is written in ascending address order.
struct CopyPlan {
  Walk<2> walk;
  const char* source;
  char* target;
  int width;

  CopyPlan(const View& from, const View& to) : walk(walk_over(from, to)), width(from.width()) {
    std::array<char*, 2> origins{from.data, to.data};
    walk.make_ascending(kTarget, origins);
    walk = walk.ordered_by(kTarget);
    source = origins[kSource];
    target = origins[kTarget];
  }

  // Whether the innermost axis is dense on both sides.
  bool has_dense_rows() const {
    if (walk.rank == 0) return false;
    const Axis<2>& inner = walk.axes[walk.rank - 1];
    return inner.step[kSource] == width && inner.step[kTarget] == width;
  }

  // The outer axis along which the source is densest, if it is denser there than along the
  // innermost one: such a copy is a transpose. Otherwise -1.
  int transposed_axis() const {
    if (walk.rank < 2) return -1;
    int found = -1;
    int64_t finest = magnitude(walk.axes[walk.rank - 1].step[kSource]);
    for (int i = 0; i < walk.rank - 1; ++i) {
      const int64_t step = magnitude(walk.axes[i].step[kSource]);
      if (step != 0 && step < finest) {
        found = i;
        finest = step;
      }
    }
    return found;
  }
};

}  // namespace safeops
