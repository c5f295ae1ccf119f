// OffsetCalculator, which maps a row-major position in a Walk to each operand's byte offset without
// a hardware division. CUDA kernels take one by value to address strided views. CPU loops mostly
// step with cpu/cursor.h instead, and offsets.h is the public way to make one.
#pragma once

#include "safeops/base/divider.h"
#include "safeops/tensor/walk.h"

namespace safeops {

// `Index` is uint64_t, or uint32_t where fits_32_bits says so. Strides may be negative or zero.
template <class Index, int N = 1>
class OffsetCalculator {
 public:
  using Offset = std::make_signed_t<Index>;

  struct Offsets {
    Offset of[N];
  };

  explicit OffsetCalculator(const Walk<N>& walk) : divisions_(max_of(walk.rank - 1, 0)) {
    for (int i = 0; i < walk.rank; ++i) {
      const Axis<N>& axis = walk.axes[walk.rank - 1 - i];
      if (i < divisions_) sizes_[i] = Divider<Index>(static_cast<Index>(axis.size));
      for (int k = 0; k < N; ++k) steps_[i][k] = static_cast<Index>(axis.step[k]);
    }
  }

  // Finds the offsets of several positions, which share one loop over the axes. A position past the
  // end gives a useless offset but does no harm, since the arithmetic is unsigned.
  template <int K>
  SAFEOPS_HD void locate(const Index (&positions)[K], Offsets (&offsets)[K]) const {
    Index rest[K], sums[K][N] = {};
    SAFEOPS_UNROLL
    for (int j = 0; j < K; ++j) rest[j] = positions[j];
    SAFEOPS_KEEP_LOOP
    for (int i = 0; i < divisions_; ++i) {
      SAFEOPS_UNROLL
      for (int j = 0; j < K; ++j) {
        const auto split = sizes_[i].divide(rest[j]);
        rest[j] = split.quotient;
        for (int k = 0; k < N; ++k) sums[j][k] += split.remainder * steps_[i][k];
      }
    }
    SAFEOPS_UNROLL
    for (int j = 0; j < K; ++j) {
      for (int k = 0; k < N; ++k) {
        offsets[j].of[k] = static_cast<Offset>(sums[j][k] + rest[j] * steps_[divisions_][k]);
      }
    }
  }

  SAFEOPS_HD Offsets operator()(Index position) const {
    const Index positions[1] = {position};
    Offsets offsets[1];
    locate(positions, offsets);
    return offsets[0];
  }

 private:
  int divisions_;  // the outermost axis needs none
  Divider<Index> sizes_[kMaxAxes - 1];
  Index steps_[kMaxAxes][N] = {};  // innermost first
};

// Whether uint32_t will do as the index type. The byte offsets must fit, not only the number of
// elements. Positions keep a spare bit, so that a tile may run past the last one.
template <int N>
bool fits_32_bits(const Walk<N>& walk) {
  return walk.count() <= INT32_MAX && walk.reach() <= INT32_MAX;
}

// Calls body(Index{}) with the narrower index type if it will do.
template <class Body>
void with_index(bool narrow, Body&& body) {
  narrow ? body(uint32_t{}) : body(uint64_t{});
}

}  // namespace safeops
