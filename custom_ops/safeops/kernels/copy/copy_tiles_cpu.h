// The inner loops of the CPU's strided copy. Each copies one two-dimensional tile with a particular
// pattern of strides, and copy_cpu.cc chooses among them.
#pragma once

#include "safeops/device/copy_plan.h"
#include "safeops/kernels/copy/transpose_cpu.h"

namespace safeops::cpu {

// One tile of a copy. The loops take it by value, because a store through char* could change
// anything reached by reference, which would stop them from vectorising.
struct Tile {
  const char* source;
  char* target;
  Axis<2> rows, columns;
  const char *next_source, *next_target;  // of the tile that follows; no target if this is staged

  int64_t row_bytes() const { return columns.size * columns.step[kTarget]; }
  const char* source_row(int64_t row) const { return source + row * rows.step[kSource]; }
  char* target_row(int64_t row) const { return target + row * rows.step[kTarget]; }
};

// Calls body(start) for pieces of `unit` that cover [0, size), where size >= unit. The last piece
// is moved back to overlap its neighbour, so that no edge needs a scalar loop.
template <class Body>
void cover(int64_t size, int64_t unit, const Body& body) {
  for (int64_t start = 0; start < size; start += unit) body(min_of(start, size - unit));
}

// From a row's source and target to the bytes to prefetch while it is copied.
struct Ahead {
  int64_t source, target;
};

// In bytes, between addresses that need not belong to one object.
inline int64_t distance(const char* from, const char* to) {
  return reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from);
}

// Calls body(target, source, ahead) for each row. After the last rows come the next tile's first.
template <class Body>
void for_each_row(Tile tile, const Body& body) {
  const int64_t bytes = tile.row_bytes(), count = tile.rows.size;
  const int64_t source_step = tile.rows.step[kSource], target_step = tile.rows.step[kTarget];
  Ahead ahead{tile.columns.step[kSource] < 0 ? -kPrefetchedBytes : kPrefetchedBytes,
              kPrefetchedBytes};
  int64_t later = 0;
  if (bytes <= kLongestPrefetchedRow) {
    later = min_of(count, kPrefetchedBytes / max_of<int64_t>(bytes, kLineBytes) + 1);
    ahead = {later * source_step, later * target_step};
  }
  for (int64_t row = 0; row < count; ++row) {
    if (row == count - later) {
      ahead = {distance(tile.source_row(row), tile.next_source),
               distance(tile.target_row(row), tile.next_target)};
    }
    body(tile.target_row(row), tile.source_row(row), ahead);
  }
}

// Copies a line or more. Unlike memcpy, it prefetches a line of each operand for each that it
// moves.
inline void copy_row(char* target, const char* source, int64_t bytes, Ahead ahead) {
  using Half = Vector<char, kLineBytes / 2>;
  const auto copy_line = [=](int64_t at) {
    prefetch(source, at + ahead.source);
    prefetch(target, at + ahead.target);
    Half low, high;
    memcpy(&low, source + at, sizeof low);
    memcpy(&high, source + at + sizeof low, sizeof high);
    store(target + at, low);
    store(target + at + sizeof low, high);
  };
  for (int64_t at = 0; at < bytes - kLineBytes; at += kLineBytes) copy_line(at);
  copy_line(bytes - kLineBytes);
  prefetch(source, bytes - 1 + ahead.source);
  prefetch(target, bytes - 1 + ahead.target);
}

// Copies Unit to 2 * Unit bytes per row as two moves that may overlap.
template <int Unit>
void copy_short_rows(Tile tile, int64_t bytes) {
  const int64_t source_ahead = prefetch_distance(tile.rows.step[kSource], bytes);
  const int64_t target_ahead = prefetch_distance(tile.rows.step[kTarget], bytes);
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    prefetch(tile.source_row(row), source_ahead);
    prefetch(tile.target_row(row), target_ahead);
    memcpy(tile.target_row(row), tile.source_row(row), Unit);
    memcpy(tile.target_row(row) + bytes - Unit, tile.source_row(row) + bytes - Unit, Unit);
  }
}

// Copies rows that are dense in both operands.
inline void copy_rows(Tile tile) {
  const int64_t bytes = tile.row_bytes();
  if (bytes < 2) return copy_short_rows<1>(tile, bytes);
  if (bytes < 4) return copy_short_rows<2>(tile, bytes);
  if (bytes < 8) return copy_short_rows<4>(tile, bytes);
  if (bytes < 16) return copy_short_rows<8>(tile, bytes);
  if (bytes < 32) return copy_short_rows<16>(tile, bytes);
  if (bytes < 64) return copy_short_rows<32>(tile, bytes);
  for_each_row(tile, [=](char* target, const char* source, Ahead ahead) {
    copy_row(target, source, bytes, ahead);
  });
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
  for_each_row(tile, [=](char* target, const char* source, Ahead ahead) {
    const int64_t head = min_of(bytes, -reinterpret_cast<intptr_t>(target) & (kLineBytes - 1));
    const int64_t tail = bytes - (bytes - head) % kLineBytes;
    if (head > 0) memcpy(target, source, head);
    for (int64_t line = head; line < tail; line += kLineBytes) {
      prefetch(source, line + ahead.source);
      for (int64_t at = line; at < line + kLineBytes; at += kLaneBytes) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(target + at), load_lane(source + at));
      }
    }
    if (tail < bytes) memcpy(target + tail, source + tail, bytes - tail);
  });
#else
  copy_rows(tile);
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
  constexpr int64_t kStep = Stride * Width;
  const int64_t size = tile.columns.size;
  const bool prefetches_target = is_wide_xeon();
  // Measured: elsewhere, the hardware follows a long reversed row better by itself.
  const bool prefetches_source =
      prefetches_target || Stride > 0 || (Stride < 0 && size * Width < kPrefetchedBytes);
  const int64_t piece = prefetches_target   ? 4 * kLineBytes / Width
                        : prefetches_source ? 16 * kLineBytes / Width
                                            : size;
  for_each_row(tile, [=](char* __restrict target, const char* __restrict source, Ahead ahead) {
    for (int64_t first = 0; first < size; first += piece) {
      const int64_t end = min_of(first + piece, size);
      if (prefetches_source) {
        prefetch_lines(source, ahead.source + (Stride < 0 ? end : first) * kStep,
                       (end - first) * magnitude(kStep));
      }
      if (prefetches_target) {
        prefetch_lines(target, ahead.target + first * Width, (end - first) * Width);
      }
#pragma GCC ivdep
#pragma GCC unroll 1
      for (int64_t i = first; i < end; ++i) {
        store(target + i * Width, load<Word<Width>>(source + i * kStep));
      }
    }
  });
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
    memcpy(tile.target + done, tile.target, min_of(done, bytes - done));
  }
}

// How many rows one shuffle can move: they must fit in one 16-byte lane, in the source and in the
// target.
inline int64_t rows_per_lane(const Axis<2>& rows, const Axis<2>& columns, int width) {
  const int64_t spare = kLaneBytes - (columns.size - 1) * magnitude(columns.step[kSource]) - width;
  if (spare < 0 || columns.size * width > kLaneBytes) return 0;
  return min_of(1 + spare / magnitude(rows.step[kSource]), kLaneBytes / (columns.size * width));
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
      step > 0 ? min_of<int64_t>(last, 0) : max_of<int64_t>(last, 0) + width - kLaneBytes;
  char indices[kLaneBytes] = {};
  for (int64_t row = 0, at = 0; row < group; ++row) {
    for (int64_t column = 0; column < tile.columns.size; ++column) {
      const int64_t element = row * step + column * tile.columns.step[kSource] - lane;
      for (int byte = 0; byte < width; ++byte) indices[at++] = static_cast<char>(element + byte);
    }
  }
  const int64_t end = tile.rows.size - ceil_div(kLaneBytes, min_of(magnitude(step), row_bytes));
  const char* source = tile.source;
  char* target = tile.target;
  int64_t row = 0;
#pragma GCC unroll 4
  for (; row < end; row += group, source += group * step, target += group * row_bytes) {
    prefetch(source, step > 0 ? kPrefetchedBytes : -kPrefetchedBytes);
    prefetch(target, kPrefetchedBytes);
    Simd::shuffle_bytes(target, source + lane, indices);
  }
  tile.source = source;
  tile.target = target;
  tile.rows.size -= row;
}

// Prefetches one operand of a transpose into the second-level cache, in address order and a line at
// each call. It starts `lead` runs into a tile of `runs`, and goes on with the next tile.
class RunPrefetcher {
 public:
  RunPrefetcher(const char* tile, const char* next_tile, Axis<1> runs, int64_t run_bytes,
                int64_t lead)
      : next_tile_(reinterpret_cast<uintptr_t>(next_tile)),
        run_(lead < runs.size ? reinterpret_cast<uintptr_t>(tile) + lead * runs.step[0]
                              : next_tile_),
        runs_left_(runs.size - lead),
        run_bytes_(run_bytes),
        step_(runs.step[0]) {}

  void advance() {
    fetch(at_);
    if ((at_ += kLineBytes) < run_bytes_) return;
    fetch(run_bytes_ - 1);
    run_ = --runs_left_ == 0 ? next_tile_ : run_ + step_;
    at_ = 0;
  }

 private:
  void fetch(int64_t at) const { __builtin_prefetch(reinterpret_cast<void*>(run_ + at), 0, 2); }

  uintptr_t next_tile_, run_;
  int64_t runs_left_, run_bytes_, step_, at_ = 0;
};

// Transposes dense source columns into dense target rows.
template <class Simd, int Width>
void transpose(Tile tile) {
  using Micro = MicroTile<Simd, Width>;
  const int64_t rows = tile.rows.size, columns = tile.columns.size;
  if (rows < Micro::kRows || columns < Micro::kColumns) {
    if constexpr (Simd::kLanes > 1) return transpose<Portable, Width>(tile);
    return copy_elements<Width>(tile);
  }
  const int64_t column_step = tile.columns.step[kSource], row_step = tile.rows.step[kTarget];
  // A block is a line wide in both operands, so that no line has to stay in cache between blocks.
  constexpr int64_t kSide = kLineBytes / Width;
  // Blocks follow the runs of the operand in which those lie farther apart. Such runs may compete
  // for a few cache sets, so only a few are prefetched at a time. The other operand needs all of
  // its runs at once, and is prefetched a whole tile ahead.
  const bool goes_down = !tile.next_target || magnitude(row_step) <= magnitude(column_step);
  const auto lead = [](int64_t length) {
    return max_of(kSide, 2 * kPrefetchedBytes / Width / length);
  };
  RunPrefetcher sources(tile.source, tile.next_source, {columns, {column_step}}, rows * Width,
                        goes_down ? lead(rows) : columns);
  RunPrefetcher targets(tile.target, tile.next_target, {rows, {row_step}}, columns * Width,
                        goes_down ? rows : lead(columns));
  for (int64_t top = 0, left = 0; top < rows && left < columns;) {
    const int64_t bottom = min_of(top + kSide, rows), right = min_of(left + kSide, columns);
#pragma GCC unroll 1
    for (int64_t i = top; i < bottom; i += Micro::kRows) {
#pragma GCC unroll 1
      for (int64_t j = left; j < right; j += Micro::kColumns) {
        constexpr int kLines = (Micro::kColumns * kLaneBytes + kLineBytes - 1) / kLineBytes;
#pragma GCC unroll 1
        for (int k = 0; k < kLines; ++k) {
          sources.advance();
          if (tile.next_target) targets.advance();
        }
        // As in `cover`, the last step of each side overlaps its neighbour.
        const int64_t row = min_of(i, rows - Micro::kRows);
        const int64_t column = min_of(j, columns - Micro::kColumns);
        Micro::transpose(tile.source + column * column_step + row * Width, column_step,
                         tile.target + row * row_step + column * Width, row_step);
      }
    }
    if (goes_down) {
      if ((top += kSide) >= rows) top = 0, left += kSide;
    } else if ((left += kSide) >= columns) {
      left = 0, top += kSide;
    }
  }
}

}  // namespace safeops::cpu
