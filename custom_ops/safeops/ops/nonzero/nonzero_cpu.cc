// nonzero on the CPU: one pass over the input makes a bitmask (kernels/bitmask/), and one over the
// bitmask writes the coordinates of its set bits, or hits. nonzero_cuda.cu is the GPU's version.
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/bitmask/bitmask_cpu.h"
#include "safeops/ops/nonzero/coordinate_lanes_cpu.h"
#include "safeops/ops/nonzero/coordinates.h"

namespace safeops::cpu {
namespace {

// With this many hits per row of x, dividing once per row beats dividing once per hit.
constexpr int64_t kHitsPerLongRow = 24;
// Hits are written this many at a time, with prefetching in between.
constexpr int64_t kPiece = 32;

// `Rank` is 0 where it is known only at run time. 32-bit divisions vectorise.
template <int Rank, class Index>
void write_batch(const Coordinates<Index> coordinates, int64_t row_length, int64_t position,
                 const uint16_t* offsets, int64_t count, int64_t* __restrict out) {
  const int rank = Rank > 0 ? Rank : coordinates.rank();
  const int64_t span = offsets[count - 1] - offsets[0];
  if (rank == 1 || count * min_of(row_length, span + 1) < kHitsPerLongRow * span) {
    for (int64_t first = 0; first < count; first += kPiece) {
      const int64_t end = min_of(first + kPiece, count);
      prefetch_lines(reinterpret_cast<char*>(out + first * rank), kPrefetchedBytes,
                     (end - first) * rank * 8);
#pragma GCC unroll 1
      for (int64_t i = first; i < end; ++i) {
        coordinates.template write<Rank>(static_cast<Index>(position) + offsets[i], out + i * rank);
      }
    }
    return;
  }
  for (int64_t i = 0; i < count;) {
    int64_t first[kMaxRank];
    coordinates.template write<Rank>(static_cast<Index>(position) + offsets[i], first);
    const int64_t row_start = offsets[i] - first[rank - 1], row_end = row_start + row_length;
    for (; i < count && offsets[i] < row_end; ++i, out += rank) {
      prefetch(reinterpret_cast<char*>(out), kPrefetchedBytes);
      for (int k = 0; k < rank - 1; ++k) out[k] = first[k];
      out[rank - 1] = offsets[i] - row_start;
    }
  }
}

// Calls write(position, offsets, count, rows) for batches of the first `limit` hits. `run` is
// `dispatch`, or the `run` of one instruction set.
template <class Run, class Write>
void write_batches(const Bitmask& mask, const Dims& shape, int64_t limit, int64_t* rows, Run run,
                   const Write& write) {
  const int64_t bytes = limit * shape.size() * 8 + element_count(shape) / 8;
  parallel_for(mask.blocks(), workers_for(bytes), [&](int64_t begin, int64_t end, int) {
    run([&](auto) {
      for (int64_t index = begin; index < end; ++index) {
        for_each_batch(mask.block(index), limit,
                       [&](int64_t position, const uint16_t* offsets, int64_t count, int64_t rank) {
                         write(position, offsets, count, rows + rank * shape.size());
                       });
      }
    });
  });
}

template <int Rank, class Index = uint32_t>
void write_rows(const Bitmask& mask, const Dims& shape, int64_t limit, int64_t* rows) {
  const Coordinates<Index> coordinates(shape);
  // With AVX2, ranks 2 to 4 come here only for tensors that are too large for CoordinateLanes.
  const auto run = [](const auto& body) {
    if constexpr (Rank <= 1) return dispatch(body);
    Portable::run(body);
  };
  write_batches(mask, shape, limit, rows, run,
                [&](auto... batch) { write_batch<Rank>(coordinates, shape.back(), batch...); });
}

// Writes the coordinates of the first `limit` set bits.
void write_rows(const Bitmask& mask, const Dims& shape, int64_t limit, const View& rows) {
  if (limit == 0 || shape.size() == 0) return;
  int64_t* const first = reinterpret_cast<int64_t*>(rows.data);
#ifdef __x86_64__
  if (active_isa() >= Isa::kAvx2 && CoordinateLanes::suits(shape)) {
    const CoordinateLanes lanes(shape);
    return write_batches(
        mask, shape, limit, first, [](const auto& body) { Avx2::run(body); },
        [&](auto... batch) { lanes.write(batch...); });
  }
#endif
  constexpr decltype(&write_rows<0>) kByRank[] = {write_rows<0, uint64_t>, write_rows<1>,
                                                  write_rows<2>, write_rows<3>, write_rows<4>};
  kByRank[shape.size() <= 4 && element_count(shape) <= UINT32_MAX ? shape.size() : 0](mask, shape,
                                                                                      limit, first);
}

}  // namespace

void CpuDevice::nonzero(const View& x) {
  const Bitmask mask(*this, x);
  write_rows(mask, x.shape, mask.count(), result(DType::kInt64, {mask.count(), x.rank()}));
}

void CpuDevice::nonzero_static(const View& x, int64_t fill, const View& rows) {
  int64_t found = 0;
  if (!x.empty()) {
    const Bitmask mask(*this, x);
    found = min_of(mask.count(), rows.shape[0]);
    write_rows(mask, x.shape, found, rows);
  }
  const Dims padding{(rows.shape[0] - found) * x.rank()};
  copy({reinterpret_cast<char*>(&fill), DType::kInt64, padding, {0}},
       rows.at({padding, {1}, found * x.rank()}));
}

}  // namespace safeops::cpu
