// Walk, a loop nest over N operands of one shape, with a byte step per axis and operand. Every
// strided kernel gets its work in this form, because axes of size 1 are dropped and neighbours that
// form one run are merged, as in NumPy's nditer. cpu/cursor.h and offset_calculator.h turn a walk
// into addresses.
#pragma once

#include <array>

#include "safeops/tensor/view.h"

namespace safeops {

// One more than a tensor has, for kernels that split each element into parts.
inline constexpr int kMaxAxes = kMaxRank + 1;

template <int N>
struct Axis {
  int64_t size;
  int64_t step[N];  // in bytes, per operand
};

template <int N>
struct Walk {
  int rank = 0;
  Axis<N> axes[kMaxAxes] = {};  // outermost first

  int64_t count() const {
    int64_t count = 1;
    for (int i = 0; i < rank; ++i) count *= axes[i].size;
    return count;
  }

  // Adds an innermost axis, or lengthens the last one where the two form a single run.
  void append(const Axis<N>& axis) {
    if (axis.size == 1) return;
    bool continues = rank > 0;
    for (int k = 0; continues && k < N; ++k) {
      continues = axes[rank - 1].step[k] == axis.step[k] * axis.size;
    }
    const int64_t outer_size = continues ? axes[--rank].size : 1;
    axes[rank] = axis;
    axes[rank++].size *= outer_size;
  }

  Axis<N> remove(int index) {
    const Axis<N> axis = axes[index];
    for (--rank; index < rank; ++index) axes[index] = axes[index + 1];
    return axis;
  }

  // A walk of rank 0 has one element, and so acts as if it had an axis of size 1.
  Axis<N> innermost() const {
    if (rank > 0) return axes[rank - 1];
    return {1, {}};
  }

  Axis<N> remove_innermost() { return rank > 0 ? remove(rank - 1) : innermost(); }

  // One operand's own walk, which may merge further.
  Walk<1> only(int operand) const {
    Walk<1> walk;
    for (int i = 0; i < rank; ++i) {
      const Axis<1> axis = {axes[i].size, {axes[i].step[operand]}};
      walk.append(axis);
    }
    return walk;
  }

  // The same elements in the order in which one operand lies in memory.
  Walk ordered_by(int operand) const {
    Walk rest = *this, ordered;
    while (rest.rank > 0) {
      int widest = 0;
      for (int i = 1; i < rest.rank; ++i) {
        if (magnitude(rest.axes[i].step[operand]) > magnitude(rest.axes[widest].step[operand])) {
          widest = i;
        }
      }
      ordered.append(rest.remove(widest));
    }
    return ordered;
  }

  // Reverses each axis on which `operand` runs backwards, and moves the origins to match.
  void make_ascending(int operand, std::array<char*, size_t{N}>& origins) {
    for (int i = 0; i < rank; ++i) {
      if (axes[i].step[operand] >= 0) continue;
      for (int k = 0; k < N; ++k) {
        origins[k] += (axes[i].size - 1) * axes[i].step[k];
        axes[i].step[k] = -axes[i].step[k];
      }
    }
  }

  // The farthest that any operand gets from its origin, in bytes.
  int64_t reach() const {
    int64_t farthest = 0;
    for (int k = 0; k < N; ++k) {
      int64_t span = 0;
      for (int i = 0; i < rank; ++i) span += (axes[i].size - 1) * magnitude(axes[i].step[k]);
      farthest = max_of(farthest, span);
    }
    return farthest;
  }
};

// Returns the walk that visits non-empty views of one shape together, in row-major order.
template <class... Rest>
Walk<1 + sizeof...(Rest)> walk_over(const View& first, const Rest&... rest) {
  Walk<1 + sizeof...(Rest)> walk;
  for (int axis = 0; axis < first.rank(); ++axis) {
    if (first.shape[axis] == 1) continue;  // its stride is arbitrary
    walk.append({first.shape[axis], {first.byte_stride(axis), rest.byte_stride(axis)...}});
  }
  return walk;
}

}  // namespace safeops
