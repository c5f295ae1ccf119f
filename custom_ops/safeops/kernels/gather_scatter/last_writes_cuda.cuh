// Fills and reads a LastWrites on CUDA.
#pragma once

#include "safeops/kernels/gather_scatter/entries_cuda.cuh"
#include "safeops/kernels/gather_scatter/last_writes.h"

namespace safeops::cuda {
namespace {

constexpr int kMostEntriesInBlock = 1024;

struct RaiseSlot {
  __device__ LastWrites::Slot operator()(LastWrites::Slot* slot, LastWrites::Slot value) const {
    // Slots only rise, so a stale read is safe, and it spares a much repeated place the atomic.
    const LastWrites::Slot seen = *static_cast<volatile LastWrites::Slot*>(slot);
    return seen > value ? seen : atomicMax(slot, value);
  }
};

__global__ void __launch_bounds__(kThreads) insert_entries(LastWrites last, int64_t count) {
  SAFEOPS_FOR_ITEMS(turn, count) last.insert(count - 1 - turn, RaiseSlot{});
}

__global__ void __launch_bounds__(kThreads)
    flag_overwritten(LastWrites last, int64_t count, uint8_t* flags) {
  SAFEOPS_FOR_ITEMS(entry, count) flags[entry] = last.is_overwritten(entry);
}

// For a short index, where the launches would take longer than the work.
__global__ void __launch_bounds__(kMostEntriesInBlock)
    flag_overwritten_in_block(const __grid_constant__ OffsetSource source, int count,
                              uint8_t* flags) {
  constexpr int kSlotBits = 11;
  static_assert(1 << kSlotBits == 2 * kMostEntriesInBlock);
  __shared__ int64_t offsets[kMostEntriesInBlock];
  __shared__ LastWrites::Slot slots[1 << kSlotBits];
  const LastWrites last(offsets, slots, kSlotBits);
  const int entry = count - 1 - static_cast<int>(threadIdx.x);
  slots[threadIdx.x] = slots[threadIdx.x + kMostEntriesInBlock] = 0;
  if (entry >= 0) offsets[entry] = source[entry];
  __syncthreads();
  if (entry >= 0) last.insert(entry, RaiseSlot{});
  __syncthreads();
  if (entry >= 0) flags[entry] = last.is_overwritten(entry);
}

// A long index must have a table.
uint8_t* find_overwritten(CudaDevice& device, OffsetSource source, int64_t count) {
  const Stream& stream = device.stream();
  uint8_t* const flags = device.scratch<uint8_t>(count);
  if (count <= kMostEntriesInBlock) {
    for (Terms::Term& term : source.terms.of) term.axis.log = nullptr;  // the move reports
    stream.launch(flag_overwritten_in_block, 1, kMostEntriesInBlock, source,
                  static_cast<int>(count), flags);
    return flags;
  }
  const LastWrites last(device, source.table, count);
  stream.launch(insert_entries, ceil_div(count, kThreads), kThreads, last, count);
  stream.launch(flag_overwritten, ceil_div(count, kThreads), kThreads, last, count, flags);
  return flags;
}

}  // namespace
}  // namespace safeops::cuda
