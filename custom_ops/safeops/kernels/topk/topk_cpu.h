// Top-k by score, sorted only as far as it is read.
#pragma once

#include "safeops/base/rank_key.h"
#include "safeops/device/device.h"

namespace safeops::cpu {

template <class T>
struct RankEntry {
  uint32_t index;
  RankKey<T> key;

  bool operator<(const RankEntry& other) const {
    if constexpr (sizeof(T) == 4) {
      return bit_cast<uint64_t>(*this) < bit_cast<uint64_t>(other);  // the key is the high half
    } else {
      return (key < other.key) | ((key == other.key) & (index < other.index));
    }
  }
};

// Entries in order of their keys' leading bits.
template <class T>
struct Buckets {
  RankEntry<T>* entries;
  int64_t count;
  const uint32_t* ends;
  RankKey<T> best;
  int shift;

  int64_t of(RankKey<T> key) const { return (key - best) >> shift; }
};

// Yields the best scores in falling order, equal ones by rising index. For float and double.
//
// A sample suggests a score that a few more than k reach, one vector pass collects those, and a
// counting sort spreads them over buckets. A bucket is sorted when the reader gets to it: NMS
// usually has enough boxes long before the k-th. Memory grows with k, not with the scores.
template <class T>
class Ranking {
 public:
  using Entry = RankEntry<T>;

  // For the best `k` of dense [planes, cells] scores, where [p, c] has index c * planes + p.
  Ranking(Device& device, int64_t planes, int64_t cells, int64_t k);

  // Starts over. NaN is never taken.
  void select(const T* scores);
  // Starts over, on one plane. NaN comes after every number.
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
