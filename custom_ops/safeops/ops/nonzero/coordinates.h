// Turns a flat position into coordinates, like NumPy's unravel_index. The nonzero kernels of both
// devices call it for each row of their result.
#pragma once

#include "safeops/base/dims.h"
#include "safeops/base/divider.h"

namespace safeops {

// Splits a row-major position in a non-empty shape of rank 1 or more into its coordinates.
template <class Unsigned>
class Coordinates {
 public:
  explicit Coordinates(const Dims& shape) : rank_(shape.size()) {
    for (int i = 0; i < rank_ - 1; ++i) {
      inner_first_[i] = Divider<Unsigned>(static_cast<Unsigned>(shape[rank_ - 1 - i]));
    }
  }

  SAFEOPS_HD int rank() const { return rank_; }

  // Pass the rank as `Rank` where it is known at compile time.
  template <int Rank = 0, class Coordinate>
  SAFEOPS_HD void write(Unsigned position, Coordinate* row) const {
    const int rank = Rank > 0 ? Rank : rank_;
    SAFEOPS_UNROLL
    for (int i = 0; i < kMaxRank - 1; ++i) {
      if (i == rank - 1) break;
      const auto [outer, coordinate] = inner_first_[i].divide(position);
      row[rank - 1 - i] = static_cast<Coordinate>(coordinate);
      position = outer;
    }
    row[0] = static_cast<Coordinate>(position);
  }

 private:
  int rank_;
  Divider<Unsigned> inner_first_[kMaxRank - 1];
};

}  // namespace safeops
