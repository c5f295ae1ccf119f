// The strided copy on the CPU. It cuts a CopyPlan into two-dimensional tiles, chooses the inner
// loop of copy_tiles_cpu.h that suits their strides, and shares the tiles among threads.
// "Streaming" means non-temporal stores, which bypass the cache. copy_cuda.cu is the GPU's version.
#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/memory.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/copy/copy_tiles_cpu.h"

namespace safeops::cpu {
namespace {

// Small enough to stay in the first-level cache when a tile is visited column by column.
constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kRowPieceBytes = 128 << 10;
// How much a tile of long rows reads from each of its kReadStreams places.
constexpr int64_t kBytesPerPlace = 32 << 10;

// Measured: streaming breaks even when a copy touches about this much, with a 32 MiB cache.
constexpr int64_t kStreamedBytes = 24 << 20;
// Rows this long are nearly all whole lines.
constexpr int64_t kLongRowBytes = 2048;
// The size of a transpose's tiles, and the longest side that one of them spans.
constexpr int64_t kTransposedBytes = 64 << 10, kThinBytes = 512;
constexpr int64_t kStageBytes = 80 << 10;

using TileKernel = void (*)(const Tile&);

// An inner loop, and the size of the tiles that it is given.
struct Tiling {
  TileKernel kernel;
  int64_t rows, columns;
  // If set, `kernel` writes to a buffer, and this moves whole rows from there to the target.
  TileKernel unstage = nullptr;
  // Tiles are visited in bands this many high, column by column.
  int64_t band = 1;
};

template <void (*Loop)(Tile)>
void vectorized(const Tile& tile) {
  dispatch([&](auto) { Loop(tile); });
}

template <int Width>
void transpose_tile(const Tile& tile) {
  dispatch([&](auto simd) { transpose<decltype(simd), Width>(tile); });
}

template <int Width>
__attribute__((noinline)) void copy_any(const Tile& tile) {
  copy_elements<Width>(tile);
}

#ifdef __x86_64__
template <int Width>
void shuffle_tile(const Tile& tile) {
  Tile rest = tile;
  Avx2::run([&](auto simd) { shuffle_rows<decltype(simd)>(rest); });
  copy_any<Width>(rest);
}
#endif

template <int Width>
TileKernel row_kernel(const Axis<2>& columns) {
  if constexpr (Width < 16) {
    if (columns.step[kTarget] == Width && columns.size >= 8) {
      switch (columns.step[kSource]) {
        case -Width:
          return vectorized<copy_every<Width, -1>>;
        case 0:
          return vectorized<copy_every<Width, 0>>;
        case 2 * Width:
          return vectorized<copy_every<Width, 2>>;
        case 3 * Width:
          return vectorized<copy_every<Width, 3>>;
        case 4 * Width:
          if constexpr (Width <= 2) return vectorized<copy_every<Width, 4>>;
      }
    }
  }
  return copy_any<Width>;
}

bool is_one_run(const Axis<2>& rows, const Axis<2>& columns, int side, int width) {
  return columns.step[side] == width && rows.step[side] == columns.size * width;
}

// Whether every target row starts and ends with a cache line.
bool has_whole_lines(const CopyPlan& outer, const Axis<2>& rows, int64_t row_bytes) {
  int64_t bits = reinterpret_cast<intptr_t>(outer.target) | rows.step[kTarget] | row_bytes;
  for (int i = 0; i < outer.walk.rank; ++i) bits |= outer.walk.axes[i].step[kTarget];
  return bits % kLineBytes == 0;
}

// Chooses the tiling of a copy whose source is densest along the target's rows.
template <int Width>
Tiling along_rows(const Axis<2>& rows, const Axis<2>& columns, bool streams, bool whole_lines) {
  const int64_t length = min_of(columns.size, kRowPieceBytes / Width);
  const auto cut = [&](TileKernel kernel) {
    return Tiling{kernel, ceil_div(kTileBytes, length * Width), length};
  };
  const int64_t row_bytes = columns.size * Width;
  const bool is_dense = columns.step[kSource] == Width && columns.step[kTarget] == Width;
  const bool fills_target = is_one_run(rows, columns, kTarget, Width);
  // Measured: for such rows this matches streaming, and leaves what it can in cache.
  if (is_dense && row_bytes >= kLongRowBytes && row_bytes <= kRowPieceBytes && !is_wide_xeon()) {
    return {vectorized<copy_long_rows>, kReadStreams * ceil_div(kBytesPerPlace, row_bytes), length};
  }
  if (streams && is_dense && (whole_lines || row_bytes >= kLongRowBytes)) {
    return cut(vectorized<stream_rows>);
  }
  TileKernel kernel = is_dense ? vectorized<copy_rows> : row_kernel<Width>(columns);
  if (fills_target && row_bytes < 2 * kLineBytes && rows.size >= 2 * kLaneBytes) {
    if (rows.step[kSource] == 0) return cut(vectorized<repeat_row<Width>>);
#ifdef __x86_64__
    if constexpr (Width < 8) {
      if (active_isa() >= Isa::kAvx2 && rows_per_lane(rows, columns, Width) >= (is_dense ? 2 : 1)) {
        kernel = shuffle_tile<Width>;
      }
    }
#endif
  }
  return cut(kernel);
}

// The tile sizes come from a sweep over square, odd and batched matrices of each width.
template <int Width>
Tiling dense_transpose(const Axis<2>& rows, const Axis<2>& columns, bool streams,
                       bool whole_lines) {
  constexpr TileKernel kKernel = transpose_tile<Width>;
  constexpr int64_t kRows = max_of(64, 256 / Width), kColumns = kTransposedBytes / kRows / Width;
  static_assert(kRows * (kColumns * Width + kLineBytes) <= kStageBytes);
  // A band reads whole pages of the source, since finding a page of a large matrix in the page
  // tables takes longer than reading one tile's part of it.
  constexpr int64_t kBand = (4 << 10) / (kRows * Width);
  // A tile that spans the shorter side is one run of memory in one operand, and needs no stage.
  const int64_t shorter = min_of(rows.size, columns.size);
  const int64_t length = kTransposedBytes / Width / shorter / kLineBytes * kLineBytes;
  const bool is_thin = shorter * Width <= kThinBytes;
  const bool fills_target = is_one_run(rows, columns, kTarget, Width);
  if (streams && (whole_lines || (columns.size <= kColumns && fills_target))) {
    if (shorter > kLaneBytes) return {kKernel, kRows, kColumns, vectorized<stream_rows>};
  }
  if (!is_thin) return {kKernel, kRows, kColumns, vectorized<copy_rows>, kBand};
  return shorter == rows.size ? Tiling{kKernel, shorter, length} : Tiling{kKernel, length, shorter};
}

// Chooses the tiling of a transpose: a copy whose source is densest along the target's columns.
template <int Width>
Tiling transposing(const Axis<2>& rows, const Axis<2>& columns, bool streams, bool whole_lines) {
  if constexpr (Width < 16) {
    if (rows.step[kSource] == Width && columns.step[kTarget] == Width) {
      if (columns.size <= 4 && is_one_run(rows, columns, kTarget, Width)) {
        constexpr TileKernel kKernels[] = {vectorized<interleave<Width, 2>>,
                                           vectorized<interleave<Width, 3>>,
                                           vectorized<interleave<Width, 4>>};
        return {kKernels[columns.size - 2], kTileBytes / Width, columns.size};
      }
      if (rows.size <= 4 && is_one_run(columns, rows, kSource, Width)) {
        constexpr TileKernel kKernels[] = {vectorized<deinterleave<Width, 2>>,
                                           vectorized<deinterleave<Width, 3>>,
                                           vectorized<deinterleave<Width, 4>>};
        return {kKernels[rows.size - 2], rows.size, kTileBytes / Width};
      }
      return dense_transpose<Width>(rows, columns, streams, whole_lines);
    }
  }
  constexpr int64_t kSide = 32;
  return {row_kernel<Width>(columns), max_of(kSide, kSide * kSide / columns.size),
          max_of(kSide, kSide * kSide / rows.size)};
}

__attribute__((noinline)) void copy_staged(const Tiling& tiling, Tile tile) {
  alignas(kLineBytes) char stage[kStageBytes];
  const int64_t bytes = tile.row_bytes();
  const bool is_run = tile.rows.step[kTarget] == bytes;
  const int64_t pitch = is_run ? bytes : bytes + kLineBytes;  // padded, to use every cache set
  const Axis<2> rows{is_run ? 1 : tile.rows.size, {pitch, tile.rows.step[kTarget]}};
  const Axis<2> columns{tile.rows.size / rows.size * bytes, {1, 1}};
  const Tile whole_rows{stage, tile.target, rows, columns, stage, tile.next_target};
  tile.next_target = nullptr;  // `unstage` prefetches the target
  tile.target = stage;
  tile.rows.step[kTarget] = pitch;
  tiling.kernel(tile);
  tiling.unstage(whole_rows);
}

// Streaming pays for a large copy to dense rows whose pages already exist. A fresh page is in
// cache, because the operating system has just cleared it, and streaming to it is slower.
bool is_worth_streaming(const CopyPlan& plan) {
  if (is_wide_xeon()) return false;
  int64_t read = plan.width, written = plan.width, middle = 0;
  for (int i = 0; i < plan.walk.rank; ++i) {
    const Axis<2>& axis = plan.walk.axes[i];
    read *= axis.step[kSource] == 0 ? 1 : axis.size;
    written *= axis.size;
    middle += axis.size / 2 * axis.step[kTarget];
  }
  return read >= kStreamedBytes - written && plan.walk.innermost().step[kTarget] == plan.width &&
         is_resident(plan.target + middle);
}

// A dense row of 2, 4, 8 or 16 bytes moves as one element.
void widen_elements(CopyPlan& plan) {
  if (!plan.has_dense_rows()) return;
  const int64_t bytes = plan.walk.innermost().size * plan.width;
  if (bytes > 16 || (bytes & (bytes - 1)) != 0) return;
  plan.walk.remove_innermost();
  plan.width = static_cast<int>(bytes);
}

}  // namespace

void copy(const CopyPlan& original, int workers) {
  CopyPlan plan = original;
  widen_elements(plan);
  const bool streams = is_worth_streaming(plan);
  const int transposed = plan.has_dense_rows() ? -1 : plan.transposed_axis();
  Walk<2>& outer = plan.walk;
  const Axis<2> columns = outer.remove_innermost();
  const Axis<2> rows = transposed >= 0 ? outer.remove(transposed) : outer.remove_innermost();
  const bool whole_lines = has_whole_lines(plan, rows, columns.size * plan.width);
  const Tiling tiling = with_width(plan.width, [&](auto width) {
    constexpr int kWidth = decltype(width)::value;
    return (transposed >= 0 ? transposing<kWidth> : along_rows<kWidth>)(rows, columns, streams,
                                                                        whole_lines);
  });

  const int64_t down = ceil_div(rows.size, tiling.rows);
  const int64_t across = ceil_div(columns.size, tiling.columns);
  parallel_for(outer.count() * down * across, workers, [&](int64_t begin, int64_t end, int) {
    Cursor<2> cursor(outer, begin / across / down);
    const int64_t top = begin / across % down / tiling.band * tiling.band;
    const int64_t height = min_of(tiling.band, down - top);
    const int64_t in_band = begin % (down * across) - top * across;
    int64_t band_row = top * tiling.rows, row = band_row + in_band % height * tiling.rows;
    int64_t column = in_band / height * tiling.columns;
    const auto offset = [&](int side) {
      return cursor.offset(side) + row * rows.step[side] + column * columns.step[side];
    };
    for (int64_t i = begin; i < end; ++i) {
      Tile tile{
          plan.source + offset(kSource), plan.target + offset(kTarget), rows, columns, {}, {}};
      tile.rows.size = min_of(tiling.rows, rows.size - row);
      tile.columns.size = min_of(tiling.columns, columns.size - column);
      if ((row += tiling.rows) >= min_of(band_row + tiling.band * tiling.rows, rows.size)) {
        if ((column += tiling.columns) >= columns.size) {
          column = 0;
          band_row = row < rows.size ? row : 0;
          if (band_row == 0) cursor.advance();
        }
        row = band_row;
      }
      tile.next_source = plan.source + offset(kSource);
      tile.next_target = plan.target + offset(kTarget);
      tiling.unstage ? copy_staged(tiling, tile) : tiling.kernel(tile);
    }
    if (streams) finish_streaming();
  });
}

void CpuDevice::run_copy(const CopyPlan& plan) {
  const int64_t bytes = plan.walk.count() * plan.width;
  // Choosing a tiling would take longer than such a copy.
  if (plan.walk.rank <= 1 && bytes <= kPrefetchedBytes &&
      (plan.walk.rank == 0 || plan.has_dense_rows())) {
    memmove(plan.target, plan.source, bytes);
    return;
  }
  cpu::copy(plan, workers_for(2 * bytes));
}

void CpuDevice::read(const void* from, void* host, int64_t bytes) { memcpy(host, from, bytes); }

void CpuDevice::zero(void* data, int64_t bytes) {
  parallel_for(bytes, workers_for(bytes), [&](int64_t begin, int64_t end, int) {
    memset(static_cast<char*>(data) + begin, 0, end - begin);
  });
}

}  // namespace safeops::cpu
