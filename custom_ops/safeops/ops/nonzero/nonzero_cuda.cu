// nonzero on CUDA: one pass over the input makes a bitmask (kernels/bitmask/), and one over the
// bitmask writes the coordinates of its set bits, or hits. nonzero_cpu.cc is the CPU's version.
#include "safeops/kernels/bitmask/bitmask_cuda.cuh"
#include "safeops/ops/nonzero/coordinates.h"
#include "safeops/tensor/offset_calculator.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = Bitmask::kThreads;

template <class Index>
__global__ void __launch_bounds__(kThreads)
    write_coordinates(Bitmask mask, const __grid_constant__ Coordinates<Index> coordinates,
                      int64_t limit, int64_t* rows) {
  // Each warp stages its rows, so that its stores are coalesced at any rank.
  __shared__ Index stages[kThreads / kWarpSize][kWarpSize * kMaxRank];
  Index* const stage = stages[warp_index()];
  const int rank = coordinates.rank();
  SAFEOPS_FOR_TASKS(tile, mask.tiles) {
    const Hits hits = list_hits(mask, tile, limit);
    for (int first = warp_index() * kWarpSize; first < hits.count; first += kThreads) {
      const int count = min_of(hits.count - first, int{kWarpSize});
      if (lane_index() < count) {
        const int64_t position = hits.origin + hits.offsets[first + lane_index()];
        coordinates.write(static_cast<Index>(position), stage + lane_index() * rank);
      }
      __syncwarp();
      int64_t* const out = rows + (hits.rank + first) * rank;
      SAFEOPS_KEEP_LOOP
      for (int i = lane_index(); i < count * rank; i += kWarpSize) out[i] = stage[i];
      __syncwarp();
    }
  }
}

// Fills the rows from `*found` on, or all of them if `found` is null.
__global__ void __launch_bounds__(kThreads)
    pad_rows(const int64_t* found, int rank, int64_t entries, int64_t fill, int64_t* rows) {
  const int64_t first = found ? *found * rank : 0;
  SAFEOPS_FOR_TASKS(task, ceil_div(entries, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i >= first && i < entries) rows[i] = fill;
  }
}

void write_rows(const Stream& stream, const Bitmask& mask, const View& x, const View& rows) {
  if (rows.empty()) return;
  with_index(x.count() <= UINT32_MAX, [&](auto index) {
    using Index = decltype(index);
    stream.launch(write_coordinates<Index>, mask.tiles, kThreads, mask, Coordinates<Index>(x.shape),
                  rows.shape[0], reinterpret_cast<int64_t*>(rows.data));
  });
}

}  // namespace

void CudaDevice::nonzero(const View& x) {
  const Bitmask mask = Bitmask::of(*this, x);
  write_rows(stream_, mask, x, result(DType::kInt64, {mask.count(*this), x.rank()}));
}

void CudaDevice::nonzero_static(const View& x, int64_t fill, const View& rows) {
  const int64_t* found = nullptr;
  if (!x.empty()) {
    const Bitmask mask = Bitmask::of(*this, x);
    write_rows(stream_, mask, x, rows);
    found = mask.total();
  }
  stream_.launch(pad_rows, ceil_div(rows.count(), kThreads), kThreads, found, x.rank(),
                 rows.count(), fill, reinterpret_cast<int64_t*>(rows.data));
}

}  // namespace safeops::cuda
