// Gather and scatter on CUDA: the IndexOffsets of integer arrays and of masks.
// gather_scatter_cpu.cc is the CPU's version.
//
// With immediate index checks, the host waits to learn whether all positions are in range before
// any element moves. With deferred checks (cuda/index_log.h), the kernel that moves the elements
// skips the bad ones, so a gather is one launch. That kernel reads the positions itself, unless
// they are too many arrays or must be sorted or hashed, which takes a table of byte offsets. A mask
// needs no check. Over single elements, or where all its entries take the same block, it needs
// neither a table nor its count: the kernel works straight from its bits.
#include <algorithm>
#include <tuple>

#include "safeops/cuda/vectors.cuh"
#include "safeops/kernels/bitmask/bitmask_cuda.cuh"
#include "safeops/kernels/gather_scatter/last_writes_cuda.cuh"
#include "safeops/kernels/gather_scatter/tallies_cuda.cuh"
#include "safeops/tensor/broadcast.h"

namespace safeops::cuda {
namespace {

static_assert(kThreads == Bitmask::kThreads);
constexpr int kWordsPerFill = kThreads * 32;  // enough to pay for listing a tile's hits

// Checks the positions of one index array and, if there is a table, adds their share to each
// offset. If `worst` is given, it rises to `count` minus the number of the first dropped entry.
template <class Position, class Index>
__global__ void __launch_bounds__(kThreads)
    add_offsets(const char* positions, const __grid_constant__ OffsetCalculator<Index> calculator,
                CheckedAxis axis, int64_t count, bool is_first, int64_t* table,
                unsigned long long* worst) {
  SAFEOPS_FOR_ITEMS(entry, count) {
    const auto position = load<Position>(positions + calculator(static_cast<Index>(entry)).of[0]);
    const int64_t offset = axis.advance(table && !is_first ? table[entry] : 0, position);
    if (table) table[entry] = offset;
    if (worst && offset == kDropped)
      atomicMax(worst, static_cast<unsigned long long>(count - entry));
  }
}

// The same for an implicit array, which needs no check.
template <class Index>
__global__ void __launch_bounds__(kThreads)
    add_own_offsets(const __grid_constant__ OffsetCalculator<Index> calculator, int64_t count,
                    bool is_first, int64_t* table) {
  SAFEOPS_FOR_ITEMS(entry, count) {
    const int64_t offset = is_first ? 0 : table[entry];
    if (offset != kDropped) table[entry] = offset + calculator(static_cast<Index>(entry)).of[0];
  }
}

__global__ void __launch_bounds__(kThreads)
    fill_table(const __grid_constant__ OffsetSource source, int64_t count, int64_t* table) {
  SAFEOPS_FOR_ITEMS(entry, count) table[entry] = source[entry];
}

template <class Id>
__global__ void __launch_bounds__(kThreads)
    copy_good_ids(const char* ids, int64_t count, IdRange range, const char* op, IndexLog* log,
                  char* clean) {
  SAFEOPS_FOR_ITEMS(i, count) {
    const Id id = load<Id>(ids + i * sizeof(Id));
    const bool is_good = range.allows(id);
    if (!is_good) report(log, op, id, range.end, 0, range.argument, range.first);
    store(clean + i * sizeof(Id), is_good ? id : static_cast<Id>(range.spare));
  }
}

bool order_matters(const GatherScatterPlan& plan) {
  return plan.direction == Direction::kScatter && plan.values_step != 0;
}

bool must_add_in_order(const GatherScatterPlan& plan) {
  return plan.direction == Direction::kAdd && is_float(plan.indexed.dtype) && sums_must_repeat();
}

// Calls action(entry, offset) for the first `limit` set bits of the mask.
template <class Action, class Index>
__global__ void __launch_bounds__(kThreads)
    visit_hits(Bitmask mask, const __grid_constant__ OffsetCalculator<Index> places, int64_t limit,
               Action action) {
  SAFEOPS_FOR_TASKS(tile, mask.tiles) {
    const Hits hits = list_hits(mask, tile, limit);
    for (int i = threadIdx.x; i < hits.count; i += kThreads) {
      action(hits.rank + i, places(static_cast<Index>(hits.origin + hits.offsets[i])).of[0]);
    }
  }
}

// The words of a block, on its axes before the entries or on those after them.
template <class Index>
struct BlockAxes {
  Index words;
  OffsetCalculator<Index, 2> calculator;

  explicit BlockAxes(const Walk<2>& walk)
      : words(static_cast<Index>(walk.count())), calculator(walk) {}
};

// Writes one block of values at each set bit of the mask. A tile has as many tasks as it would need
// with all its bits set, and those past its last word end at once.
template <class T, class Index>
__global__ void __launch_bounds__(kThreads)
    fill_hits(Bitmask mask, const __grid_constant__ OffsetCalculator<Index> places,
              Operands operands, const __grid_constant__ BlockAxes<Index> outer,
              const __grid_constant__ BlockAxes<Index> inner, int64_t tasks_per_tile) {
  SAFEOPS_FOR_TASKS(task, mask.tiles * tasks_per_tile) {
    const int64_t tile = task / tasks_per_tile, first = task % tasks_per_tile * kWordsPerFill;
    const int64_t words = mask.count_in(tile) * static_cast<int64_t>(outer.words * inner.words);
    if (first >= words) continue;
    const Hits hits = list_hits(mask, tile, INT64_MAX);
    const auto end = static_cast<Index>(min_of(first + kWordsPerFill, words));
    SAFEOPS_KEEP_LOOP
    for (auto word = static_cast<Index>(first + threadIdx.x); word < end; word += kThreads) {
      const Index row = word / inner.words, count = hits.count;
      const auto before = outer.calculator(row / count);
      const auto after = inner.calculator(word % inner.words);
      const auto place = places(static_cast<Index>(hits.origin + hits.offsets[row % count]));
      store(operands.indexed + (int64_t{place.of[0]} + before.of[kIndexed] + after.of[kIndexed]),
            load<T>(operands.values + (int64_t{before.of[kValues]} + after.of[kValues])));
    }
  }
}

struct StoreOffset {
  int64_t* table;

  __device__ void operator()(int64_t entry, int64_t offset) const { table[entry] = offset; }
};

template <class T>
struct GatherScatterWord {
  Operands operands;
  int64_t values_step;

  __device__ void operator()(int64_t entry, int64_t offset) const {
    char* const in_x = operands.indexed + offset;
    char* const in_values = operands.values + entry * values_step;
    store(operands.gathers ? in_values : in_x, load<T>(operands.gathers ? in_x : in_values));
  }
};

// A plan restated in the widest words that every address allows, which may be narrower than an
// element.
struct WordPlan {
  Operands operands;
  Walk<2> outer, inner;
  int64_t values_step;
  int width;

  // `offset_bits` is the bitwise or of the steps that make up the entries' offsets.
  WordPlan(const GatherScatterPlan& plan, int64_t offset_bits)
      : operands{plan.indexed.data, plan.values.data, plan.direction == Direction::kGather},
        outer(plan.outer_walk()),
        inner(plan.inner_walk()),
        values_step(plan.values_step),
        width(plan.indexed.width()) {
    if (plan.direction >= Direction::kAdd) return;
    const Axis<2> row = inner.innermost();
    const bool dense = row.step[kIndexed] == width && row.step[kValues] == width;
    const int64_t run = dense ? inner.remove_innermost().size * width : width;
    int64_t bits = offset_bits | values_step | run | kVectorBytes | misalignment(operands.indexed) |
                   misalignment(operands.values);
    for (const Walk<2>* walk : {&outer, &inner}) {
      for (int i = 0; i < walk->rank; ++i) bits |= walk->axes[i].step[0] | walk->axes[i].step[1];
    }
    width = static_cast<int>(bits & -bits);
    inner.append({run / width, {width, width}});
  }

  Walk<3> walk_for(int64_t entries) const {
    Walk<3> walk;
    const auto append = [&](const Walk<2>& axes) {
      for (int i = 0; i < axes.rank; ++i) {
        const Axis<3> axis = {axes.axes[i].size, {axes.axes[i].step[0], axes.axes[i].step[1], 0}};
        walk.append(axis);
      }
    };
    append(outer);
    walk.append({entries, {0, values_step, 1}});
    append(inner);
    return walk;
  }

  void run(const Stream& stream, const GatherScatterPlan& plan, int64_t entries,
           const OffsetSource& offsets) const {
    const Walk<3> walk = walk_for(entries);
    const auto launch = [&](auto deliver) {
      with_index(fits_32_bits(walk), [&](auto index) {
        launch_move<decltype(index)>(stream, operands, walk, offsets, deliver);
      });
    };
    if (plan.direction != Direction::kAdd) {
      with_width(width, [&](auto constant) { launch(Store<Word<decltype(constant)::value>>{}); });
    } else if (is_integer(plan.indexed.dtype)) {
      width == 4 ? launch(AddAtomically<unsigned>{}) : launch(AddAtomically<unsigned long long>{});
    } else {
      width == 4 ? launch(AddAtomically<float>{}) : launch(AddAtomically<double>{});
    }
  }
};

class ArrayOffsets final : public IndexOffsets {
 public:
  ArrayOffsets(CudaDevice& device, std::vector<IndexArray> arrays, int64_t count)
      : device_(device),
        arrays_(std::move(arrays)),
        count_(count),
        log_(device.defers_checks() ? IndexLog::open(device.stream().device()) : nullptr) {}

  int64_t count() override { return count_; }

  void check() override {
    if (are_in_range() || is_checked_) return;
    std::vector<IndexArray> distinct = arrays_;
    for (IndexArray& array : distinct) array.positions = without_repeats(array.positions);
    look_up(distinct, nullptr);
  }

  void gather_or_scatter(const GatherScatterPlan& plan) override {
    if (plan.direction == Direction::kReduce || must_add_in_order(plan)) return reduce(plan);
    const uint8_t* const dropped = order_matters(plan) ? overwritten() : nullptr;
    OffsetSource offsets = source();
    offsets.overwritten = dropped;
    int64_t offset_bits = 0;
    for (const IndexArray& array : arrays_) {
      offset_bits |= array.along.step;
      if (!array.is_implicit()) continue;
      for (const int64_t stride : array.positions.strides) offset_bits |= stride;
    }
    WordPlan(plan, offset_bits).run(device_.stream(), plan, count_, offsets);
  }

  uint8_t* overwritten() override {
    if (count_ < 2) return nullptr;
    if (count_ > kMostEntriesInBlock) table();
    return find_overwritten(device_, source(), count_);
  }

 private:
  bool are_in_range() const {
    return std::all_of(arrays_.begin(), arrays_.end(),
                       [](const IndexArray& array) { return array.is_in_range; });
  }

  // Whether the host must learn from the device that all positions are in range.
  bool needs_verdict() const { return !log_ && !is_checked_ && !are_in_range(); }

  void reduce(const GatherScatterPlan& plan) {
    const Walk<3> walk = WordPlan(plan, 0).walk_for(count_);
    const Extent bytes = reach(plan.indexed);
    if (plan.direction == Direction::kReduce && suits_tallies(plan, walk, bytes)) {
      return reduce_in_tallies(device_, plan, walk, bytes, source());
    }
    reduce_segments(device_, plan, table(), count_);
  }

  // The lowest and highest offset, in bytes, of an element of any entry's block.
  Extent reach(const View& block) const {
    Extent bytes{0, 0};
    const auto add_axis = [&](int64_t size, int64_t step) {
      (step < 0 ? bytes.lowest : bytes.highest) += max_of<int64_t>(size - 1, 0) * step;
    };
    const auto add_axes = [&](const View& view) {
      for (int i = 0; i < view.rank(); ++i) add_axis(view.shape[i], view.byte_stride(i));
    };
    add_axes(block);
    for (const IndexArray& array : arrays_) {
      array.is_implicit() ? add_axes(array.positions)
                          : add_axis(array.along.size, array.along.step);
    }
    return bytes;
  }

  // The arrays in the form in which a kernel reads them, if they have one.
  std::optional<Terms> terms() const {
    Terms terms;
    if (arrays_.empty()) return terms;
    const View& any = arrays_[0].positions;
    std::array<View, Terms::kMost + 1> views;
    views.fill({nullptr, any.dtype, any.shape, Dims::filled(any.rank(), 0)});
    for (const IndexArray& array : arrays_) {
      if (array.is_implicit()) {
        views[Terms::kImplicit] = array.positions;
        continue;
      }
      if (terms.count == Terms::kMost) return {};
      views[terms.count] = array.positions;
      terms.of[terms.count++] = {array.positions.data, array.positions.dtype == DType::kInt32,
                                 CheckedAxis(device_, array, log_)};
    }
    const auto walk = std::apply([](const auto&... each) { return walk_over(each...); }, views);
    if (!fits_32_bits(walk)) return {};
    terms.calculator = Terms::Calculator(walk);
    return terms;
  }

  // Where a kernel finds the offsets. By then the host has its verdict, if it needs one.
  OffsetSource source() {
    const std::optional<Terms> in_place = table_ ? std::nullopt : terms();
    if (!in_place) return {table()};
    if (needs_verdict()) check();
    return {nullptr, nullptr, nullptr, *in_place};
  }

  const int64_t* table() {
    if (table_) return table_;
    table_ = device_.scratch<int64_t>(count_);
    if (const std::optional<Terms> in_place = needs_verdict() ? std::nullopt : terms()) {
      device_.stream().launch(fill_table, ceil_div(count_, kThreads), kThreads,
                              {nullptr, nullptr, nullptr, *in_place}, count_, table_);
    } else {
      look_up(arrays_, table_);
    }
    return table_;
  }

  // Checks the positions, and fills `table` unless that is null. This waits for the verdict, if
  // one is needed.
  void look_up(const std::vector<IndexArray>& arrays, int64_t* table) {
    unsigned long long worst[kMaxRank];
    const int64_t bytes = arrays.size() * sizeof worst[0];
    auto* const verdicts =
        needs_verdict() ? device_.scratch<unsigned long long>(arrays.size()) : nullptr;
    if (verdicts) device_.zero(verdicts, bytes);
    for (size_t k = 0; k < arrays.size(); ++k) {
      const IndexArray& array = arrays[k];
      const Walk<1> walk = walk_over(array.positions);
      const bool narrow = array.positions.dtype == DType::kInt32;
      with_index(fits_32_bits(walk), [&](auto index) {
        using Index = decltype(index);
        if (array.is_implicit()) {
          if (!table) return;
          return device_.stream().launch(add_own_offsets<Index>, ceil_div(walk.count(), kThreads),
                                         kThreads, OffsetCalculator<Index>(walk), walk.count(),
                                         k == 0, table);
        }
        device_.stream().launch(narrow ? add_offsets<int32_t, Index> : add_offsets<int64_t, Index>,
                                ceil_div(walk.count(), kThreads), kThreads, array.positions.data,
                                OffsetCalculator<Index>(walk), CheckedAxis(device_, array, log_),
                                walk.count(), k == 0, table, verdicts ? verdicts + k : nullptr);
      });
    }
    if (!verdicts) return;
    device_.read(verdicts, worst, bytes);
    // An array also reports the entries that earlier ones dropped, so only the first verdict
    // counts.
    for (size_t k = 0; k < arrays.size(); ++k) {
      if (worst[k] == 0) continue;
      arrays[k].fail_at(device_, arrays[k].positions.count() - static_cast<int64_t>(worst[k]));
    }
    is_checked_ = true;
  }

  CudaDevice& device_;
  const std::vector<IndexArray> arrays_;
  const int64_t count_;
  IndexLog* const log_;  // null unless checks are deferred
  int64_t* table_ = nullptr;
  bool is_checked_ = false;
};

class MaskOffsets final : public IndexOffsets {
 public:
  MaskOffsets(CudaDevice& device, const View& mask, const Walk<1>& places,
              std::optional<int64_t> known_count)
      : device_(device), mask_(Bitmask::of(device, mask)), places_(places), count_(known_count) {}

  int64_t count() override {
    if (!count_) count_ = read_count();
    return *count_;
  }

  int64_t count_expecting(int64_t expected) override {
    if (count_ || !device_.follows_checks()) return count();
    is_adopted_ = true;
    return *(count_ = expected);
  }

  // No kernel steps through the values past `count_` or the mask's own count, which may differ.
  void gather_or_scatter(const GatherScatterPlan& plan) override {
    int64_t offset_bits = 0;
    for (int i = 0; i < places_.rank; ++i) offset_bits |= places_.axes[i].step[0];
    const WordPlan words(plan, offset_bits);
    const bool may_repeat = plan.blocks_overlap && order_matters(plan);
    const bool copies = plan.direction != Direction::kAdd;
    if (copies && words.outer.rank == 0 && words.inner.rank == 0 && !may_repeat) {
      if (is_adopted_ && words.operands.gathers) {
        device_.zero(plan.values.data, *count_ * words.width);
      }
      return with_width(words.width, [&](auto width) {
        visit(GatherScatterWord<Word<decltype(width)::value>>{words.operands, words.values_step});
      });
    }
    const bool is_fill = plan.direction == Direction::kScatter && plan.values_step == 0;
    if (is_fill && !is_adopted_) return fill(words);
    // The search for repeats reads the whole table, so that must have no unwritten end.
    const int64_t entries = is_adopted_ && may_repeat ? min_of(count(), read_count()) : count();
    if (entries == 0) return;
    int64_t* const table = device_.scratch<int64_t>(count());
    visit(StoreOffset{table});
    words.run(
        device_.stream(), plan, entries,
        {table, may_repeat ? find_overwritten(device_, {table}, entries) : nullptr, mask_.total()});
  }

 private:
  int64_t read_count() const {
    device_.refuse_capture("the positions that nonzero_static gives for the mask");
    return mask_.count(device_);
  }

  template <class Action>
  void visit(const Action& action) {
    with_index(fits_32_bits(places_), [&](auto index) {
      using Index = decltype(index);
      device_.stream().launch(visit_hits<Action, Index>, mask_.tiles, kThreads, mask_,
                              OffsetCalculator<Index>(places_), count_.value_or(INT64_MAX), action);
    });
  }

  void fill(const WordPlan& words) {
    const int64_t tile_words = min_of<int64_t>(places_.count(), Bitmask::kTileBits) *
                               words.outer.count() * words.inner.count();
    const int64_t tasks_per_tile = ceil_div(tile_words, kWordsPerFill);
    const bool is_narrow = tile_words <= INT32_MAX && fits_32_bits(places_) &&
                           fits_32_bits(words.outer) && fits_32_bits(words.inner);
    with_index(is_narrow, [&](auto index) {
      with_width(words.width, [&](auto width) {
        using Index = decltype(index);
        device_.stream().launch(
            fill_hits<Word<decltype(width)::value>, Index>, mask_.tiles * tasks_per_tile, kThreads,
            mask_, OffsetCalculator<Index>(places_), words.operands, BlockAxes<Index>(words.outer),
            BlockAxes<Index>(words.inner), tasks_per_tile);
      });
    });
  }

  CudaDevice& device_;
  const Bitmask mask_;
  const Walk<1> places_;
  std::optional<int64_t> count_;
  bool is_adopted_ = false;  // whether that count is only the caller's expectation
};

}  // namespace

std::unique_ptr<IndexOffsets> CudaDevice::index_offsets(std::vector<IndexArray> arrays,
                                                        int64_t count) {
  return std::make_unique<ArrayOffsets>(*this, std::move(arrays), count);
}

std::unique_ptr<IndexOffsets> CudaDevice::index_offsets(const View& mask, const Walk<1>& places) {
  return std::make_unique<MaskOffsets>(*this, mask, places, known_.count_of(mask));
}

void CudaDevice::check_ids(const View& ids, const IdRange& range, const View& clean) {
  stream_.launch(ids.dtype == DType::kInt32 ? copy_good_ids<int32_t> : copy_good_ids<int64_t>,
                 ceil_div(ids.count(), kThreads), kThreads, ids.data, ids.count(), range, op_,
                 IndexLog::open(stream_.device()), clean.data);
}

}  // namespace safeops::cuda
