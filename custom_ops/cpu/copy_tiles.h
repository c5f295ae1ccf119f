// The inner loops of the copy kernel. Each copies one two-dimensional tile.
#pragma once

#include "core/copy_plan.h"
#include "cpu/transpose.h"

namespace safeops::cpu {

// Passed by value: a store through char* could change anything reached by reference, which would
// stop the loops from vectorising.
struct Tile {
  const char* source;
  char* target;
  Axis<2> rows, columns;

  const char* source_row(int64_t row) const { return source + row * rows.step[kSource]; }
  char* target_row(int64_t row) const { return target + row * rows.step[kTarget]; }
};

// Copies Unit to 2 * Unit bytes per row as two moves that may overlap.
template <int Unit>
void copy_short_rows(Tile tile, int64_t bytes) {
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    memcpy(tile.target_row(row), tile.source_row(row), Unit);
    memcpy(tile.target_row(row) + bytes - Unit, tile.source_row(row) + bytes - Unit, Unit);
  }
}

// Rows that are dense on both sides.
inline void copy_rows(Tile tile) {
  const int64_t bytes = tile.columns.size * tile.columns.step[kTarget];
  if (bytes < 2) return copy_short_rows<1>(tile, bytes);
  if (bytes < 4) return copy_short_rows<2>(tile, bytes);
  if (bytes < 8) return copy_short_rows<4>(tile, bytes);
  if (bytes < 16) return copy_short_rows<8>(tile, bytes);
  if (bytes < 32) return copy_short_rows<16>(tile, bytes);
  if (bytes < 64) return copy_short_rows<32>(tile, bytes);
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    memcpy(tile.target_row(row), tile.source_row(row), bytes);
  }
}

// The same for long rows of a target that is too large to stay in cache. Writing past the cache
// saves reading each line that is about to be overwritten.
inline void stream_rows(Tile tile) {
#ifdef __x86_64__
  constexpr int64_t kLine = 64;
  const int64_t bytes = tile.columns.size * tile.columns.step[kTarget];
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    const char* const source = tile.source_row(row);
    char* const target = tile.target_row(row);
    const int64_t head = lesser(bytes, -reinterpret_cast<intptr_t>(target) & (kLine - 1));
    const int64_t tail = bytes - (bytes - head) % kLine;
    memcpy(target, source, head);
    for (int64_t at = head; at < tail; at += kLaneBytes) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(target + at), load_lane(source + at));
    }
    memcpy(target + tail, source + tail, bytes - tail);
  }
  _mm_sfence();  // these stores are not otherwise ordered before the end of the task
#else
  copy_rows(tile);
#endif
}

// Any steps at all.
template <int Width>
void copy_elements(Tile tile) {
  // The longer axis goes innermost when a row is too short to pay for its loop.
  if (tile.columns.size < 8 && tile.rows.size > tile.columns.size) {
    std::swap(tile.rows, tile.columns);
  }
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    const char* source = tile.source_row(row);
    char* target = tile.target_row(row);
#pragma GCC unroll 4
    for (int64_t i = 0; i < tile.columns.size; ++i) {
      memcpy(target + i * tile.columns.step[kTarget], source + i * tile.columns.step[kSource],
             Width);
    }
  }
}

// Dense target rows from a source stride that is a small constant, which becomes a shuffle.
template <int Width, int Stride>
void copy_every(Tile tile) {
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    const char* __restrict source = tile.source_row(row);
    char* __restrict target = tile.target_row(row);
    for (int64_t i = 0; i < tile.columns.size; ++i) {
      store(target + i * Width, load<Word<Width>>(source + i * Stride * Width));
    }
  }
}

// A few dense source planes into one dense run of pixels, as from CHW to HWC.
template <int Width, int Channels>
void interleave(Tile tile) {
  const char* __restrict planes = tile.source;
  char* __restrict pixels = tile.target;
#pragma GCC ivdep
  for (int64_t i = 0; i < tile.rows.size; ++i) {
    for (int c = 0; c < Channels; ++c) {
      store(pixels + (i * Channels + c) * Width,
            load<Word<Width>>(planes + c * tile.columns.step[kSource] + i * Width));
    }
  }
}

// The reverse, as from HWC to CHW.
template <int Width, int Channels>
void deinterleave(Tile tile) {
  const char* __restrict pixels = tile.source;
  char* __restrict planes = tile.target;
#pragma GCC ivdep
  for (int64_t i = 0; i < tile.columns.size; ++i) {
    for (int c = 0; c < Channels; ++c) {
      store(planes + c * tile.rows.step[kTarget] + i * Width,
            load<Word<Width>>(pixels + (i * Channels + c) * Width));
    }
  }
}

// Calls body(start) for pieces of `unit` that cover [0, size), where size >= unit. The last piece
// is moved back to overlap its neighbour, so that no edge needs a scalar loop.
template <class Body>
void cover(int64_t size, int64_t unit, const Body& body) {
  for (int64_t start = 0; start < size; start += unit) body(lesser(start, size - unit));
}

// Dense source columns into dense target rows.
template <class Simd, int Width>
void transpose(Tile tile) {
  using Micro = MicroTile<Simd, Width>;
  if (tile.rows.size < Micro::kRows || tile.columns.size < Micro::kColumns) {
    if constexpr (Simd::kLanes > 1) return transpose<Portable, Width>(tile);
    return copy_elements<Width>(tile);
  }
  const int64_t column_step = tile.columns.step[kSource], row_step = tile.rows.step[kTarget];
  cover(tile.columns.size, Micro::kColumns, [=](int64_t column) {
    cover(tile.rows.size, Micro::kRows, [=](int64_t row) {
      Micro::transpose(tile.source + column * column_step + row * Width, column_step,
                       tile.target + row * row_step + column * Width, row_step);
    });
  });
}

}  // namespace safeops::cpu
