// Top-k by score on the CPU, sorted lazily: only as far as it is read. The detection ops use it to
// put boxes in order for NMS, and to collect FPN proposals. topk_cuda.cuh is the GPU's version.
#pragma once

#include <limits>

#include "safeops/base/rank_key.h"
#include "safeops/device/device.h"

namespace safeops::cpu {

template <class T>
struct TopKEntry {
  uint32_t index;
  RankKey<T> key;

  bool operator<(const TopKEntry& other) const {
    if constexpr (sizeof(T) == 4) {
      return bit_cast<uint64_t>(*this) < bit_cast<uint64_t>(other);  // the key is the high half
    } else {
      return (key < other.key) | ((key == other.key) & (index < other.index));
    }
  }
};

// Entries after one pass of a counting sort: grouped into buckets by the leading bits of their
// keys, and in no order within a bucket.
template <class T>
struct Buckets {
  TopKEntry<T>* entries;
  int64_t count;
  const uint32_t* ends;
  RankKey<T> best;
  int shift;

  int64_t of(RankKey<T> key) const { return (key - best) >> shift; }
};

// Yields the best scores in falling order, and equal ones by rising index. For float and double.
//
// A sample gives a floor, a score that a few more than k scores should reach. One SIMD pass
// collects the scores that do, and a counting sort spreads them over buckets. A bucket is sorted
// only when the reader gets to it, because NMS usually has enough boxes long before the k-th.
// Memory grows with k, not with the number of scores.
template <class T>
class TopK {
 public:
  using Entry = TopKEntry<T>;

  // For the best `k` of dense [planes, cells] scores, where [p, c] has index c * planes + p.
  TopK(Device& device, int64_t planes, int64_t cells, int64_t k);

  // Finds the best k of new scores. NaN is never taken, nor a score under `least`.
  void select(const T* scores, T least = -std::numeric_limits<T>::infinity());
  // The same for a single plane, except that NaN is taken, after every number.
  void select_with_nan(const T* scores);

  int64_t size() const { return size_; }

  // The entries from `first` on, of which at least `count` are in order.
  const Entry* read(int64_t first, int64_t count);

 private:
  T estimate_floor(const T* scores) const;
  int64_t collect(const T* scores, T floor);

  int64_t planes_, cells_, k_, capacity_;
  Entry* collected_;
  Entry* entries_;
  uint32_t* bucket_ends_;
  Buckets<T> buckets_{};
  int64_t size_ = 0, numbers_ = 0, sorted_ = 0;
};

}  // namespace safeops::cpu
