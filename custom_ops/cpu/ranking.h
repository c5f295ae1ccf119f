// Top-k by score, sorted only as far as it is read.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>

#include "core/device.h"
#include "core/rank_key.h"
#include "cpu/simd.h"

namespace safeops::cpu {

// Yields the best scores in falling order, equal ones by rising index, and never NaN.
//
// A sample suggests a score that a few more than k reach, one vector pass collects those, and a
// counting sort spreads them over buckets. A bucket is sorted when the reader gets to it: NMS
// usually has enough boxes long before the k-th.
template <class T>
class Ranking {
 public:
  struct Entry {
    RankKey<T> key;
    uint32_t index;

    bool operator<(const Entry& other) const {
      if constexpr (sizeof(T) == 4) {
        return (uint64_t{key} << 32 | index) < (uint64_t{other.key} << 32 | other.index);
      } else {
        return key < other.key || (key == other.key && index < other.index);
      }
    }
  };

  // For up to `capacity` scores. Of this memory, only about k entries' worth is normally touched.
  Ranking(Device& device, int64_t capacity)
      : collected_(device.scratch<Entry>(capacity)),
        entries_(device.scratch<Entry>(capacity)),
        bucket_ends_(device.scratch<uint32_t>(lesser(capacity, kMaxBuckets) + 2)) {}

  // Starts over on dense [planes, cells] scores. Score [p, c] has index c * planes + p.
  void select(const T* scores, int64_t planes, int64_t cells, int64_t k) {
    constexpr T kLowest = -std::numeric_limits<T>::infinity();
    const T floor = estimate_floor(scores, planes * cells, k);
    int64_t count = collect(scores, planes, cells, floor);
    if (count < k && floor != kLowest) count = collect(scores, planes, cells, kLowest);
    size_ = lesser(count, k);
    sorted_ = bucket_ = 0;
    if (count > 0) spread(count);
  }

  int64_t size() const { return size_; }

  // The entries from `first` on, of which at least `count` are in order.
  const Entry* read(int64_t first, int64_t count) {
    while (sorted_ < first + count) {
      const int64_t end = bucket_ends_[bucket_++];
      if (end > size_) std::nth_element(entries_ + sorted_, entries_ + size_, entries_ + end);
      if (end - sorted_ > 1) std::sort(entries_ + sorted_, entries_ + lesser(end, size_));
      sorted_ = end;
    }
    return entries_ + first;
  }

 private:
  static constexpr int64_t kMaxBuckets = 1 << 14;
  static constexpr int64_t kSamples = 1024;

  static T estimate_floor(const T* scores, int64_t count, int64_t k) {
    constexpr T kLowest = -std::numeric_limits<T>::infinity();
    // Three standard deviations above the number of samples expected among the best k.
    const double expected = static_cast<double>(k) * kSamples / static_cast<double>(count);
    const int64_t place = static_cast<int64_t>(expected + 3 * __builtin_sqrt(expected)) + 2;
    if (count < 4 * kSamples || place >= kSamples / 2) return kLowest;

    T samples[kSamples];
    for (uint32_t i = 0; i < kSamples; ++i) {
      // Steps of the golden ratio never fall in with the period of a feature map.
      const T score = scores[uint64_t{i * 0x9e3779b9u} * count >> 32];
      samples[i] = score == score ? score : kLowest;
    }
    std::partial_sort(samples, samples + place + 1, samples + kSamples, std::greater<T>());
    return samples[place];
  }

  int64_t collect(const T* scores, int64_t planes, int64_t cells, T floor) {
    Entry* out = collected_;
    dispatch([&](auto simd) {
      for (int64_t plane = 0; plane < planes; ++plane) {
        for (int64_t first = 0; first < cells; first += 64) {
          const T* group = scores + plane * cells + first;
          uint64_t hits = test_bits<decltype(simd)>(lesser<int64_t>(64, cells - first),
                                                    [=](int i) { return group[i] >= floor; });
          for (; hits != 0; hits &= hits - 1) {
            const int i = __builtin_ctzll(hits);
            *out++ = {rank_key(group[i]), static_cast<uint32_t>((first + i) * planes + plane)};
          }
        }
      }
    });
    return out - collected_;
  }

  void spread(int64_t count) {
    RankKey<T> best = collected_[0].key, worst = best;
    for (int64_t i = 1; i < count; ++i) {
      best = lesser(best, collected_[i].key);
      worst = greater(worst, collected_[i].key);
    }
    int shift = 0;
    while ((worst - best) >> shift > static_cast<uint64_t>(lesser(count, kMaxBuckets))) ++shift;
    const auto bucket_of = [=](const Entry& entry) { return (entry.key - best) >> shift; };

    // Each slot holds its bucket's start, which the last loop advances to its end.
    const int64_t buckets = ((worst - best) >> shift) + 1;
    std::fill_n(bucket_ends_, buckets + 1, 0);
    for (int64_t i = 0; i < count; ++i) ++bucket_ends_[bucket_of(collected_[i]) + 1];
    for (int64_t b = 1; b < buckets; ++b) bucket_ends_[b] += bucket_ends_[b - 1];
    for (int64_t i = 0; i < count; ++i) {
      entries_[bucket_ends_[bucket_of(collected_[i])]++] = collected_[i];
    }
  }

  Entry* collected_;
  Entry* entries_;
  uint32_t* bucket_ends_;
  int64_t size_ = 0, sorted_ = 0, bucket_ = 0;
};

}  // namespace safeops::cpu
