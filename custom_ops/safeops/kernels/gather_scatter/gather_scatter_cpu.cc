// Gather and scatter on the CPU: the IndexOffsets of integer arrays and of masks, and how their
// work is shared among threads. Offsets are computed a batch at a time and passed, while in cache,
// to the loops of gather_scatter_loops_cpu.h, so a plain gather or scatter stores no table of them.
// gather_scatter_cuda.cu is the GPU's version.
#include <atomic>

#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/bitmask/bitmask_cpu.h"
#include "safeops/kernels/gather_scatter/gather_scatter_loops_cpu.h"
#include "safeops/kernels/gather_scatter/last_writes.h"
#include "safeops/kernels/gather_scatter/single_elements_cpu.h"
#include "safeops/kernels/segment_reduce/entries_cpu.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/offset_calculator.h"

namespace safeops::cpu {
namespace {

using BatchBody = FunctionRef<void(const OffsetBatch&)>;

constexpr int64_t kBatch = OffsetBatch::kCapacity;
// What a scattered access costs, in bytes of copying.
constexpr int64_t kEntryCost = 32;
// Each owner of a scatter reads all the entries, so many owners gain little.
constexpr int kMostOwners = 8;

// One of several threads that share a scatter. Each takes the entries that fall on its own pages of
// the target, so that writes to one place stay in order.
class PageOwner {
 public:
  PageOwner(int64_t number, int owners) : number_(number), owners_(owners) {}

  OffsetBatch part_of(const OffsetBatch& batch) {
    int64_t count = 0;
    for (int64_t i = 0; i < batch.count; ++i) {
      const int64_t offset = batch.offsets[i];
      const uint32_t hash = static_cast<uint32_t>(offset >> 12) * 0x9e3779b9u;
      const int64_t owns = (hash * owners_ >> 32) == number_;
      offsets_[count] = offset;
      numbers_[count] = static_cast<uint16_t>(i);
      count += owns;
    }
    return {batch.first, count, offsets_, numbers_};
  }

 private:
  const uint64_t number_, owners_;
  int64_t offsets_[kBatch];
  uint16_t numbers_[kBatch];
};

// Shares a gather or scatter among threads. Subclasses supply the offsets.
class BatchedOffsets : public IndexOffsets {
 protected:
  // Calls body for batches of the entries in [begin, end), in order.
  virtual void for_each(int64_t begin, int64_t end, BatchBody body) = 0;

  void run(const GatherScatterPlan& plan, bool may_repeat) {
    const GatherScatterLoop loop(plan, may_repeat);
    const int64_t entries = count(), blocks = loop.blocks_per_entry();
    if (entries == 0) return;
    const bool writes = plan.direction != Direction::kGather;
    const double cost = 1.0 * entries * blocks * (2 * loop.bytes_per_block() + kEntryCost);
    const int workers = loop.shares_blocks() || plan.blocks_overlap
                            ? 1
                            : workers_for(static_cast<int64_t>(min_of(cost, 0x1p62)));

    // A few blocks at a time, so that they stay in cache from one batch or entry to the next.
    const int64_t tile = max_of<int64_t>(16, kBatch / entries);
    const auto move = [&](int64_t first_entry, int64_t end_entry, int64_t begin, int64_t end) {
      for (; begin < end; begin += tile) {
        for_each(first_entry, end_entry, [&](const OffsetBatch& batch) {
          loop.run(batch, begin, min_of(begin + tile, end));
        });
      }
    };

    // Entries with the same offset must be written in order, and so by the same thread.
    const bool ordered = writes && may_repeat;
    if (workers == 1 || blocks >= (ordered ? workers : min_of<int64_t>(entries, 64 * workers))) {
      parallel_for(blocks, workers,
                   [&](int64_t begin, int64_t end, int) { move(0, entries, begin, end); });
    } else if (!ordered) {
      parallel_for(entries, workers,
                   [&](int64_t begin, int64_t end, int) { move(begin, end, 0, blocks); });
    } else {
      const int owners = min_of(workers, kMostOwners);
      parallel_for(owners, owners, [&](int64_t number, int64_t end, int) {
        for (; number < end; ++number) {
          PageOwner owner(number, owners);
          for_each(0, entries,
                   [&](const OffsetBatch& batch) { loop.run(owner.part_of(batch), 0, blocks); });
        }
      });
    }
  }
};

template <class Position, bool kAdds, class Step>
bool look_up_run(IndexedAxis along, const char* __restrict positions, Step step, int64_t count,
                 int64_t* __restrict offsets) {
  uint64_t misses = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t offset = along.offset_of(load<Position>(positions + i * step), misses);
    offsets[i] = static_cast<int64_t>(offset + (kAdds ? offsets[i] : 0));
  }
  return misses == 0;
}

// Writes the offsets of `count` of an array's positions to `offsets`, or adds them to what is
// there. Returns whether all of the positions are in range.
bool look_up(const IndexArray& array, const Runs<1>& runs, int64_t begin, int64_t count, bool adds,
             int64_t* offsets) {
  bool in_range = true;
  if (array.is_implicit()) {
    const int64_t step = runs.inner.step[0];
    if (!adds) std::fill_n(offsets, count, 0);
    runs.for_each(begin, begin + count, [&](const int64_t* start, int64_t length) {
      int64_t offset = *start;
      for (int64_t i = 0; i < length; ++i, offset += step) *offsets++ += offset;
    });
    return true;
  }
  runs.for_each(begin, begin + count, [&](const int64_t* start, int64_t length) {
    const auto read_as = [&](auto position) {
      using Position = decltype(position);
      const auto run = [&](auto step) {
        const char* const first = array.positions.data + *start;
        in_range &= adds ? look_up_run<Position, true>(array.along, first, step, length, offsets)
                         : look_up_run<Position, false>(array.along, first, step, length, offsets);
      };
      if (runs.inner.step[0] != sizeof position) return run(runs.inner.step[0]);
      dispatch([&](auto) { run(Constant<sizeof(Position)>{}); });
    };
    array.positions.dtype == DType::kInt32 ? read_as(int32_t{}) : read_as(int64_t{});
    offsets += length;
  });
  return in_range;
}

// A quick check of a stretch of dense positions. False for any others.
bool are_in_range(const IndexArray& array, int64_t step, int64_t begin, int64_t end) {
  int64_t misses = step == array.positions.width() ? 0 : -1;
  const auto check = [&](auto position) {
    const int64_t size = array.along.size;
    const char* const positions = array.positions.data;
    uint64_t signs = 0;
    // One of these two is negative just if the position is out of range, even where they wrap.
    constexpr int64_t kPiece = 8 * kLineBytes / sizeof position;
    for (int64_t first = begin; first < end; first += kPiece) {
      prefetch_lines(positions, first * sizeof position + kPrefetchedBytes, 8 * kLineBytes);
      for (int64_t i = first, stop = min_of(first + kPiece, end); i < stop; ++i) {
        const uint64_t at = load<decltype(position)>(positions + i * sizeof position);
        signs |= (at + size) | (size - 1 - at);
      }
    }
    misses = static_cast<int64_t>(signs);
  };
  if (misses) return false;
  dispatch([&](auto) { step == 4 ? check(int32_t{}) : check(int64_t{}); });
  return misses >= 0;
}

// Flags each entry whose offset comes again later. Returns false instead if a bit for each place
// would take more memory than the hash table of LastWrites, which is several times slower.
bool flag_repeats_in_bitmap(Device& device, const Entries& entries, uint8_t* flags) {
  const int64_t words = (entries.span() >> entries.shift) / 64 + 1;
  if (words > 2 * entries.count) return false;
  uint64_t* const seen = device.scratch<uint64_t>(words);
  std::fill_n(seen, words, 0);
  entries.for_each<true>(
      [=, lowest = entries.bounds.lowest, shift = entries.shift](int64_t entry, int64_t offset) {
        const int64_t place = (offset - lowest) >> shift;
        const uint64_t word = seen[place >> 6];
        seen[place >> 6] = word | uint64_t{1} << (place & 63);
        flags[entry] = word >> (place & 63) & 1;
      });
  return true;
}

class ArrayOffsets final : public BatchedOffsets {
 public:
  ArrayOffsets(Device& device, std::vector<IndexArray> arrays, int64_t count)
      : device_(device), arrays_(std::move(arrays)), count_(count) {
    runs_.reserve(arrays_.size());
    for (const IndexArray& array : arrays_) runs_.emplace_back(walk_over(array.positions));
  }

  int64_t count() override { return count_; }

  void check() override {
    for (IndexArray array : arrays_) {
      if (array.is_implicit()) continue;
      array.positions = without_repeats(array.positions);
      const Runs<1> runs(walk_over(array.positions));
      const int64_t count = array.positions.count();
      std::atomic<int64_t> first_bad{count};
      parallel_for(count, workers_for(8 * count), [&](int64_t begin, int64_t end, int) {
        const int64_t bad = find_out_of_range(array, runs, begin, end);
        for (int64_t seen = first_bad; bad < min_of(end, seen);) {
          if (first_bad.compare_exchange_weak(seen, bad)) break;
        }
      });
      if (first_bad < count) array.fail_at(device_, first_bad);
    }
  }

  void gather_or_scatter(const GatherScatterPlan& plan) override {
    SingleElements elements(arrays_, plan);
    if (plan.direction == Direction::kReduce && !elements.applies()) {
      return with_entries([&](const Entries& entries) { reduce_segments(device_, plan, entries); });
    }
    // What spoils only its own result by failing can check as it goes.
    if (plan.direction != Direction::kGather && !plan.is_disposable) check();
    if (elements.applies()) {
      skipped_ = !elements.run();
    } else {
      run(plan, true);
    }
    if (skipped_) fail_on_position();
  }

  uint8_t* overwritten() override {
    uint8_t* const flags = device_.scratch<uint8_t>(count_);
    with_entries([&](const Entries& entries) {
      if (!flag_repeats_in_bitmap(device_, entries, flags)) flag_repeats_in_table(entries, flags);
    });
    return flags;
  }

 private:
  void flag_repeats_in_table(const Entries& entries, uint8_t* flags) {
    int64_t* const offsets = device_.scratch<int64_t>(count_);
    entries.for_each([=](int64_t entry, int64_t offset) { offsets[entry] = offset; });
    const LastWrites last(device_, offsets, count_);
    for (int64_t entry = count_ - 1; entry >= 0; --entry) {
      last.insert(entry, [](LastWrites::Slot* slot, LastWrites::Slot value) {
        return std::exchange(*slot, max_of(*slot, value));
      });
    }
    for (int64_t entry = 0; entry < count_; ++entry) flags[entry] = last.is_overwritten(entry);
  }

  [[noreturn]] void fail_on_position() {
    check();
    fail(ErrorKind::kIndex, "an array in index was changed while it was read");
  }

  void with_entries(FunctionRef<void(const Entries&)> body) {
    int64_t index_bytes = 0, steps = int64_t{1} << 62;
    Extent bounds{0, 0};
    const auto add_axis = [&](int64_t size, int64_t step) {
      if (size <= 1) return;
      (step < 0 ? bounds.lowest : bounds.highest) += (size - 1) * step;
      steps |= step;
    };
    for (const IndexArray& array : arrays_) {
      const View& positions = array.positions;
      if (array.is_implicit()) {
        for (int i = 0; i < positions.rank(); ++i)
          add_axis(positions.shape[i], positions.strides[i]);
        continue;
      }
      add_axis(array.along.size, array.along.step);
      index_bytes += min_of(count_, INT64_MAX >> 8) * positions.width();
    }
    const auto locate_or_fail = [&](int64_t first, int64_t size, int64_t* offsets) {
      if (!locate(first, size, offsets)) fail_on_position();
    };
    body({count_, index_bytes, bounds, __builtin_ctzll(steps), locate_or_fail});
  }

  // Returns the first entry in [begin, end) whose position is out of range, or `end`.
  static int64_t find_out_of_range(const IndexArray& array, const Runs<1>& runs, int64_t begin,
                                   int64_t end) {
    if (runs.outer.rank == 0 && are_in_range(array, runs.inner.step[0], begin, end)) return end;
    int64_t offsets[kBatch];
    for (; begin < end; begin += kBatch) {
      const int64_t count = min_of(kBatch, end - begin);
      if (look_up(array, runs, begin, count, false, offsets)) continue;
      for (int64_t i = begin; i < begin + count; ++i) {
        if (!look_up(array, runs, i, 1, false, offsets)) return i;
      }
    }
    return end;
  }

  // Each position is read once and checked again, since another thread may change it at any time.
  bool locate(int64_t first, int64_t count, int64_t* offsets) const {
    bool in_range = true;
    offsets[0] = 0;  // for the one entry of an index that has only True
    for (size_t k = 0; k < arrays_.size(); ++k) {
      in_range &= look_up(arrays_[k], runs_[k], first, count, k > 0, offsets);
    }
    return in_range;
  }

  void for_each(int64_t begin, int64_t end, BatchBody body) override {
    int64_t offsets[kBatch];
    for (; begin < end; begin += kBatch) {
      const int64_t count = min_of(kBatch, end - begin);
      if (!locate(begin, count, offsets)) return skipped_.store(true, std::memory_order_relaxed);
      body({begin, count, offsets, nullptr});
    }
  }

  Device& device_;
  const std::vector<IndexArray> arrays_;
  std::vector<Runs<1>> runs_;
  const int64_t count_;
  std::atomic<bool> skipped_{false};
};

class MaskOffsets final : public BatchedOffsets {
 public:
  MaskOffsets(Device& device, const View& mask, const Walk<1>& places)
      : mask_(device, mask), places_(places), calculator_(places) {}

  int64_t count() override { return mask_.count(); }
  void gather_or_scatter(const GatherScatterPlan& plan) override { run(plan, false); }

 private:
  int64_t block_of(int64_t entry) const {
    int64_t low = 0;
    for (int64_t high = mask_.blocks(); high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (mask_.block(middle).rank <= entry ? low : high) = middle;
    }
    return low;
  }

  void locate(int64_t origin, const uint16_t* bits, int64_t count, int64_t* offsets) const {
    if (places_.rank > 1) {
      for (int64_t i = 0; i < count; ++i) offsets[i] = calculator_(origin + bits[i]).of[0];
    } else {
      const int64_t step = places_.innermost().step[0];
      for (int64_t i = 0; i < count; ++i) offsets[i] = (origin + bits[i]) * step;
    }
  }

  void for_each(int64_t begin, int64_t end, BatchBody body) override {
    int64_t offsets[kBatch];
    for (int64_t index = block_of(begin); index < mask_.blocks(); ++index) {
      const Bitmask::Block block = mask_.block(index);
      if (block.rank >= end) return;
      dispatch([&](auto) {
        for_each_batch(
            block, end, [&](int64_t origin, const uint16_t* bits, int64_t count, int64_t rank) {
              for (int64_t i = max_of<int64_t>(begin - rank, 0); i < count; i += kBatch) {
                const int64_t size = min_of(kBatch, count - i);
                locate(origin, bits + i, size, offsets);
                body({rank + i, size, offsets, nullptr});
              }
            });
      });
    }
  }

  const Bitmask mask_;
  const Walk<1> places_;
  const OffsetCalculator<uint64_t> calculator_;
};

}  // namespace

std::unique_ptr<IndexOffsets> CpuDevice::index_offsets(std::vector<IndexArray> arrays,
                                                       int64_t count) {
  return std::make_unique<ArrayOffsets>(*this, std::move(arrays), count);
}

bool CpuDevice::has_constant_rows(const View& positions) {
  const int last = positions.rank() - 1, width = positions.width();
  if (positions.strides[last] != 1) return false;
  const int64_t bytes = (positions.shape[last] - 1) * width;
  const auto is_constant = [&](const char* row) { return memcmp(row, row + width, bytes) == 0; };
  if (!is_constant(positions.data)) return false;

  const Walk<1> rows = walk_over(without_repeats(positions).axes(0, last));
  std::atomic<bool> are_constant{true};
  parallel_for(rows.count(), workers_for(rows.count() * bytes), [&](int64_t i, int64_t end, int) {
    for (Cursor<1> row(rows, i); i < end && are_constant; ++i, row.advance()) {
      if (!is_constant(positions.data + row.offset())) are_constant = false;
    }
  });
  return are_constant;
}

std::unique_ptr<IndexOffsets> CpuDevice::index_offsets(const View& mask, const Walk<1>& places) {
  return std::make_unique<MaskOffsets>(*this, mask, places);
}

void CpuDevice::check_ids(const View& ids, const IdRange& range, const View&) {
  const auto check = [&, count = ids.count()](const auto* values) {
    // A difference that is negative sets the sign bit. That vectorises, and settles the usual call.
    using Bits = std::make_unsigned_t<std::decay_t<decltype(*values)>>;
    constexpr int64_t kLargest = ~Bits{0} >> 1;
    const Bits first = range.first, last = min_of(range.end - 1, kLargest);
    Bits signs = 0;
    dispatch([&](auto) {
      Bits found = 0;
      const auto take = [&](Bits id) { found |= id | (id - first) | (last - id); };
      const int64_t part = count / kReadStreams;
      for (int64_t i = 0; i < part; ++i) {
        for (int stream = 0; stream < kReadStreams; ++stream) take(values[stream * part + i]);
      }
      for (int64_t i = part * kReadStreams; i < count; ++i) take(values[i]);
      signs = found;
    });
    if (signs <= static_cast<Bits>(kLargest)) return;
    for (int64_t i = 0; i < count; ++i) {
      if (!range.allows(values[i])) range.require(values[i]);
    }
  };
  ids.dtype == DType::kInt32 ? check(reinterpret_cast<const int32_t*>(ids.data))
                             : check(reinterpret_cast<const int64_t*>(ids.data));
}

}  // namespace safeops::cpu
