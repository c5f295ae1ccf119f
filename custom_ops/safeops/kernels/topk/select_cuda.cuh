// The first half of the CUDA top-k: finds the best scores of many lists at once, in no order.
// topk_cuda.cuh then sorts them. The longest list decides which of three ways is taken:
//
//   wanted whole   copy_lists, a block per tile                                       1 launch
//   short          select_short_lists, a block per list                               1 launch
//   long           a memset; count_digit twice and partition, a block per tile; and
//                  finish_long_lists, a block per list                                5 launches
//
// Blocks pass results to each other only from one launch to the next, and all state is cleared on
// the stream. So nothing waits or spins, and a captured graph can be replayed.
#pragma once

#include "safeops/kernels/topk/radix_select_cuda.cuh"

namespace safeops::cuda {
namespace selection {

using radix::Cutoff;
using radix::kBins;

// The sizes of blocks that take a whole list, and of those that take a tile of one.
inline constexpr int kListThreads = 1024, kTileThreads = 256;
inline constexpr int kTileSize = kTileThreads * kKeysPerThread;
// What a block of kListThreads reads in one round of loads.
inline constexpr int kRoundSize = kListThreads * kKeysPerThread;
// Sharing a list among blocks costs four more launches. So it is done only where each pass of a
// single block over the list would take more than four rounds of loads.
inline constexpr int64_t kLongestShortList = 4 * kRoundSize;
// Two digits cover the sign, the exponent and at least 10 bits of the mantissa, so few scores are
// still tied after them.
inline constexpr int kSharedDigits = 2;

// The result: `slots` entries for each of `lists` lists.
template <class T>
struct Output {
  ListEntry<T>* entries;
  int64_t lists;
  uint32_t slots;

  __device__ ListEntry<T>* of(uint32_t list) const { return entries + int64_t{list} * slots; }
};

// The task of a block that takes one tile. Every list has as many tasks as the longest.
struct Tile {
  uint32_t list, first;

  __device__ Tile(int64_t task, int64_t tiles_per_list)
      : list(static_cast<uint32_t>(task / tiles_per_list)),
        first(static_cast<uint32_t>(task % tiles_per_list) * kTileSize) {}
};

// What the blocks of one long list add up between them. Starts as zeros.
struct alignas(16) Tally {
  uint32_t histograms[kSharedDigits][kBins];
  uint32_t accepted, tied;
};

// The entries of a long list that the shared digits leave undecided, as a list of their own.
template <class T>
struct TiedList {
  const ListEntry<T>* entries;
  uint32_t count;

  __device__ uint32_t size() const { return count; }
  __device__ RankKey<T> key(uint32_t position) const { return entries[position].key; }
  __device__ uint32_t index(uint32_t position) const { return entries[position].index; }
};

// The search for the best `wanted` of `size` values, which is over if that is all of them.
template <class T>
__device__ __forceinline__ Cutoff<RankKey<T>> start_search(uint32_t wanted, uint32_t size) {
  return {wanted < size ? wanted : 0};
}

// The search after `digits` launches of count_digit. Each block works it out for itself, which
// spares a launch per digit.
template <class T>
__device__ __forceinline__ Cutoff<RankKey<T>> resume_search(const ScoreList<T>& list,
                                                            const Tally& tally, int digits) {
  auto cutoff = start_search<T>(list.wanted, list.size());
  for (int digit = 0; digit < digits && !cutoff.settled(); ++digit) {
    radix::narrow<kTileThreads>(cutoff, tally.histograms[digit]);
  }
  return cutoff;
}

// Pads the slots from `begin` on that have the same numbers as this tile's positions.
template <class T>
__device__ __forceinline__ void pad_tile(const Output<T>& out, Tile tile, uint32_t begin) {
  const uint32_t end = min_of(tile.first + kTileSize, out.slots);
  for (uint32_t slot = max_of(tile.first, begin) + threadIdx.x; slot < end; slot += kTileThreads) {
    out.of(tile.list)[slot] = padding_entry<T>(slot, tile.list);
  }
}

template <class T, class Lists>
__global__ void __launch_bounds__(kTileThreads)
    copy_lists(const __grid_constant__ Lists lists, int64_t tiles_per_list, Output<T> out) {
  SAFEOPS_FOR_TASKS(task, out.lists * tiles_per_list) {
    const Tile tile(task, tiles_per_list);
    const ScoreList<T> list = lists(tile.list);
    pad_tile(out, tile, list.size());
    if (tile.first >= list.size()) continue;
    const KeyTile<kTileThreads, RankKey<T>> keys(list, tile.first);
    keys.for_each([&](RankKey<T> key, uint32_t position) {
      out.of(tile.list)[position] = {key, list.index(position), tile.list};
    });
  }
}

template <class T, class Lists>
__global__ void __launch_bounds__(kListThreads)
    select_short_lists(const __grid_constant__ Lists lists, Output<T> out) {
  SAFEOPS_FOR_TASKS(task, out.lists) {
    const auto number = static_cast<uint32_t>(task);
    const ScoreList<T> list = lists(number);
    radix::select_in_block<kListThreads>(list, start_search<T>(list.wanted, list.size()), number,
                                         out.of(number), 0, out.slots);
  }
}

// Adds each tile's histogram of one digit to that of its list.
template <class T, class Lists>
__global__ void __launch_bounds__(kTileThreads)
    count_digit(const __grid_constant__ Lists lists, int64_t count, int64_t tiles_per_list,
                int digit, Tally* tallies) {
  using Key = RankKey<T>;
  SAFEOPS_FOR_TASKS(task, count * tiles_per_list) {
    const Tile tile(task, tiles_per_list);
    const ScoreList<T> list = lists(tile.list);
    if (tile.first >= list.size()) continue;
    const KeyTile<kTileThreads, Key> keys(list, tile.first);
    Tally& tally = tallies[tile.list];
    const Cutoff<Key> cutoff = resume_search(list, tally, digit);
    if (cutoff.settled()) continue;
    const uint32_t* const bins = radix::count_digits<kTileThreads>(
        cutoff, [&](const auto& add) { keys.for_each([&](Key key, uint32_t) { add(key); }); });
    for (int bin = threadIdx.x; bin < kBins; bin += kTileThreads) {
      if (bins[bin] != 0) atomicAdd(&tally.histograms[digit][bin], bins[bin]);
    }
    __syncthreads();  // before the next tile clears the histogram
  }
}

// Writes the entries that are surely among the best to the output, and the first kRoundSize of a
// list's tied ones to `tied`. Also pads the slots that the list does not want.
template <class T, class Lists>
__global__ void __launch_bounds__(kTileThreads)
    partition(const __grid_constant__ Lists lists, int64_t tiles_per_list, Tally* tallies,
              ListEntry<T>* tied, Output<T> out) {
  using Key = RankKey<T>;
  __shared__ uint32_t first_accepted, first_tied;
  SAFEOPS_FOR_TASKS(task, out.lists * tiles_per_list) {
    const Tile tile(task, tiles_per_list);
    const ScoreList<T> list = lists(tile.list);
    pad_tile(out, tile, list.wanted);
    if (tile.first >= list.size()) continue;
    const KeyTile<kTileThreads, Key> keys(list, tile.first);
    Tally& tally = tallies[tile.list];
    const Cutoff<Key> cutoff = resume_search(list, tally, kSharedDigits);
    const auto is_tied = [&](Key key) { return !cutoff.settled() && cutoff.ties_with(key); };

    // A tile claims its room with one atomic per kind. Its two counts share one prefix sum.
    static_assert(kTileSize < 1 << 16);
    uint32_t counts = 0;
    keys.for_each([&](Key key, uint32_t) {
      if (!cutoff.rejects(key)) counts += is_tied(key) ? 1 << 16 : 1;
    });
    const Prefix<uint32_t> prefix = block_prefix_sum<kTileThreads>(counts);
    if (threadIdx.x == 0) {
      first_accepted = atomicAdd(&tally.accepted, prefix.total & 0xffff);
      first_tied = atomicAdd(&tally.tied, prefix.total >> 16);
    }
    __syncthreads();

    uint32_t next_accepted = first_accepted + (prefix.before & 0xffff);
    uint32_t next_tied = first_tied + (prefix.before >> 16);
    keys.for_each([&](Key key, uint32_t position) {
      if (cutoff.rejects(key)) return;
      const ListEntry<T> entry{key, list.index(position), tile.list};
      if (is_tied(key)) {
        if (next_tied < kRoundSize) tied[int64_t{tile.list} * kRoundSize + next_tied] = entry;
        ++next_tied;
      } else if (next_accepted < list.wanted) {  // which holds unless the scores have changed
        out.of(tile.list)[next_accepted++] = entry;
      }
    });
  }
}

// Fills the slots that `partition` left open from the tied entries. Where those were too many to
// keep, as when the cut goes through a mass of equal scores, it searches the whole list afresh.
template <class T, class Lists>
__global__ void __launch_bounds__(kListThreads)
    finish_long_lists(const __grid_constant__ Lists lists, const Tally* tallies,
                      const ListEntry<T>* tied, Output<T> out) {
  SAFEOPS_FOR_TASKS(task, out.lists) {
    const auto number = static_cast<uint32_t>(task);
    const ScoreList<T> list = lists(number);
    const uint32_t accepted = tallies[number].accepted;
    const TiedList<T> rest{tied + task * kRoundSize, tallies[number].tied};
    if (accepted >= list.wanted) continue;
    if (rest.size() <= kRoundSize) {
      radix::select_in_block<kListThreads>(rest,
                                           start_search<T>(list.wanted - accepted, rest.size()),
                                           number, out.of(number), accepted, list.wanted);
    } else {
      radix::select_in_block<kListThreads>(list, start_search<T>(list.wanted, list.size()), number,
                                           out.of(number), 0, list.wanted);
    }
  }
}

template <class T, class Lists>
void select_long_lists(CudaDevice& device, const Lists& lists, int64_t longest,
                       const Output<T>& out) {
  const Stream& stream = device.stream();
  const int64_t tiles_per_list = ceil_div(longest, kTileSize), tiles = out.lists * tiles_per_list;
  Tally* const tallies = device.scratch<Tally>(out.lists);
  auto* const tied = device.scratch<ListEntry<T>>(out.lists * kRoundSize);
  device.zero(tallies, out.lists * sizeof(Tally));
  for (int digit = 0; digit < kSharedDigits; ++digit) {
    stream.launch(count_digit<T, Lists>, tiles, kTileThreads, lists, out.lists, tiles_per_list,
                  digit, tallies);
  }
  stream.launch(partition<T, Lists>, tiles, kTileThreads, lists, tiles_per_list, tallies, tied,
                out);
  stream.launch(finish_long_lists<T, Lists>, out.lists, kListThreads, lists, tallies, tied, out);
}

}  // namespace selection

// Returns `slots` entries for each of `count` lists: its best in no order, and then padding. Each
// list must want `slots` of its scores, or all of them if it has fewer.
template <class T, class Lists>
ListEntry<T>* top_k_unsorted(CudaDevice& device, const Lists& lists, int64_t count, int64_t slots) {
  using namespace selection;
  const Output<T> out{device.scratch<ListEntry<T>>(count * slots), count,
                      static_cast<uint32_t>(slots)};
  if (lists.longest <= slots) {
    const int64_t tiles_per_list = ceil_div(slots, kTileSize);
    device.stream().launch(copy_lists<T, Lists>, count * tiles_per_list, kTileThreads, lists,
                           tiles_per_list, out);
  } else if (lists.longest <= kLongestShortList) {
    device.stream().launch(select_short_lists<T, Lists>, count, kListThreads, lists, out);
  } else {
    select_long_lists(device, lists, lists.longest, out);
  }
  return out.entries;
}

}  // namespace safeops::cuda
