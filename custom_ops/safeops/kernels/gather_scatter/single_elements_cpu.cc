#include "safeops/kernels/gather_scatter/single_elements_cpu.h"

#include <atomic>
#include <tuple>

#include "safeops/cpu/cursor.h"
#include "safeops/cpu/parallel.h"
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
    const T held = load<T>(place), given = load<T>(value);
    // With NaN set apart, an extreme is one instruction rather than a branch on the data.
    if (kOp == ScatterOp::kAdd || __builtin_expect(given != given, 0)) {
      return store(place, combined(kOp, held, given));
    }
    store(place, (kOp == ScatterOp::kMin ? given < held : given > held) ? given : held);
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

template <class Position, class Element>
bool move_tile(Tile tile) {
  const int64_t* const steps = tile.columns.step;
  const std::tuple given{steps[kPositions], steps[kIndexed], steps[kValues], tile.along.step};
  constexpr Constant<sizeof(typename Element::Type)> kWidth;
  constexpr std::tuple kAlongDenseRows{Constant<sizeof(Position)>{}, Constant<0>{}, kWidth, kWidth};
  return given == kAlongDenseRows ? move_rows<Position, Element>(tile, kAlongDenseRows)
                                  : move_rows<Position, Element>(tile, given);
}

template <class Position, class T>
TileKernel combining_kernel(ScatterOp op) {
  if (op == ScatterOp::kAdd) return move_tile<Position, Combine<T, ScatterOp::kAdd>>;
  if (op == ScatterOp::kMin) return move_tile<Position, Combine<T, ScatterOp::kMin>>;
  if (op == ScatterOp::kMax) return move_tile<Position, Combine<T, ScatterOp::kMax>>;
  return nullptr;
}

template <class Position>
TileKernel choose_kernel(const GatherScatterPlan& plan) {
  if (plan.direction <= Direction::kScatter) {
    return with_width(plan.indexed.width(), [&](auto width) -> TileKernel {
      using T = Word<decltype(width)::value>;
      return plan.direction == Direction::kGather ? move_tile<Position, Read<T>>
                                                  : move_tile<Position, Write<T>>;
    });
  }
  if (!plan.reduction.includes_self || plan.reduction.weights) return nullptr;
  switch (plan.indexed.dtype) {
    case DType::kFloat32:
      return combining_kernel<Position, float>(plan.reduction.op);
    case DType::kFloat64:
      return combining_kernel<Position, double>(plan.reduction.op);
    case DType::kInt32:
      return combining_kernel<Position, int32_t>(plan.reduction.op);
    case DType::kInt64:
      return combining_kernel<Position, int64_t>(plan.reduction.op);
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
  kernel_ = positions.dtype == DType::kInt32 ? choose_kernel<int32_t>(plan)
                                             : choose_kernel<int64_t>(plan);
}

bool SingleElements::run() const {
  std::atomic<bool> in_range{true};
  const auto run_part = [&](int64_t begin, int64_t end, int) {
    Walk<3> part = walk_;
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
      tile.values = whole_.values + offset(kValues);
      if (!kernel_(tile)) in_range = false;
    }
  };
  if (!is_divisible_) return run_part(0, 1, 0), in_range;
  const int64_t cost = lesser(walk_.count(), int64_t{1} << 50) * kElementCost;
  parallel_for(walk_.axes[0].size, workers_for(cost), run_part);
  return in_range;
}

}  // namespace safeops::cpu
