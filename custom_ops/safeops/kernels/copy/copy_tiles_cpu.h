// The inner loops of the CPU's strided copy. Each copies one two-dimensional tile with a particular
// pattern of strides, and copy_cpu.cc chooses among them.
#pragma once

#include "safeops/device/copy_plan.h"
#include "safeops/kernels/copy/transpose_cpu.h"

namespace safeops::cpu {

// How far ahead the loops prefetch when they read short runs.
inline constexpr int64_t kPrefetchedBytes = 2048;
// Up to this many rows or columns, the hardware prefetcher follows each of them.
inline constexpr int64_t kThinSide = 16;

// One tile of a copy. The loops take it by value, because a store through char* could change
// anything reached by reference, which would stop them from vectorising.
struct Tile {
  const char* source;
  char* target;
  Axis<2> rows, columns;
  const char* next_source;  // of the tile that follows

  int64_t row_bytes() const { return columns.size * columns.step[kTarget]; }
  const char* source_row(int64_t row) const { return source + row * rows.step[kSource]; }
  char* target_row(int64_t row) const { return target + row * rows.step[kTarget]; }
};

// Calls body(start) for pieces of `unit` that cover [0, size), where size >= unit. The last piece
// is moved back to overlap its neighbour, so that no edge needs a scalar loop.
template <class Body>
void cover(int64_t size, int64_t unit, const Body& body) {
  for (int64_t start = 0; start < size; start += unit) body(lesser(start, size - unit));
}

// Calls body(target, source) for each row. The hardware prefetcher does not get going within a
// short row, so this prefetches a later row of the operand `Side`. That is not needed if there are
// only a few rows and the next tile continues each of them.
template <int Side, class Body>
void for_each_row(Tile tile, const Body& body) {
  const int64_t bytes = tile.row_bytes(), step = tile.rows.step[Side];
  const bool continues = tile.rows.size <= kThinSide && tile.next_source == tile.source + bytes;
  const bool prefetches =
      bytes <= kPrefetchedBytes && magnitude(step) > bytes + kLineBytes && !continues;
  const int64_t ahead = lesser(tile.rows.size, kPrefetchedBytes / bytes);
  const char* const first = Side == kSource ? tile.source : tile.target;
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    const bool is_beyond = row + ahead >= tile.rows.size;
    if (prefetches && (Side == kSource || !is_beyond)) {
      const int64_t later = (row + ahead - (is_beyond ? tile.rows.size : 0)) * step;
      const char* const origin = is_beyond ? tile.next_source : first;
      for (int64_t at = 0; at < bytes; at += kLineBytes) prefetch(origin, later + at);
      prefetch(origin, later + bytes - 1);
    }
    body(tile.target_row(row), tile.source_row(row));
  }
}

// Copies Unit to 2 * Unit bytes per row as two moves that may overlap.
template <int Unit>
void copy_short_rows(Tile tile, int64_t bytes) {
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    memcpy(tile.target_row(row), tile.source_row(row), Unit);
    memcpy(tile.target_row(row) + bytes - Unit, tile.source_row(row) + bytes - Unit, Unit);
  }
}

// Copies rows that are dense in both operands. `Side` is the one in which they lie apart, and so
// need prefetching.
template <int Side>
void copy_rows(Tile tile) {
  const int64_t bytes = tile.row_bytes();
  if (bytes < 2) return copy_short_rows<1>(tile, bytes);
  if (bytes < 4) return copy_short_rows<2>(tile, bytes);
  if (bytes < 8) return copy_short_rows<4>(tile, bytes);
  if (bytes < 16) return copy_short_rows<8>(tile, bytes);
  if (bytes < 32) return copy_short_rows<16>(tile, bytes);
  if (bytes < 64) return copy_short_rows<32>(tile, bytes);
  for_each_row<Side>(tile,
                     [=](char* target, const char* source) { memcpy(target, source, bytes); });
}

// Copies long dense rows, kReadStreams of them at a time.
inline void copy_long_rows(Tile tile) {
  using Unit = Vector<char, 32>;
  constexpr int64_t kTurnBytes = 2 * kLineBytes;
  const int64_t stream = tile.rows.size / kReadStreams, bytes = tile.row_bytes();
  for (int64_t first = 0; first < stream; ++first) {
    cover(bytes, kTurnBytes, [=](int64_t turn) {
      for (int i = 0; i < kReadStreams; ++i) {
        for (size_t at = 0; at < kTurnBytes; at += sizeof(Unit)) {
          Unit unit;
          memcpy(&unit, tile.source_row(first + i * stream) + turn + at, sizeof unit);
          store(tile.target_row(first + i * stream) + turn + at, unit);
        }
      }
    });
  }
  for (int64_t row = kReadStreams * stream; row < tile.rows.size; ++row) {
    memcpy(tile.target_row(row), tile.source_row(row), bytes);
  }
}

// Copies dense rows to a target that is too large to stay in cache. Non-temporal stores save
// reading each line that is about to be overwritten. Call finish_streaming afterwards.
inline void stream_rows(Tile tile) {
#ifdef __x86_64__
  const int64_t bytes = tile.row_bytes();
  for_each_row<kSource>(tile, [=](char* target, const char* source) {
    const int64_t head = lesser(bytes, -reinterpret_cast<intptr_t>(target) & (kLineBytes - 1));
    const int64_t tail = bytes - (bytes - head) % kLineBytes;
    if (head > 0) memcpy(target, source, head);
    for (int64_t line = head; line < tail; line += kLineBytes) {
      for (int64_t at = line; at < line + kLineBytes; at += kLaneBytes) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(target + at), load_lane(source + at));
      }
    }
    if (tail < bytes) memcpy(target + tail, source + tail, bytes - tail);
  });
#else
  copy_rows<kSource>(tile);
#endif
}

// Streamed stores are not otherwise ordered before the end of a task.
inline void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// The fallback, which copies element by element with any steps.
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

// Fills dense target rows from every Stride-th source element. With a small constant stride the
// compiler turns this into shuffles.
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

// Copies a few dense source planes into one dense run of pixels, as from CHW to HWC.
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

// One source row, repeated to fill a dense target.
template <int Width>
void repeat_row(Tile tile) {
  const int64_t bytes = tile.rows.size * tile.row_bytes();
  tile.rows.size = 1;
  copy_elements<Width>(tile);
  for (int64_t done = tile.row_bytes(); done < bytes; done *= 2) {
    memcpy(tile.target + done, tile.target, lesser(done, bytes - done));
  }
}

// How many rows one shuffle can move: they must fit in one 16-byte lane, in the source and in the
// target.
inline int64_t rows_per_lane(const Axis<2>& rows, const Axis<2>& columns, int width) {
  const int64_t spare = kLaneBytes - (columns.size - 1) * magnitude(columns.step[kSource]) - width;
  if (spare < 0 || columns.size * width > kLaneBytes) return 0;
  return lesser(1 + spare / magnitude(rows.step[kSource]), kLaneBytes / (columns.size * width));
}

// Copies very short rows into a dense target, as from RGB to BGR, several with each byte shuffle. A
// shuffle reads and writes a whole lane, which spills into the rows that follow, so the last rows
// are left in `tile` for the caller to copy.
template <class Simd>
void shuffle_rows(Tile& tile) {
  const int width = static_cast<int>(tile.columns.step[kTarget]);
  const int64_t step = tile.rows.step[kSource], row_bytes = tile.row_bytes();
  const int64_t group = rows_per_lane(tile.rows, tile.columns, width);
  const int64_t last = (tile.columns.size - 1) * tile.columns.step[kSource];
  const int64_t lane =
      step > 0 ? lesser<int64_t>(last, 0) : greater<int64_t>(last, 0) + width - kLaneBytes;
  char indices[kLaneBytes] = {};
  for (int64_t row = 0, at = 0; row < group; ++row) {
    for (int64_t column = 0; column < tile.columns.size; ++column) {
      const int64_t element = row * step + column * tile.columns.step[kSource] - lane;
      for (int byte = 0; byte < width; ++byte) indices[at++] = static_cast<char>(element + byte);
    }
  }
  const int64_t end = tile.rows.size - ceil_div(kLaneBytes, lesser(magnitude(step), row_bytes));
  const char* source = tile.source;
  char* target = tile.target;
  int64_t row = 0;
#pragma GCC unroll 4
  for (; row < end; row += group, source += group * step, target += group * row_bytes) {
    Simd::shuffle_bytes(target, source + lane, indices);
  }
  tile.source = source;
  tile.target = target;
  tile.rows.size -= row;
}

// Transposes dense source columns into dense target rows.
template <class Simd, int Width>
void transpose(Tile tile) {
  using Micro = MicroTile<Simd, Width>;
  if (tile.rows.size < Micro::kRows || tile.columns.size < Micro::kColumns) {
    if constexpr (Simd::kLanes > 1) return transpose<Portable, Width>(tile);
    return copy_elements<Width>(tile);
  }
  const int64_t column_step = tile.columns.step[kSource], row_step = tile.rows.step[kTarget];
  const int64_t run_bytes = tile.rows.size * Width;
  const int64_t ahead =
      std::clamp<int64_t>(kPrefetchedBytes / run_bytes, Micro::kColumns, tile.columns.size);
  cover(tile.columns.size, Micro::kColumns, [=](int64_t column) {
    // A later strip of columns is fetched in address order, at the pace that this one is read.
    const int64_t later = column + ahead;
    const bool is_beyond = later >= tile.columns.size;
    const char* const strip = is_beyond ? tile.next_source : tile.source;
    int64_t run = (is_beyond ? later - tile.columns.size : later) * column_step, at = 0;
    cover(tile.rows.size, Micro::kRows, [&](int64_t row) {
      for (int i = 0; i < ceil_div(Micro::kColumns * kLaneBytes, kLineBytes); ++i) {
        prefetch(strip, run + at);
        if ((at += kLineBytes) < run_bytes) continue;
        prefetch(strip, run + run_bytes - 1);
        run += column_step;
        at = 0;
      }
      Micro::transpose(tile.source + column * column_step + row * Width, column_step,
                       tile.target + row * row_step + column * Width, row_step);
    });
  });
}

}  // namespace safeops::cpu
