// The input of the CUDA top-k (topk_cuda.cuh): lists of scores, and how a block reads them.
//
// An op describes its lists with a small object that is passed to kernels by value. On the device,
// lists(i) gives the ScoreList of list i. On the host, `lists.longest` is the size of the longest
// list, from which top-k chooses its kernels and sizes their grids.
#pragma once

#include "safeops/cuda/cub_calls.h"

namespace safeops::cuda {

// Dense [planes, cells] scores, fewer than 2^31, of which the best `wanted` are ranked. A score's
// position is its place in memory. Its index, which breaks ties, is cell * planes + plane.
template <class T>
struct ScoreList {
  const T* scores;
  uint32_t planes, cells, wanted;

  __device__ uint32_t size() const { return planes * cells; }
  __device__ RankKey<T> key(uint32_t position) const { return rank_key(scores[position]); }
  __device__ uint32_t index(uint32_t position) const {
    return position % cells * planes + position / cells;
  }
};

// For an op that has one list, of one plane.
template <class T>
struct OneList {
  const T* scores;
  uint32_t longest, wanted;

  __device__ ScoreList<T> operator()(int64_t) const { return {scores, 1, longest, wanted}; }
};

// Real indices are lower, so padding is distinct from every score and sorts after it.
inline constexpr uint32_t kPaddingIndex = 1u << 31;

template <class T>
__device__ __forceinline__ ListEntry<T> padding_entry(uint32_t slot, uint32_t list) {
  return {kNanKey<T>, kPaddingIndex + slot, list};
}

inline constexpr int kKeysPerThread = 8;

// One thread's share of the Threads * kKeysPerThread keys of a list that start at `first`, which
// must lie inside the list. Each score is read once, so a kernel that looks at a key twice sees the
// same one even if the scores are being overwritten.
template <int Threads, class Key>
class KeyTile {
 public:
  template <class List>
  __device__ __forceinline__ KeyTile(const List& list, uint32_t first)
      : first_(first + threadIdx.x), size_(list.size()) {
    // Threads past the end repeat the last load, so that no branch comes between the loads.
    SAFEOPS_UNROLL
    for (int i = 0; i < kKeysPerThread; ++i) keys_[i] = list.key(min_of(position(i), size_ - 1));
  }

  // Calls body(key, position).
  template <class Body>
  __device__ __forceinline__ void for_each(const Body& body) const {
    SAFEOPS_UNROLL
    for (int i = 0; i < kKeysPerThread; ++i) {
      if (position(i) < size_) body(keys_[i], position(i));
    }
  }

 private:
  __device__ uint32_t position(int i) const { return first_ + i * Threads; }

  uint32_t first_, size_;
  Key keys_[kKeysPerThread];
};

}  // namespace safeops::cuda
