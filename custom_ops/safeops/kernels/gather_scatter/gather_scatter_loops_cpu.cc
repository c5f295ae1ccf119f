// One loop over entries and blocks (move_batch), compiled for each way to move a row: as one word,
// two words, a strided loop, a fill, a sum, or a call of the copy kernel. Dense rows longer than a
// cache line have loops of their own. The constructor chooses among them once per plan.
#include "safeops/kernels/gather_scatter/gather_scatter_loops_cpu.h"

#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/copy/copy_tiles_cpu.h"

namespace safeops::cpu {
namespace {

using Job = GatherScatterLoop::Job;
using Kernel = void (*)(Job, OffsetBatch);

// From this size on, the copy kernel's vector loops repay its set-up.
constexpr int64_t kCopiedBlockBytes = 4 << 10;
constexpr int64_t kLongRowBytes = 2 << 10;
constexpr int64_t kMostPrefetchedEntries = 32;

// Ways to move one row. `from` and `to` are the operands that its source and target are.
template <int Width>
struct OneWord {
  static void move(const Job&, const char* source, int, char* target, int) {
    memcpy(target, source, Width);
  }
};

// Unit to 2 * Unit bytes, as two moves that may overlap.
template <int Unit>
struct TwoWords {
  static void move(const Job& job, const char* source, int, char* target, int) {
    memcpy(target, source, Unit);
    memcpy(target + job.row.size - Unit, source + job.row.size - Unit, Unit);
  }
};

template <int Width>
struct StridedRow {
  static void move(const Job& job, const char* source, int from, char* target, int to) {
    for (int64_t i = 0; i < job.row.size; ++i) {
      memcpy(target + i * job.row.step[to], source + i * job.row.step[from], Width);
    }
  }
};

template <int Width>
struct FilledRow {
  static void move(const Job& job, const char* source, int, char* target, int) {
    const auto value = load<Word<Width>>(source);
    for (int64_t i = 0; i < job.row.size; ++i) store(target + i * Width, value);
  }
};

template <class T>
struct AddedRow {
  static void move(const Job& job, const char* source, int from, char* target, int to) {
    const auto add = [&](int64_t source_step, int64_t target_step) {
      for (int64_t i = 0; i < job.row.size; ++i) {
        char* const total = target + i * target_step;
        store(total, load<T>(total) + load<T>(source + i * source_step));
      }
    };
    const bool dense = job.row.step[from] == sizeof(T) && job.row.step[to] == sizeof(T);
    dense ? add(sizeof(T), sizeof(T)) : add(job.row.step[from], job.row.step[to]);
  }
};

template <class Row>
constexpr bool kIsAddedRow = false;
template <class T>
constexpr bool kIsAddedRow<AddedRow<T>> = true;

template <class T>
struct AddedElement {
  static void move(const Job&, const char* source, int, char* target, int) {
    store(target, load<T>(target) + load<T>(source));
  }
};

struct CopiedBlock {
  static void move(const Job& job, const char* source, int, char* target, int) {
    CopyPlan plan = *job.copy;
    plan.source = source;
    plan.target = target;
    copy(plan, job.copy_workers);
  }
};

template <bool kGathers, class Row>
void move_batch(Job job, OffsetBatch batch) {
  char* const values = job.values + batch.first * job.values_step;
  const auto move = [&](int64_t block, int64_t i, int64_t number) {
    char* const in_x = job.indexed + block * job.blocks.step[kIndexed] + batch.offsets[i];
    char* const in_values = values + block * job.blocks.step[kValues] + number * job.values_step;
    kGathers ? Row::move(job, in_x, kIndexed, in_values, kValues)
             : Row::move(job, in_values, kValues, in_x, kIndexed);
  };
  const auto number = [&](int64_t i) { return !kGathers && batch.numbers ? batch.numbers[i] : i; };

  // The longer loop goes innermost when there are too few entries to pay for theirs.
  if (batch.count < 8 && job.blocks.size > batch.count) {
    for (int64_t i = 0; i < batch.count; ++i) {
      for (int64_t block = 0; block < job.blocks.size; ++block) move(block, i, number(i));
    }
    return;
  }
  for (int64_t block = 0; block < job.blocks.size; ++block) {
    const char* const origin = job.indexed + block * job.blocks.step[kIndexed];
    int64_t i = 0;
    for (; i < batch.count - job.prefetch_distance; ++i) {
      const int64_t later = i + job.prefetch_distance;
      __builtin_prefetch(origin + batch.offsets[later]);
      if constexpr (kIsAddedRow<Row>) {
        const int64_t in_values =
            block * job.blocks.step[kValues] + number(later) * job.values_step;
        prefetch_lines(origin, batch.offsets[later] + kLineBytes, job.prefetched_bytes);
        prefetch_lines(values, in_values, job.prefetched_bytes);
      }
      move(block, i, number(i));
    }
    for (; i < batch.count; ++i) move(block, i, number(i));
  }
}

// Moves dense rows of a line or more, and prefetches all of a later row on both sides.
template <bool kGathers>
void move_dense_rows(Job job, OffsetBatch batch) {
  if (batch.count == 0) return;
  const int64_t bytes = job.row.size;
  const int64_t later = min_of(batch.count, kPrefetchedBytes / bytes + 1);
  dispatch([=](auto) {
    const auto in_x = [=](int64_t block, int64_t i) {
      return block * job.blocks.step[kIndexed] + batch.offsets[i];
    };
    const auto in_values = [=](int64_t block, int64_t i) {
      const int64_t number = batch.first + (!kGathers && batch.numbers ? batch.numbers[i] : i);
      return block * job.blocks.step[kValues] + number * job.values_step;
    };
    for (int64_t block = 0; block < job.blocks.size; ++block) {
      for (int64_t i = 0; i < batch.count; ++i) {
        const bool wraps = i + later >= batch.count;
        const int64_t next = i + later - (wraps ? batch.count : 0);
        const int64_t x = in_x(block, i), values = in_values(block, i);
        int64_t x_ahead = in_x(block + wraps, next) - x;
        int64_t values_ahead = in_values(block + wraps, next) - values;
        if (bytes > kLongestPrefetchedRow) x_ahead = values_ahead = kPrefetchedBytes;
        kGathers ? copy_row(job.values + values, job.indexed + x, bytes, {x_ahead, values_ahead})
                 : copy_row(job.indexed + x, job.values + values, bytes, {values_ahead, x_ahead});
      }
    }
  });
}

// Reads kReadStreams rows at a time, which one core does faster than one after the other.
void gather_long_rows(Job job, OffsetBatch batch) {
  using Unit = Vector<char, 32>;
  constexpr int64_t kTurnBytes = 2 * kLineBytes;
  const int64_t bytes = job.row.size, grouped = batch.count / kReadStreams * kReadStreams;
  dispatch([&](auto) {
    for (int64_t block = 0; block < job.blocks.size; ++block) {
      const char* const x = job.indexed + block * job.blocks.step[kIndexed];
      const int64_t step = job.values_step;
      char* values = job.values + block * job.blocks.step[kValues] + batch.first * step;
      for (int64_t first = 0; first < grouped; first += kReadStreams) {
        const char* rows[kReadStreams];
        for (int i = 0; i < kReadStreams; ++i) rows[i] = x + batch.offsets[first + i];
        cover(bytes, kTurnBytes, [&](int64_t turn) {
          for (int i = 0; i < kReadStreams; ++i) {
            for (size_t at = 0; at < kTurnBytes; at += sizeof(Unit)) {
              Unit unit;
              memcpy(&unit, rows[i] + turn + at, sizeof unit);
              store(values + (first + i) * step + turn + at, unit);
            }
          }
        });
      }
      for (int64_t i = grouped; i < batch.count; ++i) {
        memcpy(values + i * step, x + batch.offsets[i], bytes);
      }
    }
  });
}

template <bool kGathers>
Kernel dense_kernel(int64_t bytes) {
  if (kGathers && bytes >= kLongRowBytes && !is_wide_xeon()) return gather_long_rows;
  if (bytes <= 16 && (bytes & (bytes - 1)) == 0) {
    return with_width(static_cast<int>(bytes), [](auto width) -> Kernel {
      return move_batch<kGathers, OneWord<decltype(width)::value>>;
    });
  }
  if (bytes < 4) return move_batch<kGathers, TwoWords<2>>;
  if (bytes < 8) return move_batch<kGathers, TwoWords<4>>;
  if (bytes < 16) return move_batch<kGathers, TwoWords<8>>;
  if (bytes <= 32) return move_batch<kGathers, TwoWords<16>>;
  if (bytes <= 64) return move_batch<kGathers, TwoWords<32>>;
  return move_dense_rows<kGathers>;
}

Kernel strided_kernel(bool gathers, const Axis<2>& row, int width) {
  return with_width(width, [&](auto constant) -> Kernel {
    constexpr int kWidth = decltype(constant)::value;
    if (gathers) return move_batch<true, StridedRow<kWidth>>;
    const bool fills = row.step[kValues] == 0 && row.step[kIndexed] == kWidth;
    return fills ? move_batch<false, FilledRow<kWidth>> : move_batch<false, StridedRow<kWidth>>;
  });
}

Kernel adding_kernel(DType dtype, bool has_single_elements) {
  const auto adding = [&](auto number) -> Kernel {
    using T = decltype(number);
    return has_single_elements ? move_batch<false, AddedElement<T>>
                               : move_batch<false, AddedRow<T>>;
  };
  if (is_integer(dtype)) return width_of(dtype) == 4 ? adding(uint32_t{}) : adding(uint64_t{});
  return width_of(dtype) == 4 ? adding(float{}) : adding(double{});
}

CopyPlan block_copy(const GatherScatterPlan& plan) {
  const View indexed = plan.inner(plan.indexed), values = plan.inner(plan.values);
  return plan.direction == Direction::kGather ? CopyPlan(indexed, values)
                                              : CopyPlan(values, indexed);
}

}  // namespace

GatherScatterLoop::GatherScatterLoop(const GatherScatterPlan& plan, bool scattered)
    : outer_(plan.outer_walk()),
      job_{plan.indexed.data, plan.values.data, plan.values_step, 0, 0, {}, {}, nullptr, 1} {
  const int width = plan.indexed.width();
  const bool gathers = plan.direction == Direction::kGather;
  Walk<2> inner = plan.inner_walk();
  block_bytes_ = inner.count() * width;
  Axis<2>& row = job_.row = inner.remove_innermost();
  const bool dense = row.size == 1 || (row.step[kIndexed] == width && row.step[kValues] == width);
  const int copy_workers = workers_for(2 * block_bytes_);

  if (plan.direction != Direction::kAdd && block_bytes_ >= kCopiedBlockBytes &&
      (!dense || inner.rank > 0 || copy_workers > 1)) {
    kernel_ = gathers ? move_batch<true, CopiedBlock> : move_batch<false, CopiedBlock>;
    job_.copy = &block_copy_.emplace(block_copy(plan));
    job_.copy_workers = copy_workers;
    // The plan may start each reversed axis from its other end.
    job_.indexed = gathers ? const_cast<char*>(job_.copy->source) : job_.copy->target;
    job_.values = gathers ? job_.copy->target : const_cast<char*>(job_.copy->source);
  } else {
    // The kernels move one row, so a block's other axes join the outer ones.
    for (int i = 0; i < inner.rank; ++i) outer_.append(inner.axes[i]);
    block_bytes_ = row.size * width;
    if (plan.direction == Direction::kAdd) {
      kernel_ = adding_kernel(plan.indexed.dtype, row.size == 1);
      job_.prefetched_bytes = dense ? min_of(block_bytes_, kPrefetchedBytes / 2) : 0;
    } else if (dense) {
      row = {block_bytes_, {1, 1}};
      kernel_ = gathers ? dense_kernel<true>(row.size) : dense_kernel<false>(row.size);
    } else {
      kernel_ = strided_kernel(gathers, row, width);
    }
  }
  job_.prefetch_distance = scattered
                               ? min_of(kPrefetchedBytes / block_bytes_ + 1, kMostPrefetchedEntries)
                               : OffsetBatch::kCapacity;
}

void GatherScatterLoop::run(const OffsetBatch& batch, int64_t first_block,
                            int64_t end_block) const {
  Job job = job_;
  if (outer_.rank == 0) {
    job.blocks.size = 1;
    return kernel_(job, batch);
  }
  const Runs<2> runs(outer_);
  job.blocks = runs.inner;
  runs.for_each(first_block, end_block, [&](const int64_t* offsets, int64_t count) {
    job.indexed = job_.indexed + offsets[kIndexed];
    job.values = job_.values + offsets[kValues];
    job.blocks.size = count;
    kernel_(job, batch);
  });
}

}  // namespace safeops::cpu
