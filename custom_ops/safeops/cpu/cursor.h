// How CPU kernels iterate over a Walk (tensor/walk.h): by adding steps rather than by dividing each
// position. CUDA threads have no previous position, and use tensor/offset_calculator.h.
#pragma once

#include "safeops/tensor/walk.h"

namespace safeops::cpu {

// Steps through a walk like an odometer: it divides only to find its starting position.
template <int N>
class Cursor {
 public:
  explicit Cursor(const Walk<N>& walk, int64_t position = 0) : walk_(walk) {
    for (int i = walk.rank - 1; position > 0; --i) {
      index_[i] = position % walk.axes[i].size;
      position /= walk.axes[i].size;
      for (int k = 0; k < N; ++k) offset_[k] += index_[i] * walk.axes[i].step[k];
    }
  }

  int64_t offset(int operand = 0) const { return offset_[operand]; }

  // Wraps from the last position to the first.
  void advance() {
    for (int i = walk_.rank - 1; i >= 0; --i) {
      const Axis<N>& axis = walk_.axes[i];
      const bool carries = ++index_[i] == axis.size;
      for (int k = 0; k < N; ++k) offset_[k] += axis.step[k] * (carries ? 1 - axis.size : 1);
      if (!carries) return;
      index_[i] = 0;
    }
  }

 private:
  const Walk<N>& walk_;
  int64_t index_[kMaxAxes] = {};
  int64_t offset_[N] = {};
};

// A walk split into its innermost axis and the rest, so that a kernel can loop over whole runs of
// the innermost one.
template <int N>
struct Runs {
  Walk<N> outer;
  Axis<N> inner;

  explicit Runs(const Walk<N>& walk) : outer(walk), inner(outer.remove_innermost()) {}

  // Calls body(offsets, count) for each run, or part of one, in positions [begin, end).
  template <class Body>
  void for_each(int64_t begin, int64_t end, const Body& body) const {
    Cursor<N> cursor(outer, begin == 0 ? 0 : begin / inner.size);
    for (int64_t skip = begin == 0 ? 0 : begin % inner.size; begin < end; skip = 0) {
      const int64_t count = min_of(inner.size - skip, end - begin);
      int64_t offsets[N];
      for (int k = 0; k < N; ++k) offsets[k] = cursor.offset(k) + skip * inner.step[k];
      body(offsets, count);
      begin += count;
      cursor.advance();
    }
  }
};

}  // namespace safeops::cpu
