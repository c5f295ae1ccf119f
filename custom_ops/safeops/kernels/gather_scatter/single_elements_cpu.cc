#include "safeops/kernels/gather_scatter/single_elements_cpu.h"

#include <atomic>
#include <tuple>

#include "safeops/cpu/cursor.h"
#include "safeops/cpu/parallel.h"
#include "safeops/cpu/simd.h"
#include "safeops/kernels/segment_reduce/segment_reduce.h"

namespace safeops::cpu {
namespace {

using Tile = SingleElements::Tile;
using TileKernel = bool (*)(Tile);

// The walk's operands besides kIndexed, whose steps are those of the implicit array, and kValues.
constexpr int kPositions = 2;

// Positions that range over more than this miss the cache, and need the general loops' prefetching.
constexpr int64_t kCachedBytes = 1 << 20;
// What an element costs, in bytes of copying.
constexpr int64_t kElementCost = 32;
constexpr int64_t kSmallPageBytes = 4096;
// A piece's prefetches should be about as many as a core can wait for at once.
constexpr int64_t kPieceElements = 32;

template <class T>
struct Read {
  using Type = T;
  static void move(char* place, char* value) { store(value, load<T>(place)); }
};

template <class T>
struct Write {
  using Type = T;
  static void move(char* place, char* value) { store(place, load<T>(value)); }
};

template <class T, ScatterOp kOp>
struct Combine {
  using Type = T;
  static void move(char* place, char* value) {
    store(place, combined_alone<kOp>(load<T>(place), load<T>(value)));
  }
};

// Steps that are a Constant become part of the addressing, which leaves few instructions for each
// element, and so lets the processor wait for many cache misses at once.
template <class Position, class Element, class... Steps>
bool move_rows(Tile tile, std::tuple<Steps...> steps) {
  const auto [position_step, indexed_step, value_step, step] = steps;
  const auto size = static_cast<uint64_t>(tile.along.size);
  bool in_range = true;
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    const char* positions = tile.positions + row * tile.rows.step[kPositions];
    char* indexed = tile.indexed + row * tile.rows.step[kIndexed];
    char* values = tile.values + row * tile.rows.step[kValues];
    for (int64_t i = 0; i < tile.columns.size; ++i) {
      auto position = static_cast<uint64_t>(load<Position>(positions + i * position_step));
      if (__builtin_expect(position >= size, 0) && (position += size) >= size) {
        in_range = false;
        continue;
      }
      Element::move(indexed + i * indexed_step + static_cast<int64_t>(position) * step,
                    values + i * value_step);
    }
  }
  return in_range;
}

// Moves dense rows a piece at a time, and starts the reads of later pieces. The processor's own
// prefetching stops at the end of each page, and cannot foresee a few places in a long row.
template <class Position, class Mover>
bool move_in_pieces(const Tile& tile, bool reads, const Mover& move) {
  const int64_t width = tile.along.step, row_bytes = tile.along.size * width;
  const bool is_sparse = reads && tile.rows.step[kIndexed] != 0 && row_bytes >= kSmallPageBytes &&
                         row_bytes >= tile.columns.size * kLineBytes;
  bool in_range = true;
  Tile piece = tile;
  piece.rows.size = 1;
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    piece.indexed = tile.indexed + row * tile.rows.step[kIndexed];
    for (int64_t first = 0; first < tile.columns.size; first += kPieceElements) {
      piece.columns.size = min_of(kPieceElements, tile.columns.size - first);
      piece.positions =
          tile.positions + row * tile.rows.step[kPositions] + first * sizeof(Position);
      piece.values = tile.values + row * tile.rows.step[kValues] + first * width;
      prefetch_lines(piece.positions, kPrefetchedBytes, kPieceElements * sizeof(Position));
      prefetch_lines(piece.values, kPrefetchedBytes, kPieceElements * width);
      if (is_sparse && row + 1 < tile.rows.size) {
        const char* const below = piece.positions + tile.rows.step[kPositions];
        for (int64_t i = 0; i < piece.columns.size; ++i) {
          // Unsigned, since this position has not been checked.
          const auto position = static_cast<uint64_t>(load<Position>(below + i * sizeof(Position)));
          prefetch(piece.indexed + tile.rows.step[kIndexed], position * width);
        }
      }
      in_range &= move(piece);
    }
  }
  return in_range;
}

template <class Position, class Element>
bool move_tile(Tile tile) {
  const int64_t* const steps = tile.columns.step;
  const std::tuple given{steps[kPositions], steps[kIndexed], steps[kValues], tile.along.step};
  constexpr Constant<sizeof(typename Element::Type)> kWidth;
  static constexpr std::tuple kAlongDenseRows{Constant<sizeof(Position)>{}, Constant<0>{}, kWidth,
                                              kWidth};
  if (given != kAlongDenseRows) return move_rows<Position, Element>(tile, given);
  const auto move = [](const Tile& part) {
    return move_rows<Position, Element>(part, kAlongDenseRows);
  };
  if (tile.columns.size < kPieceElements) return move(tile);
  return move_in_pieces<Position>(tile, std::is_same_v<Element, Read<typename Element::Type>>,
                                  move);
}

template <class Position>
TileKernel moving_kernel(Direction direction, int width) {
  return with_width(width, [&](auto constant) -> TileKernel {
    using T = Word<decltype(constant)::value>;
    return direction == Direction::kGather ? move_tile<Position, Read<T>>
                                           : move_tile<Position, Write<T>>;
  });
}

// Returns null unless the total can be kept in the place itself.
template <class Position>
TileKernel combining_kernel(const GatherScatterPlan& plan, char* identity) {
  if (plan.reduction.op == ScatterOp::kMean || plan.reduction.factors) return nullptr;
  const auto kernel_for = [&](auto element) {
    using T = decltype(element);
    return with_scatter_op(plan.reduction.op, [&](auto op) -> TileKernel {
      store(identity, identity_of<decltype(op)::value, T>());
      return move_tile<Position, Combine<T, decltype(op)::value>>;
    });
  };
  switch (plan.indexed.dtype) {
    case DType::kFloat32:
      return kernel_for(float{});
    case DType::kFloat64:
      return kernel_for(double{});
    case DType::kInt32:
      return kernel_for(int32_t{});
    case DType::kInt64:
      return kernel_for(int64_t{});
    default:
      return nullptr;
  }
}

}  // namespace

SingleElements::SingleElements(const std::vector<IndexArray>& arrays,
                               const GatherScatterPlan& plan) {
  const IndexArray *array = nullptr, *implicit = nullptr;
  for (const IndexArray& each : arrays) (each.is_implicit() ? implicit : array) = &each;
  if (!array || arrays.size() > (implicit ? 2u : 1u) || plan.indexed.count() > 1) return;
  const bool is_cached = array->along.size * magnitude(array->along.step) <= kCachedBytes;
  if (!implicit && !is_cached && plan.direction != Direction::kReduce) return;

  const View& positions = array->positions;
  const Dims entry_strides = Layout::dense(positions.shape).strides;
  for (int i = 0; i < positions.rank(); ++i) {
    if (positions.shape[i] == 1) continue;  // its strides are arbitrary
    walk_.append({positions.shape[i],
                  {implicit ? implicit->positions.strides[i] : 0,
                   entry_strides[i] * plan.values_step, positions.byte_stride(i)}});
  }
  whole_ = {positions.data, plan.indexed.data, plan.values.data, {}, {}, array->along};
  // Entries with different coordinates on an implicit axis write to different places.
  is_divisible_ = walk_.rank > 0 && (plan.direction == Direction::kGather ||
                                     (walk_.axes[0].step[kIndexed] != 0 && !plan.blocks_overlap));
  const auto choose_kernels = [&](auto position) {
    using Position = decltype(position);
    const TileKernel moves = moving_kernel<Position>(plan.direction, plan.indexed.width());
    kernel_ =
        plan.direction <= Direction::kScatter ? moves : combining_kernel<Position>(plan, identity_);
    if (!plan.reduction.includes_self) reset_ = moves;
  };
  positions.dtype == DType::kInt32 ? choose_kernels(int32_t{}) : choose_kernels(int64_t{});
}

bool SingleElements::run() {
  if (reset_) {
    Walk<3> walk = walk_;
    for (int i = 0; i < walk.rank; ++i) walk.axes[i].step[kValues] = 0;
    if (!run(reset_, walk, identity_)) return false;
  }
  return run(kernel_, walk_, whole_.values);
}

bool SingleElements::run(Kernel kernel, const Walk<3>& walk, char* values) const {
  std::atomic<bool> in_range{true};
  const auto run_part = [&](int64_t begin, int64_t end, int) {
    Walk<3> part = walk;
    const Axis<3> first = part.axes[0];
    if (is_divisible_) part.axes[0].size = end - begin;
    Tile tile = whole_;
    tile.columns = part.remove_innermost();
    tile.rows = part.remove_innermost();
    Cursor<3> cursor(part);
    for (int64_t left = part.count(); left > 0; --left, cursor.advance()) {
      const auto offset = [&](int k) { return begin * first.step[k] + cursor.offset(k); };
      tile.positions = whole_.positions + offset(kPositions);
      tile.indexed = whole_.indexed + offset(kIndexed);
      tile.values = values + offset(kValues);
      if (!kernel(tile)) in_range = false;
    }
  };
  if (!is_divisible_) return run_part(0, 1, 0), in_range;
  const int64_t cost = min_of(walk.count(), int64_t{1} << 50) * kElementCost;
  parallel_for(walk.axes[0].size, workers_for(cost), run_part);
  return in_range;
}

}  // namespace safeops::cpu
