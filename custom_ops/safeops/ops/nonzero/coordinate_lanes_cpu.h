// Turns a flat position into its two to four coordinates with AVX2, one in each lane of a vector.
// The vector is then a finished row of nonzero's result, where the loop that a compiler makes of
// coordinates.h spends most of its time on transposing.
#pragma once

#include "safeops/base/dims.h"
#include "safeops/cpu/simd.h"

#ifdef __x86_64__

namespace safeops::cpu {

// Coordinate k is position / stride[k] - position / stride[k - 1] * size[k]. Below 2^31, each of
// those divisions is one 32-bit multiplication and a shift (Granlund and Montgomery).
class CoordinateLanes {
 public:
  static bool suits(const Dims& shape) {
    return shape.size() >= 2 && shape.size() <= 4 && element_count(shape) <= INT32_MAX;
  }

  explicit CoordinateLanes(const Dims& shape) : rank_(shape.size()) {
    uint64_t stride = 1;
    for (int k = rank_ - 1; k >= 0; stride *= shape[k--]) {
      shifts_[k + 1] = 31 + (stride == 1 ? 0 : 64 - __builtin_clzll(stride - 1));
      multipliers_[k + 1] = (uint64_t{1} << shifts_[k + 1]) / stride + 1;
      sizes_[k] = shape[k];
    }
  }

  // Writes a row for each position + offsets[i], of which there is at least one.
  SAFEOPS_AVX2 void write(int64_t position, const uint16_t* offsets, int64_t count,
                          int64_t* rows) const {
    const int64_t rank = rank_;
    const Lanes multipliers = lanes(multipliers_ + 1), outer_multipliers = lanes(multipliers_);
    const Lanes shifts = lanes(shifts_ + 1), outer_shifts = lanes(shifts_), sizes = lanes(sizes_);
    const Lanes first = Lanes{} + static_cast<uint64_t>(position);
    Lanes row;
    for (int64_t i = 0;; rows += rank) {
      const Lanes at = first + ((Lanes)_mm256_set1_epi16(offsets[i]) >> 48);
      row = (times(at, multipliers) >> shifts) -
            times(times(at, outer_multipliers) >> outer_shifts, sizes);
      if (++i == count) break;
      prefetch(reinterpret_cast<char*>(rows), kPrefetchedBytes);
      memcpy(rows, &row, sizeof row);  // spare lanes spill into the next row
    }
    memcpy(rows, &row, rank * sizeof *rows);
  }

 private:
  using Lanes = Vector<uint64_t, 32>;

  SAFEOPS_AVX2 static Lanes lanes(const uint64_t* values) {
    return (Lanes)_mm256_loadu_si256(reinterpret_cast<const __m256i*>(values));
  }

  // For factors below 2^32.
  SAFEOPS_AVX2 static Lanes times(Lanes a, Lanes b) {
    return (Lanes)_mm256_mul_epu32((__m256i)a, (__m256i)b);
  }

  int rank_;
  // Entry k + 1 divides by the stride of axis k. Entry 0 gives 0, as no axis precedes the first.
  uint64_t multipliers_[5] = {}, shifts_[5] = {};
  uint64_t sizes_[4] = {};
};

}  // namespace safeops::cpu

#endif
