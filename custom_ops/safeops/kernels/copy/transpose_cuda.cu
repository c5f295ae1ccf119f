// Transposes through shared memory, so that both the reads and the writes are coalesced.
#include "safeops/kernels/copy/transpose_cuda.h"

#include "safeops/cuda/block.cuh"
#include "safeops/cuda/tile_io.cuh"

namespace safeops::cuda {
namespace {

constexpr int kWarps = 8;
// A thinner matrix would leave most of each warp idle.
constexpr int64_t kShortestSide = 12;

// Global memory is accessed in `Unit`s, each of one or several `Element`s. Packing narrow elements
// keeps a warp's access at 128 bytes.
template <class Element, class Unit>
struct Geometry {
  static constexpr int kPack = sizeof(Unit) / sizeof(Element);
  static constexpr int kNX = kPack == 1 && sizeof(Unit) <= 4 ? 2 : 1;
  static constexpr int kUnits = kNX * kWarpSize;  // along each side of a tile
  static constexpr int kSide = kUnits * kPack;    // the same in elements
  static constexpr int kNY = kSide / kWarps;
};

// The source or the target, as a matrix of dense lines. Each line of one crosses all lines of the
// other.
struct Side {
  int64_t lines;
  int64_t pitch;  // in units
  Divider<uint64_t> tiles;
};

// This warp's share of a tile: every kWarps-th line, from the line of its own number.
template <class G>
__device__ Striped warp_lines(const Side& side, int64_t first_line, int64_t elements_left) {
  const int lines = static_cast<int>(min_of<int64_t>(side.lines - first_line, G::kSide));
  return {kWarpSize, kWarps * side.pitch,
          static_cast<int>(min_of<int64_t>(elements_left, G::kSide)) / G::kPack,
          (lines - static_cast<int>(threadIdx.y) + kWarps - 1) / kWarps};
}

template <class Element, class Unit>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    transpose_tiles(const char* source, char* target, Side from, Side to,
                    const __grid_constant__ OffsetCalculator<uint64_t, 2> matrices, int64_t tiles) {
  using G = Geometry<Element, Unit>;
  // Source line i is staged at [i % kPack][i / kPack]. Together with the padding, that avoids bank
  // conflicts when a warp reads across the lines.
  __shared__ Unit staged[G::kPack][G::kUnits][G::kUnits + 1];
  const int lane = threadIdx.x, warp = threadIdx.y;

  SAFEOPS_FOR_TASKS(tile, tiles) {
    const auto across = from.tiles.divide(tile);
    const auto down = to.tiles.divide(across.quotient);
    const auto origin = matrices(down.quotient);
    const int64_t source_line = across.remainder * G::kSide,
                  target_line = down.remainder * G::kSide;

    Unit units[G::kNY][G::kNX];
    read_tile(units,
              reinterpret_cast<const Unit*>(source + origin.of[kSource]) +
                  (source_line + warp) * from.pitch + target_line / G::kPack,
              warp_lines<G>(from, source_line, to.lines - target_line));
    for_each_register<G::kNX, G::kNY>([&](int x, int y) {
      const int line = y * kWarps + warp;
      staged[line % G::kPack][line / G::kPack][x * kWarpSize + lane] = units[y][x];
    });
    __syncthreads();

    for_each_register<G::kNX, G::kNY>([&](int x, int y) {
      Element packed[G::kPack];
      SAFEOPS_UNROLL
      for (int k = 0; k < G::kPack; ++k) {
        const Unit* line = staged[k][x * kWarpSize + lane];
        packed[k] = reinterpret_cast<const Element*>(line)[y * kWarps + warp];
      }
      units[y][x] = bit_cast<Unit>(packed);
    });
    write_tile(reinterpret_cast<Unit*>(target + origin.of[kTarget]) +
                   (target_line + warp) * to.pitch + source_line / G::kPack,
               units, warp_lines<G>(to, target_line, from.lines - source_line));
    __syncthreads();  // before the next tile overwrites the stage
  }
}

template <class Element, class Unit>
void launch(const Stream& stream, const CopyPlan& plan, const Walk<2>& matrices,
            const Axis<2>& source_lines, const Axis<2>& target_lines) {
  const auto side = [](const Axis<2>& lines, int operand) {
    return Side{lines.size, lines.step[operand] / int64_t{sizeof(Unit)},
                Divider<uint64_t>(ceil_div(lines.size, Geometry<Element, Unit>::kSide))};
  };
  const Side from = side(source_lines, kSource), to = side(target_lines, kTarget);
  const int64_t tiles = matrices.count() * from.tiles.divisor() * to.tiles.divisor();
  stream.launch(transpose_tiles<Element, Unit>, tiles, dim3(kWarpSize, kWarps), plan.source,
                plan.target, from, to, OffsetCalculator<uint64_t, 2>(matrices), tiles);
}

}  // namespace

bool try_transpose(const Stream& stream, const CopyPlan& plan) {
  const int axis = plan.transposed_axis();
  if (axis < 0) return false;
  Walk<2> matrices = plan.walk;
  const Axis<2> source_lines = matrices.remove_innermost(), target_lines = matrices.remove(axis);
  if (target_lines.step[kSource] != plan.width || source_lines.step[kTarget] != plan.width ||
      min_of(source_lines.size, target_lines.size) < kShortestSide) {
    return false;
  }

  const int64_t placement = plan.address_bits(matrices) | source_lines.step[kSource] |
                            target_lines.step[kTarget] |
                            (source_lines.size | target_lines.size) * plan.width;
  with_width(plan.width, [&](auto width) {
    using Element = Word<decltype(width)::value>;
    if constexpr (sizeof(Element) < 4) {
      if (placement % 4 == 0) {
        return launch<Element, uint32_t>(stream, plan, matrices, source_lines, target_lines);
      }
    }
    launch<Element, Element>(stream, plan, matrices, source_lines, target_lines);
  });
  return true;
}

}  // namespace safeops::cuda
