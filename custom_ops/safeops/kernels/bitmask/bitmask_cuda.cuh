// Bitmask, the first pass of nonzero and of indexing by a mask on CUDA: one bit for each element of
// a view, set where it is non-zero, with counts that give each set bit its place in the result.
// bitmask_cpu.h is the CPU's version.
#pragma once

#include "safeops/cuda/block.cuh"
#include "safeops/cuda/device.h"

namespace safeops::cuda {

// The bits are cut into tiles, each of one 32-bit word per thread of a block. Kernels take this
// struct by value.
struct Bitmask {
  static constexpr int kThreads = 256;
  static constexpr int kTileBits = kThreads * 32;

  uint32_t* words;
  int64_t* ranks;  // how many bits are set up to the end of each tile
  int64_t tiles;
  int lead;  // unused bits before position 0, which keep a dense view's vector loads aligned

  // Reads the view once, and does not wait for the device.
  static Bitmask of(CudaDevice& device, const View& x);

  SAFEOPS_HD const int64_t* total() const { return ranks + tiles - 1; }

  __device__ int64_t count_in(int64_t tile) const {
    return ranks[tile] - (tile > 0 ? ranks[tile - 1] : 0);
  }

  // The number of set bits. Waits for the device.
  int64_t count(CudaDevice& device) const {
    int64_t count;
    device.read(total(), &count, sizeof count);
    return count;
  }
};

// The set bits, or hits, of one tile, in order. Hit i is at position `origin + offsets[i]` of the
// view, and `rank + i` hits come before it.
struct Hits {
  int64_t origin, rank;
  int count;
  const uint16_t* offsets;
};

// Lists a tile's hits in shared memory, leaving out those whose rank is `limit` or more. All
// threads of a block of Bitmask::kThreads must call it.
__device__ __forceinline__ Hits list_hits(const Bitmask& mask, int64_t tile, int64_t limit) {
  __shared__ uint16_t offsets[Bitmask::kTileBits];
  const int64_t rank = tile > 0 ? mask.ranks[tile - 1] : 0;
  const int64_t count = min_of(mask.ranks[tile], limit) - rank;
  if (count > 0) {
    uint32_t word = mask.words[tile * Bitmask::kThreads + threadIdx.x];
    // Its barrier also ends the reading of the previous tile's offsets.
    int slot = block_prefix_sum<Bitmask::kThreads>(__popc(word)).before;
    for (; word != 0; word &= word - 1) {
      offsets[slot++] = static_cast<uint16_t>(threadIdx.x * 32 + __ffs(word) - 1);
    }
    __syncthreads();
  }
  // With more than one return statement, the compiler forgets that the offsets are in shared
  // memory.
  return {tile * Bitmask::kTileBits - mask.lead, rank, static_cast<int>(max_of<int64_t>(count, 0)),
          offsets};
}

}  // namespace safeops::cuda
