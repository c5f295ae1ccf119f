// The strided copy: cuts a plan into two-dimensional tiles and picks the inner loop for them.
#include "cpu/copy_tiles.h"
#include "cpu/cursor.h"
#include "cpu/device.h"
#include "cpu/parallel.h"

namespace safeops::cpu {
namespace {

// Small enough to stay in the first-level cache when a tile is visited column by column.
constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kRowPieceBytes = 128 << 10;
// Measured: a transpose wants source runs long enough for the hardware prefetcher to follow.
constexpr int64_t kTransposeSourceBytes = 1024, kTransposeTargetBytes = 256;

// A target this large does not stay in cache, and rows this long are nearly all whole lines.
constexpr int64_t kStreamedBytes = 24 << 20, kStreamedRowBytes = 2048;

using TileKernel = void (*)(const Tile&);

struct Tiling {
  TileKernel kernel;
  int64_t rows, columns;
};

template <void (*Loop)(Tile)>
void vectorized(const Tile& tile) {
  // Moving bytes gains nothing from 64-byte vectors, and shuffles across them are slower.
  dispatch<Isa::kAvx2>([&](auto) { Loop(tile); });
}

template <int Width>
void transpose_tile(const Tile& tile) {
  dispatch([&](auto simd) { transpose<decltype(simd), Width>(tile); });
}

Tiling along_rows(TileKernel kernel, int width, int64_t columns) {
  columns = lesser(columns, kRowPieceBytes / width);
  return {kernel, ceil_div(kTileBytes, columns * width), columns};
}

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
      }
    }
  }
  return [](const Tile& tile) { copy_elements<Width>(tile); };
}

template <int Width>
Tiling transposing(const Axis<2>& rows, const Axis<2>& columns) {
  if constexpr (Width < 16) {
    if (rows.step[kSource] == Width && columns.step[kTarget] == Width) {
      if (columns.size <= 4 && rows.step[kTarget] == columns.size * Width) {
        constexpr TileKernel kKernels[] = {vectorized<interleave<Width, 2>>,
                                           vectorized<interleave<Width, 3>>,
                                           vectorized<interleave<Width, 4>>};
        return {kKernels[columns.size - 2], kTileBytes / Width, columns.size};
      }
      if (rows.size <= 4 && columns.step[kSource] == rows.size * Width) {
        constexpr TileKernel kKernels[] = {vectorized<deinterleave<Width, 2>>,
                                           vectorized<deinterleave<Width, 3>>,
                                           vectorized<deinterleave<Width, 4>>};
        return {kKernels[rows.size - 2], rows.size, kTileBytes / Width};
      }
      return {transpose_tile<Width>, kTransposeSourceBytes / Width, kTransposeTargetBytes / Width};
    }
  }
  constexpr int64_t kSide = 32;
  return {row_kernel<Width>(columns), greater(kSide, kSide * kSide / columns.size),
          greater(kSide, kSide * kSide / rows.size)};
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
  const bool dense_rows = plan.has_dense_rows();
  const int transposed = dense_rows ? -1 : plan.transposed_axis();
  Walk<2>& outer = plan.walk;
  const Axis<2> columns = outer.remove_innermost();
  const Axis<2> rows = transposed >= 0 ? outer.remove(transposed) : outer.remove_innermost();

  const Tiling tiling = with_width(plan.width, [&](auto width) {
    constexpr int kWidth = decltype(width)::value;
    if (transposed >= 0) return transposing<kWidth>(rows, columns);
    if (dense_rows && columns.size * kWidth >= kStreamedRowBytes &&
        original.walk.count() * original.width >= kStreamedBytes) {
      return along_rows(vectorized<stream_rows>, kWidth, columns.size);
    }
    return along_rows(dense_rows ? vectorized<copy_rows> : row_kernel<kWidth>(columns), kWidth,
                      columns.size);
  });

  const int64_t down = ceil_div(rows.size, tiling.rows);
  const int64_t across = ceil_div(columns.size, tiling.columns);
  parallel_for(outer.count() * down * across, workers, [&](int64_t begin, int64_t end, int) {
    Cursor<2> cursor(outer, begin / across / down);
    int64_t row = begin / across % down * tiling.rows, column = begin % across * tiling.columns;
    for (int64_t i = begin; i < end; ++i) {
      const auto offset = [&](int side) {
        return cursor.offset(side) + row * rows.step[side] + column * columns.step[side];
      };
      Tile tile{plan.source + offset(kSource), plan.target + offset(kTarget), rows, columns};
      tile.rows.size = lesser(tiling.rows, rows.size - row);
      tile.columns.size = lesser(tiling.columns, columns.size - column);
      tiling.kernel(tile);

      if ((column += tiling.columns) < columns.size) continue;
      column = 0;
      if ((row += tiling.rows) < rows.size) continue;
      row = 0;
      cursor.advance();
    }
  });
}

void CpuDevice::run_copy(const CopyPlan& plan) {
  cpu::copy(plan, workers_for(2 * plan.walk.count() * plan.width));
}

void CpuDevice::read(const void* from, void* host, int64_t bytes) { memcpy(host, from, bytes); }

void CpuDevice::zero(void* data, int64_t bytes) {
  parallel_for(bytes, workers_for(bytes), [&](int64_t begin, int64_t end, int) {
    memset(static_cast<char*>(data) + begin, 0, end - begin);
  });
}

}  // namespace safeops::cpu
