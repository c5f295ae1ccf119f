// The strided copy on CUDA, which takes one of three paths. Transposes go to transpose_cuda.cu.
// Long dense target rows are written in aligned 16-byte vectors, whatever the source looks like.
// Everything else is copied word by word. copy_cpu.cc is the CPU's version.
#include "safeops/cuda/block.cuh"
#include "safeops/cuda/device.h"
#include "safeops/cuda/tile_io.cuh"
#include "safeops/kernels/copy/transpose_cuda.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWordsPerThread = 4;
constexpr int kVectorsPerThread = 2;
// In a shorter row, too many of the vectors are partial.
constexpr int64_t kLongRowBytes = 128;
constexpr int64_t kMostSiblings = 32;

template <class Unit, class Index>
__global__ void __launch_bounds__(kThreads)
    copy_words(const Unit* source, Unit* target,
               const __grid_constant__ OffsetCalculator<Index> from,
               const __grid_constant__ OffsetCalculator<Index> to, int64_t count) {
  constexpr int kTile = kThreads * kWordsPerThread;
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kTile)) {
    const auto first = static_cast<Index>(task * kTile);
    const Striped tile = Striped::row(kThreads, count - task * kTile);
    Unit words[1][kWordsPerThread];
    read_broadcast(words, source, from, first, tile);
    write_strided(target, words, to, first, tile);
  }
}

// The part of a row that lands in one aligned vector of the target.
template <class Element, class Offset>
struct RowPiece {
  static constexpr int kWidth = sizeof(Element), kElements = kVectorBytes / kWidth;

  const char* source_row;
  char* target_row;
  Offset begin;  // in bytes along the target row; negative for a partial first vector

  __device__ bool is_whole(Offset row_bytes) const {
    return begin >= 0 && begin <= row_bytes - kVectorBytes;
  }

  __device__ Bits128 load_whole(Offset row_bytes, Offset source_step) const {
    const char* const first = source_row + begin / kWidth * source_step;
    if (source_step == kWidth) {
      const int shift = misalignment(first);
      if (shift == 0) return load<Bits128>(first);
      if (begin >= shift && begin - shift <= row_bytes - 2 * kVectorBytes) {
        return load_straddling(first);
      }
    }
    Element elements[kElements];
    elements[0] = load<Element>(first);
    SAFEOPS_UNROLL
    for (int i = 1; i < kElements; ++i) {
      elements[i] = source_step == 0 ? elements[0] : load<Element>(first + i * source_step);
    }
    return bit_cast<Bits128>(elements);
  }

  __device__ void copy_partial(Offset row_bytes, Offset source_step) const {
    const Offset end = min_of<Offset>(begin, row_bytes - kVectorBytes) + kVectorBytes;
    for (Offset at = max_of<Offset>(begin, 0); at < end; at += kWidth) {
      store(target_row + at, load<Element>(source_row + at / kWidth * source_step));
    }
  }
};

// Assigns the pieces of all rows to threads. Sibling rows are those that read the same source
// bytes, such as the planes made from HWC pixels. Consecutive warps take the same pieces of each
// sibling in turn, so that all but the first find those bytes in cache.
template <class Index>
struct PieceOrder {
  Divider<Index> per_row, siblings;
  Index families;  // groups of siblings

  struct Place {
    Index row, piece;
    bool exists;
  };

  int64_t count() const {
    const int64_t turns = ceil_div(int64_t(families) * per_row.divisor(), kWarpSize);
    return turns * kWarpSize * siblings.divisor();
  }

  __device__ Place locate(Index number) const {
    const auto turn = siblings.divide(number / kWarpSize);
    const auto family = per_row.divide(turn.quotient * kWarpSize + number % kWarpSize);
    return {family.quotient * siblings.divisor() + turn.remainder, family.remainder,
            family.quotient < families};
  }
};

template <class Element, class Index, class Offset = std::make_signed_t<Index>>
__global__ void __launch_bounds__(kThreads, 4)  // or ptxas spills to fit more blocks
    copy_rows(const char* source, char* target,
              const __grid_constant__ OffsetCalculator<Index, 2> rows, PieceOrder<Index> order,
              Offset row_bytes, Offset source_step, int64_t tasks) {
  SAFEOPS_FOR_TASKS(task, tasks) {
    const auto first = static_cast<Index>(task * kThreads * kVectorsPerThread) + threadIdx.x;
    RowPiece<Element, Offset> pieces[kVectorsPerThread] = {};
    Bits128 vectors[kVectorsPerThread];
    // All loads are issued before the first store.
    for_each_register<kVectorsPerThread, 1>([&](int x, int) {
      const auto place = order.locate(first + x * kThreads);
      if (!place.exists) return;
      const auto row = rows(place.row);
      char* const target_row = target + row.of[kTarget];
      pieces[x] = {source + row.of[kSource], target_row,
                   static_cast<Offset>(place.piece * kVectorBytes) - misalignment(target_row)};
      if (pieces[x].is_whole(row_bytes)) vectors[x] = pieces[x].load_whole(row_bytes, source_step);
    });
    for_each_register<kVectorsPerThread, 1>([&](int x, int) {
      if (!pieces[x].target_row) return;
      if (!pieces[x].is_whole(row_bytes)) return pieces[x].copy_partial(row_bytes, source_step);
      store(pieces[x].target_row + pieces[x].begin, vectors[x]);
    });
  }
}

// Restates a plan in the widest words that its addresses allow: wider than its elements where rows
// are dense and aligned, narrower where the elements themselves are misaligned.
CopyPlan in_aligned_words(CopyPlan plan) {
  const int64_t run = plan.width * (plan.has_dense_rows() ? plan.walk.remove_innermost().size : 1);
  const int64_t bits = plan.address_bits(plan.walk) | run | kVectorBytes;
  plan.width = static_cast<int>(bits & -bits);
  plan.walk.append({run / plan.width, {plan.width, plan.width}});
  return plan;
}

template <class Unit>
void launch_words(const Stream& stream, const CopyPlan& plan) {
  const int64_t count = plan.walk.count();
  with_index(fits_32_bits(plan.walk), [&](auto index) {
    using Index = decltype(index);
    stream.launch(copy_words<Unit, Index>, ceil_div(count, kThreads * kWordsPerThread), kThreads,
                  reinterpret_cast<const Unit*>(plan.source), reinterpret_cast<Unit*>(plan.target),
                  OffsetCalculator<Index>(plan.walk.only(kSource)),
                  OffsetCalculator<Index>(plan.walk.only(kTarget)), count);
  });
}

template <class Element>
void launch_rows(const Stream& stream, const CopyPlan& plan) {
  Walk<2> rows = plan.walk;
  const Axis<2> row = rows.remove_innermost();
  const int64_t row_bytes = row.size * plan.width;
  // Leaves room for the worst misalignment that a target row can have.
  int64_t bits = misalignment(plan.target);
  for (int i = 0; i < rows.rank; ++i) bits |= rows.axes[i].step[kTarget];
  const int64_t slack = bits % kVectorBytes == 0 ? 0 : kVectorBytes - plan.width;
  const int64_t per_row = ceil_div(row_bytes + slack, kVectorBytes);

  int64_t siblings = 1;
  if (const int axis = plan.transposed_axis(); axis >= 0 && rows.axes[axis].size <= kMostSiblings) {
    siblings = rows.axes[axis].size;
    rows.append(rows.remove(axis));
  }

  with_index(fits_32_bits(plan.walk) && per_row * kVectorBytes <= INT32_MAX, [&](auto index) {
    using Index = decltype(index);
    using Offset = std::make_signed_t<Index>;
    const PieceOrder<Index> order{Divider<Index>(static_cast<Index>(per_row)),
                                  Divider<Index>(static_cast<Index>(siblings)),
                                  static_cast<Index>(rows.count() / siblings)};
    const int64_t tasks = ceil_div(order.count(), kThreads * kVectorsPerThread);
    stream.launch(copy_rows<Element, Index>, tasks, kThreads, plan.source, plan.target,
                  OffsetCalculator<Index, 2>(rows), order, static_cast<Offset>(row_bytes),
                  static_cast<Offset>(row.step[kSource]), tasks);
  });
}

bool has_long_target_rows(const CopyPlan& plan) {
  const Axis<2> row = plan.walk.innermost();
  return row.step[kTarget] == plan.width && row.size * plan.width >= kLongRowBytes;
}

}  // namespace

void CudaDevice::run_copy(const CopyPlan& elements) {
  const CopyPlan plan = in_aligned_words(elements);
  if (try_transpose(stream_, plan)) return;
  with_width(plan.width, [&](auto width) {
    using Unit = Word<decltype(width)::value>;
    if constexpr (sizeof(Unit) < kVectorBytes) {
      if (has_long_target_rows(plan)) return launch_rows<Unit>(stream_, plan);
    }
    launch_words<Unit>(stream_, plan);
  });
}

}  // namespace safeops::cuda
