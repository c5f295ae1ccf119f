// Gather and scatter. Positions become a table of byte offsets, which is checked before anything
// moves. A mask over single elements needs no table: its bits drive the move.
#include "core/last_picks.h"
#include "core/offsets.h"
#include "core/window.h"
#include "cuda/bitmask.cuh"
#include "cuda/vectors.cuh"

namespace safeops::cuda {
namespace {

constexpr int kThreads = Bitmask::kThreads;
constexpr int kWordsInFlight = 4;
constexpr int kTable = 2;  // the third operand of a move, whose offset is the number of the pick

#define SAFEOPS_FOR_ITEMS(item, count)               \
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) \
  if (const int64_t item = task * kThreads + threadIdx.x; item < (count))

// Adds one lookup's share to each offset, if there is a table. `*worst` rises to count minus the
// first bad pick.
template <class Position, class Index>
__global__ void __launch_bounds__(kThreads)
    add_offsets(const char* positions, const __grid_constant__ OffsetCalculator<Index> calculator,
                IndexedAxis along, int64_t count, bool is_first, int64_t* table,
                unsigned long long* worst) {
  SAFEOPS_FOR_ITEMS(pick, count) {
    uint64_t misses = 0;
    const auto position = load<Position>(positions + calculator(static_cast<Index>(pick)).of[0]);
    const uint64_t offset = along.offset_of(position, misses);
    if (table) table[pick] = static_cast<int64_t>(offset + (is_first ? 0 : table[pick]));
    if (misses) atomicMax(worst, static_cast<unsigned long long>(count - pick));
  }
}

__global__ void __launch_bounds__(kThreads) insert_picks(LastPicks last, int64_t count) {
  SAFEOPS_FOR_ITEMS(turn, count) {
    last.insert(count - 1 - turn, [](LastPicks::Slot* slot, LastPicks::Slot value) {
      // Slots only rise, so a stale read is safe, and it spares a much repeated place the atomic.
      const LastPicks::Slot seen = *static_cast<volatile LastPicks::Slot*>(slot);
      return seen > value ? seen : atomicMax(slot, value);
    });
  }
}

__global__ void __launch_bounds__(kThreads)
    flag_overwritten(LastPicks last, int64_t count, uint8_t* flags) {
  SAFEOPS_FOR_ITEMS(pick, count) flags[pick] = last.is_overwritten(pick);
}

uint8_t* find_overwritten(CudaDevice& device, const int64_t* table, int64_t count) {
  if (count == 1) return nullptr;
  const LastPicks last(device, table, count);
  uint8_t* const flags = device.scratch<uint8_t>(count);
  const int64_t tasks = ceil_div(count, kThreads);
  device.stream().launch(insert_picks, tasks, kThreads, last, count);
  device.stream().launch(flag_overwritten, tasks, kThreads, last, count, flags);
  return flags;
}

bool order_matters(const MovePlan& plan) {
  return plan.move == Move::kScatter && plan.listed_step != 0;
}

struct Operands {
  char* indexed;
  char* listed;
  bool gathers;
};

// `T` is a Word to copy, or a float type to add.
template <class T, class Index>
__global__ void __launch_bounds__(kThreads)
    move_words(Operands operands, const __grid_constant__ OffsetCalculator<Index, 3> calculator,
               int64_t count, const int64_t* table, const uint8_t* skipped) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads * kWordsInFlight)) {
    const int64_t first = task * kThreads * kWordsInFlight + threadIdx.x;
    Index positions[kWordsInFlight];
    typename OffsetCalculator<Index, 3>::Offsets offsets[kWordsInFlight];
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
      // Threads past the end repeat the last word's loads, which keeps the loads free of branches.
      positions[i] = static_cast<Index>(lesser(first + i * kThreads, count - 1));
    }
    calculator.locate(positions, offsets);

    T words[kWordsInFlight];
    char* targets[kWordsInFlight];
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
      char* const in_x = operands.indexed + table[offsets[i].of[kTable]] + offsets[i].of[kIndexed];
      char* const in_list = operands.listed + offsets[i].of[kListed];
      words[i] = load<T>(operands.gathers ? in_x : in_list);
      targets[i] = operands.gathers ? in_list : in_x;
    }
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
      if (first + i * kThreads >= count || (skipped && skipped[offsets[i].of[kTable]])) continue;
      if constexpr (std::is_floating_point_v<T>) {
        atomicAdd(reinterpret_cast<T*>(targets[i]), words[i]);
      } else {
        store(targets[i], words[i]);
      }
    }
  }
}

// Calls action(pick, offset) for each set bit.
template <class Action, class Index>
__global__ void __launch_bounds__(kThreads)
    visit_hits(Bitmask mask, const __grid_constant__ OffsetCalculator<Index> places,
               Action action) {
  SAFEOPS_FOR_TASKS(tile, mask.tiles) {
    const Hits hits = list_hits(mask, tile, INT64_MAX);
    for (int i = threadIdx.x; i < hits.count; i += kThreads) {
      action(hits.rank + i, places(static_cast<Index>(hits.origin + hits.offsets[i])).of[0]);
    }
  }
}

struct ListOffset {
  int64_t* table;

  __device__ void operator()(int64_t pick, int64_t offset) const { table[pick] = offset; }
};

template <class T>
struct MoveWord {
  Operands operands;
  int64_t listed_step;

  __device__ void operator()(int64_t pick, int64_t offset) const {
    char* const in_x = operands.indexed + offset;
    char* const in_list = operands.listed + pick * listed_step;
    store(operands.gathers ? in_list : in_x, load<T>(operands.gathers ? in_x : in_list));
  }
};

// A plan in words that are as wide as every address allows, which may be less than an element.
struct WordPlan {
  Operands operands;
  Walk<2> outer, inner;
  int64_t listed_step;
  int width;

  // `offset_bits` are the steps that make up the picks' offsets, or-ed.
  WordPlan(const MovePlan& plan, int64_t offset_bits)
      : operands{plan.indexed.data, plan.listed.data, plan.move == Move::kGather},
        outer(plan.outer_walk()),
        inner(plan.inner_walk()),
        listed_step(plan.listed_step),
        width(plan.indexed.width()) {
    if (plan.move == Move::kAdd) return;
    const Axis<2> row = inner.innermost();
    const bool dense = row.step[kIndexed] == width && row.step[kListed] == width;
    const int64_t run = dense ? inner.remove_innermost().size * width : width;
    int64_t bits = offset_bits | listed_step | run | kVectorBytes | misalignment(operands.indexed) |
                   misalignment(operands.listed);
    for (const Walk<2>* walk : {&outer, &inner}) {
      for (int i = 0; i < walk->rank; ++i) bits |= walk->axes[i].step[0] | walk->axes[i].step[1];
    }
    width = static_cast<int>(bits & -bits);
    inner.append({run / width, {width, width}});
  }

  void run(const Stream& stream, Move move, const int64_t* table, int64_t picks,
           const uint8_t* skipped) const {
    Walk<3> walk;
    const auto append = [&](const Walk<2>& axes) {
      for (int i = 0; i < axes.rank; ++i) {
        const Axis<3> axis = {axes.axes[i].size, {axes.axes[i].step[0], axes.axes[i].step[1], 0}};
        walk.append(axis);
      }
    };
    append(outer);
    walk.append({picks, {0, listed_step, 1}});
    append(inner);
    const auto launch = [&](auto word) {
      with_index(fits_32_bits(walk), [&](auto index) {
        using Index = decltype(index);
        stream.launch(move_words<decltype(word), Index>,
                      ceil_div(walk.count(), kThreads * kWordsInFlight), kThreads, operands,
                      OffsetCalculator<Index, 3>(walk), walk.count(), table, skipped);
      });
    };
    if (move == Move::kAdd) return width == 4 ? launch(float{}) : launch(double{});
    with_width(width, [&](auto constant) { launch(Word<decltype(constant)::value>{}); });
  }
};

class LookupPicks final : public Picks {
 public:
  LookupPicks(CudaDevice& device, std::vector<Lookup> lookups, int64_t count)
      : device_(device), lookups_(std::move(lookups)), count_(count) {}

  int64_t count() override { return count_; }

  void check() override {
    std::vector<Lookup> distinct = lookups_;
    for (Lookup& lookup : distinct) lookup.positions = without_repeats(lookup.positions);
    look_up(distinct, nullptr);
  }

  void move(const MovePlan& plan) override {
    table_ = device_.scratch<int64_t>(count_);
    lookups_.empty() ? device_.zero(table_, sizeof(int64_t)) : look_up(lookups_, table_);
    int64_t offset_bits = 0;
    for (const Lookup& lookup : lookups_) offset_bits |= lookup.along.step;
    WordPlan(plan, offset_bits)
        .run(device_.stream(), plan.move, table_, count_,
             order_matters(plan) ? overwritten() : nullptr);
  }

  uint8_t* overwritten() override { return find_overwritten(device_, table_, count_); }

 private:
  // Waits for the device, to learn whether all positions are in range.
  void look_up(const std::vector<Lookup>& lookups, int64_t* table) {
    if (lookups.empty()) return;
    unsigned long long worst[kMaxRank];
    const int64_t bytes = lookups.size() * sizeof worst[0];
    auto* const verdicts = device_.scratch<unsigned long long>(lookups.size());
    device_.zero(verdicts, bytes);
    for (size_t k = 0; k < lookups.size(); ++k) {
      const Lookup& lookup = lookups[k];
      const Walk<1> walk = walk_over(lookup.positions);
      const bool narrow = lookup.positions.dtype == DType::kInt32;
      with_index(fits_32_bits(walk), [&](auto index) {
        using Index = decltype(index);
        device_.stream().launch(narrow ? add_offsets<int32_t, Index> : add_offsets<int64_t, Index>,
                                ceil_div(walk.count(), kThreads), kThreads, lookup.positions.data,
                                OffsetCalculator<Index>(walk), lookup.along, walk.count(), k == 0,
                                table, verdicts + k);
      });
    }
    device_.read(verdicts, worst, bytes);
    for (size_t k = 0; k < lookups.size(); ++k) {
      if (worst[k] == 0) continue;
      lookups[k].fail_at(device_, lookups[k].positions.count() - static_cast<int64_t>(worst[k]));
    }
  }

  CudaDevice& device_;
  const std::vector<Lookup> lookups_;
  const int64_t count_;
  int64_t* table_ = nullptr;
};

class MaskPicks final : public Picks {
 public:
  MaskPicks(CudaDevice& device, const View& mask, const Walk<1>& places)
      : device_(device), mask_(Bitmask::of(device, mask)), places_(places) {}

  int64_t count() override { return count_ >= 0 ? count_ : count_ = mask_.count(device_); }

  void move(const MovePlan& plan) override {
    int64_t offset_bits = 0;
    for (int i = 0; i < places_.rank; ++i) offset_bits |= places_.axes[i].step[0];
    const WordPlan words(plan, offset_bits);
    const bool may_repeat = plan.blocks_overlap && order_matters(plan);
    if (words.outer.rank == 0 && words.inner.rank == 0 && !may_repeat) {
      return with_width(words.width, [&](auto width) {
        visit(MoveWord<Word<decltype(width)::value>>{words.operands, words.listed_step});
      });
    }
    if (count() == 0) return;
    int64_t* const table = device_.scratch<int64_t>(count_);
    visit(ListOffset{table});
    words.run(device_.stream(), plan.move, table, count_,
              may_repeat ? find_overwritten(device_, table, count_) : nullptr);
  }

 private:
  template <class Action>
  void visit(const Action& action) {
    with_index(fits_32_bits(places_), [&](auto index) {
      using Index = decltype(index);
      device_.stream().launch(visit_hits<Action, Index>, mask_.tiles, kThreads, mask_,
                              OffsetCalculator<Index>(places_), action);
    });
  }

  CudaDevice& device_;
  const Bitmask mask_;
  const Walk<1> places_;
  int64_t count_ = -1;
};

}  // namespace

std::unique_ptr<Picks> CudaDevice::pick(std::vector<Lookup> lookups, int64_t count) {
  return std::make_unique<LookupPicks>(*this, std::move(lookups), count);
}

std::unique_ptr<Picks> CudaDevice::pick(const View& mask, const Walk<1>& places) {
  return std::make_unique<MaskPicks>(*this, mask, places);
}

}  // namespace safeops::cuda
