// Transposes a small block in SIMD registers. `transpose` in copy_tiles_cpu.h covers a tile with
// such blocks. transpose_cuda.h is the GPU's transpose.
#pragma once

#include <utility>

#include "safeops/cpu/simd.h"

namespace safeops::cpu {

// Interleaves the low or high halves of each 16-byte lane of `a` and `b`.
template <bool kHigh, class V, size_t... I>
void zip(V& out, const V& a, const V& b, std::index_sequence<I...>) {
  constexpr size_t kSize = sizeof...(I), kLane = kLaneBytes / sizeof(a[0]);
#define SAFEOPS_ZIP_INDEX (I / kLane * kLane + kHigh * kLane / 2 + I % kLane / 2 + I % 2 * kSize)
#ifdef __clang__
  out = __builtin_shufflevector(a, b, SAFEOPS_ZIP_INDEX...);
#else
  out = __builtin_shuffle(a, b, V{SAFEOPS_ZIP_INDEX...});
#endif
#undef SAFEOPS_ZIP_INDEX
}

// A block of kRows x kColumns target elements, whose columns are dense in the source. The loads
// do all the crossing between lanes, which leaves log2(kRows) rounds of in-lane shuffles.
template <class Simd, int Width>
struct MicroTile {
  static constexpr int kRows = kLaneBytes / Width;
  static constexpr int kColumns = kRows * Simd::kLanes;

  static void transpose(const char* source, int64_t column_step, char* target, int64_t row_step) {
    using V = Vector<Word<Width>, kLaneBytes * Simd::kLanes>;
    constexpr auto kElements = std::make_index_sequence<kColumns>{};
    V rows[kRows], zipped[kRows];
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      Simd::load_lanes(rows[i], source + i * column_step, kRows * column_step);
    }
#pragma GCC unroll 4
    for (int round = 1; round < kRows; round *= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < kRows / 2; ++i) {
        zip<false>(zipped[2 * i], rows[i], rows[i + kRows / 2], kElements);
        zip<true>(zipped[2 * i + 1], rows[i], rows[i + kRows / 2], kElements);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kRows; ++i) rows[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) memcpy(target + i * row_step, &rows[i], sizeof(V));
  }
};

}  // namespace safeops::cpu
