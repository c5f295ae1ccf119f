// One bit for each element of a view: set where it is non-zero.
#pragma once

#include "safeops/cuda/block.cuh"
#include "safeops/cuda/device.h"

namespace safeops::cuda {

// Tiles of one word per thread. Passed to kernels by value.
struct Bitmask {
  static constexpr int kThreads = 256;
  static constexpr int kTileBits = kThreads * 32;

  uint32_t* words;
  int64_t* ranks;  // set bits up to the end of each tile
  int64_t tiles;
  int lead;  // unused bits before position 0, which keep a dense view's vector loads aligned

  // Reads the view once, and does not wait for the device.
  static Bitmask of(CudaDevice& device, const View& x);

  SAFEOPS_HD const int64_t* total() const { return ranks + tiles - 1; }

  // Waits for the device.
  int64_t count(CudaDevice& device) const {
    int64_t count;
    device.read(total(), &count, sizeof count);
    return count;
  }
};

// The set bits of one tile, in order: hit i has position `origin + offsets[i]` and rank `rank + i`.
struct Hits {
  int64_t origin, rank;
  int count;
  const uint16_t* offsets;
};

// For a block of Bitmask::kThreads. Leaves out hits whose rank is `limit` or more.
__device__ __forceinline__ Hits list_hits(const Bitmask& mask, int64_t tile, int64_t limit) {
  __shared__ uint16_t offsets[Bitmask::kTileBits];
  const int64_t rank = tile > 0 ? mask.ranks[tile - 1] : 0;
  const int64_t count = lesser(mask.ranks[tile], limit) - rank;
  if (count > 0) {
    uint32_t word = mask.words[tile * Bitmask::kThreads + threadIdx.x];
    // Its barrier also ends the reading of the previous tile's offsets.
    int slot = block_prefix_sum<Bitmask::kThreads>(__popc(word)).before;
    for (; word != 0; word &= word - 1) {
      offsets[slot++] = static_cast<uint16_t>(threadIdx.x * 32 + __ffs(word) - 1);
    }
    __syncthreads();
  }
  // One return, or the compiler forgets that the offsets are in shared memory.
  return {tile * Bitmask::kTileBits - mask.lead, rank, static_cast<int>(greater<int64_t>(count, 0)),
          offsets};
}

}  // namespace safeops::cuda
