// Gather and scatter on CUDA.
//
// With immediate index checks, the positions first become a table of byte offsets, and the host
// waits for the verdict on them before anything moves. With deferred checks the moving kernel
// usually reads the positions itself, so a gather is one launch, and it skips the bad ones. A mask
// over single elements needs neither a table nor a check: its bits drive the move.
#include "safeops/cuda/vectors.cuh"
#include "safeops/kernels/bitmask/bitmask_cuda.cuh"
#include "safeops/kernels/gather_scatter/last_writes.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/offset_calculator.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = Bitmask::kThreads;
constexpr int kWordsInFlight = 4;
constexpr int kTable = 2;  // the third operand of a move, whose offset is the number of the pick

#define SAFEOPS_FOR_ITEMS(item, count)               \
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) \
  if (const int64_t item = task * kThreads + threadIdx.x; item < (count))

// The offset of a pick that must not touch the indexed tensor. A gather gives zeros for it.
constexpr int64_t kDropped = INT64_MIN;

// The generation of this GPU's IndexLog that was last claimed. It lies in device memory, because
// atomics on host memory are not available everywhere.
__device__ unsigned claimed_generation = 0;

// Turns positions on one axis into offsets.
struct CheckedAxis {
  IndexedAxis along;
  int axis;
  const char* op;
  IndexLog* log;  // null unless checks are deferred

  CheckedAxis() = default;
  CheckedAxis(const CudaDevice& device, const IndexArray& lookup, IndexLog* log)
      : along(lookup.along), axis(lookup.axis), op(device.op()), log(log) {}

  // `offset` moved on to `position`, or kDropped if that is out of range.
  __device__ int64_t advance(int64_t offset, int64_t position) const {
    uint64_t misses = 0;
    const uint64_t step = along.offset_of(position, misses);
    if (misses && log) report(position);
    return misses || offset == kDropped ? kDropped : static_cast<int64_t>(offset + step);
  }

  __device__ void report(int64_t position) const {
    volatile IndexLog& entry = *log;
    const unsigned generation = entry.generation;
    if (atomicExch(&claimed_generation, generation) == generation) return;
    entry.op = op;
    entry.position = position;
    entry.size = along.size;
    entry.axis = axis;
    __threadfence_system();  // the host must see the entry before the flag
    entry.is_filled = 1;
  }
};

// Adds one lookup's share to each offset, if there is a table. If there is a `worst`, it rises to
// count minus the first pick that is dropped.
template <class Position, class Index>
__global__ void __launch_bounds__(kThreads)
    add_offsets(const char* positions, const __grid_constant__ OffsetCalculator<Index> calculator,
                CheckedAxis axis, int64_t count, bool is_first, int64_t* table,
                unsigned long long* worst) {
  SAFEOPS_FOR_ITEMS(pick, count) {
    const auto position = load<Position>(positions + calculator(static_cast<Index>(pick)).of[0]);
    const int64_t offset = axis.advance(table && !is_first ? table[pick] : 0, position);
    if (table) table[pick] = offset;
    if (worst && offset == kDropped)
      atomicMax(worst, static_cast<unsigned long long>(count - pick));
  }
}

// Where a moving kernel finds the offset of each pick: in a table, or from the positions.
struct OffsetSource {
  static constexpr int kMaxTerms = 3;

  // Positions that lie a fixed number of bytes apart.
  struct Term {
    const char* positions;
    int64_t step;
    bool is_int32;
    CheckedAxis axis;
  };

  const int64_t* table = nullptr;
  const uint8_t* overwritten = nullptr;  // picks to drop, if not null
  const int64_t* count = nullptr;        // how many picks there are, if the host does not know
  int term_count = 0;
  Term terms[kMaxTerms] = {};

  // Several picks at once, so that their loads are in flight together.
  template <int N>
  __device__ void find(const int64_t (&picks)[N], int64_t (&offsets)[N]) const {
    SAFEOPS_UNROLL
    for (int i = 0; i < N; ++i) {
      const bool dropped = (count && picks[i] >= *count) || (overwritten && overwritten[picks[i]]);
      offsets[i] = dropped ? kDropped : table ? table[picks[i]] : 0;
    }
    SAFEOPS_KEEP_LOOP
    for (int k = 0; k < term_count; ++k) {
      const Term& term = terms[k];
      int64_t positions[N];
      SAFEOPS_UNROLL
      for (int i = 0; i < N; ++i) {
        const char* const at = term.positions + picks[i] * term.step;
        positions[i] = term.is_int32 ? load<int32_t>(at) : load<int64_t>(at);
      }
      SAFEOPS_UNROLL
      for (int i = 0; i < N; ++i) offsets[i] = term.axis.advance(offsets[i], positions[i]);
    }
  }
};

__global__ void __launch_bounds__(kThreads) insert_picks(LastWrites last, int64_t count) {
  SAFEOPS_FOR_ITEMS(turn, count) {
    last.insert(count - 1 - turn, [](LastWrites::Slot* slot, LastWrites::Slot value) {
      // Slots only rise, so a stale read is safe, and it spares a much repeated place the atomic.
      const LastWrites::Slot seen = *static_cast<volatile LastWrites::Slot*>(slot);
      return seen > value ? seen : atomicMax(slot, value);
    });
  }
}

__global__ void __launch_bounds__(kThreads)
    flag_overwritten(LastWrites last, int64_t count, uint8_t* flags) {
  SAFEOPS_FOR_ITEMS(pick, count) flags[pick] = last.is_overwritten(pick);
}

uint8_t* find_overwritten(CudaDevice& device, const int64_t* table, int64_t count) {
  const LastWrites last(device, table, count);
  uint8_t* const flags = device.scratch<uint8_t>(count);
  const int64_t tasks = ceil_div(count, kThreads);
  device.stream().launch(insert_picks, tasks, kThreads, last, count);
  device.stream().launch(flag_overwritten, tasks, kThreads, last, count, flags);
  return flags;
}

bool order_matters(const GatherScatterPlan& plan) {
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
               int64_t count, const __grid_constant__ OffsetSource source) {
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

    int64_t picks[kWordsInFlight], pick_offsets[kWordsInFlight];
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) picks[i] = offsets[i].of[kTable];
    source.find(picks, pick_offsets);

    T words[kWordsInFlight];
    char* targets[kWordsInFlight];
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
      const bool dropped = pick_offsets[i] == kDropped;
      char* const in_x =
          dropped ? nullptr : operands.indexed + (pick_offsets[i] + offsets[i].of[kIndexed]);
      char* const in_list = operands.listed + offsets[i].of[kListed];
      words[i] = dropped ? T{} : load<T>(operands.gathers ? in_x : in_list);
      targets[i] = operands.gathers ? in_list : in_x;
    }
    SAFEOPS_UNROLL
    for (int i = 0; i < kWordsInFlight; ++i) {
      if (first + i * kThreads >= count || !targets[i]) continue;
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
  WordPlan(const GatherScatterPlan& plan, int64_t offset_bits)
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

  void run(const Stream& stream, Move move, int64_t picks, const OffsetSource& offsets) const {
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
                      OffsetCalculator<Index, 3>(walk), walk.count(), offsets);
      });
    };
    if (move == Move::kAdd) return width == 4 ? launch(float{}) : launch(double{});
    with_width(width, [&](auto constant) { launch(Word<decltype(constant)::value>{}); });
  }
};

class ArrayOffsets final : public IndexOffsets {
 public:
  ArrayOffsets(CudaDevice& device, std::vector<IndexArray> lookups, int64_t count)
      : device_(device),
        lookups_(std::move(lookups)),
        count_(count),
        log_(device.defers_checks() ? IndexLog::open(device.stream().device()) : nullptr) {}

  int64_t count() override { return count_; }

  void check() override {
    std::vector<IndexArray> distinct = lookups_;
    for (IndexArray& lookup : distinct) lookup.positions = without_repeats(lookup.positions);
    look_up(distinct, nullptr);
  }

  void move(const GatherScatterPlan& plan) override {
    OffsetSource offsets;
    if (order_matters(plan) && count_ > 1) {
      offsets = {table(), overwritten()};
    } else if (!read_in_place(offsets)) {
      offsets = {table()};
    }
    int64_t offset_bits = 0;
    for (const IndexArray& lookup : lookups_) offset_bits |= lookup.along.step;
    WordPlan(plan, offset_bits).run(device_.stream(), plan.move, count_, offsets);
  }

  uint8_t* overwritten() override {
    return count_ > 1 ? find_overwritten(device_, table(), count_) : nullptr;
  }

 private:
  // Lets the moving kernel read the positions itself, if nothing needs to see them all first.
  bool read_in_place(OffsetSource& offsets) const {
    if (lookups_.size() > (log_ ? size_t{OffsetSource::kMaxTerms} : 0)) return false;
    for (const IndexArray& lookup : lookups_) {
      const Walk<1> walk = walk_over(lookup.positions);
      if (walk.rank > 1) return false;
      offsets.terms[offsets.term_count++] = {lookup.positions.data, walk.innermost().step[0],
                                             lookup.positions.dtype == DType::kInt32,
                                             CheckedAxis(device_, lookup, log_)};
    }
    return true;
  }

  const int64_t* table() {
    if (!table_) look_up(lookups_, table_ = device_.scratch<int64_t>(count_));
    return table_;
  }

  // Unless checks are deferred, this waits to learn whether all positions are in range.
  void look_up(const std::vector<IndexArray>& lookups, int64_t* table) {
    if (lookups.empty()) return;
    unsigned long long worst[kMaxRank];
    const int64_t bytes = lookups.size() * sizeof worst[0];
    auto* const verdicts = log_ ? nullptr : device_.scratch<unsigned long long>(lookups.size());
    if (verdicts) device_.zero(verdicts, bytes);
    for (size_t k = 0; k < lookups.size(); ++k) {
      const IndexArray& lookup = lookups[k];
      const Walk<1> walk = walk_over(lookup.positions);
      const bool narrow = lookup.positions.dtype == DType::kInt32;
      with_index(fits_32_bits(walk), [&](auto index) {
        using Index = decltype(index);
        device_.stream().launch(narrow ? add_offsets<int32_t, Index> : add_offsets<int64_t, Index>,
                                ceil_div(walk.count(), kThreads), kThreads, lookup.positions.data,
                                OffsetCalculator<Index>(walk), CheckedAxis(device_, lookup, log_),
                                walk.count(), k == 0, table, verdicts ? verdicts + k : nullptr);
      });
    }
    if (!verdicts) return;
    device_.read(verdicts, worst, bytes);
    // A lookup also finds the picks that earlier ones dropped, so only the first verdict counts.
    for (size_t k = 0; k < lookups.size(); ++k) {
      if (worst[k] == 0) continue;
      lookups[k].fail_at(device_, lookups[k].positions.count() - static_cast<int64_t>(worst[k]));
    }
  }

  CudaDevice& device_;
  const std::vector<IndexArray> lookups_;
  const int64_t count_;
  IndexLog* const log_;  // null unless checks are deferred
  int64_t* table_ = nullptr;
};

class MaskOffsets final : public IndexOffsets {
 public:
  MaskOffsets(CudaDevice& device, const View& mask, const Walk<1>& places)
      : device_(device), mask_(Bitmask::of(device, mask)), places_(places) {}

  int64_t count() override {
    device_.refuse_capture("the positions that nonzero_static gives for the mask");
    return count_ >= 0 ? count_ : count_ = mask_.count(device_);
  }

  void move(const GatherScatterPlan& plan) override {
    int64_t offset_bits = 0;
    for (int i = 0; i < places_.rank; ++i) offset_bits |= places_.axes[i].step[0];
    const WordPlan words(plan, offset_bits);
    const bool may_repeat = plan.blocks_overlap && order_matters(plan);
    if (words.outer.rank == 0 && words.inner.rank == 0 && !may_repeat) {
      return with_width(words.width, [&](auto width) {
        visit(MoveWord<Word<decltype(width)::value>>{words.operands, words.listed_step});
      });
    }
    // A fill need not wait for the count: it can launch for every place, and drop the surplus.
    const bool is_uncounted = count_ < 0 && device_.defers_checks();
    const int64_t picks = is_uncounted ? places_.count() : count();
    if (picks == 0) return;
    int64_t* const table = device_.scratch<int64_t>(picks);
    visit(ListOffset{table});
    words.run(device_.stream(), plan.move, picks,
              {table, may_repeat ? find_overwritten(device_, table, picks) : nullptr,
               is_uncounted ? mask_.total() : nullptr});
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

std::unique_ptr<IndexOffsets> CudaDevice::pick(std::vector<IndexArray> lookups, int64_t count) {
  return std::make_unique<ArrayOffsets>(*this, std::move(lookups), count);
}

std::unique_ptr<IndexOffsets> CudaDevice::pick(const View& mask, const Walk<1>& places) {
  return std::make_unique<MaskOffsets>(*this, mask, places);
}

}  // namespace safeops::cuda
