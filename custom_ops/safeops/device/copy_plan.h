// CopyPlan, the argument of the strided copy kernels in kernels/copy/. Device::copy builds it, so
// that both devices get their axes merged and ordered in the same way.
#pragma once

#include "safeops/tensor/walk.h"

namespace safeops {

// The operands of a copy's Walk<2>.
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

  // For a walk that is in that order already.
  CopyPlan(const Walk<2>& walk, const char* source, char* target, int width)
      : walk(walk), source(source), target(target), width(width) {}

  // Whether the innermost axis is dense on both sides.
  bool has_dense_rows() const {
    const Axis<2> inner = walk.innermost();
    return inner.step[kSource] == width && inner.step[kTarget] == width;
  }

  // The bitwise or of both origins and all steps of `axes`. Its lowest set bit is the alignment
  // that every address has.
  int64_t address_bits(const Walk<2>& axes) const {
    int64_t bits = reinterpret_cast<intptr_t>(source) | reinterpret_cast<intptr_t>(target);
    for (int i = 0; i < axes.rank; ++i)
      bits |= axes.axes[i].step[kSource] | axes.axes[i].step[kTarget];
    return bits;
  }

  // The outer axis along which the source is densest, if it is denser there than along the
  // innermost one: such a copy is a transpose. Otherwise -1.
  int transposed_axis() const {
    int found = -1;
    int64_t finest = magnitude(walk.innermost().step[kSource]);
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
