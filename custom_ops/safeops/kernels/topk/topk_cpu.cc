// The steps of TopK: estimate a floor from a sample, collect the scores that reach it, spread them
// over buckets, and sort a bucket on demand, by spreading it again until its runs are short.
#include "safeops/kernels/topk/topk_cpu.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "safeops/cpu/simd.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kMaxBuckets = 1 << 14, kMaxInnerBuckets = 256;
constexpr int64_t kSamples = 1024;
constexpr int64_t kGroup = 64;  // scores per test_bits

template <class T>
constexpr T kLowest = -std::numeric_limits<T>::infinity();

// A run this short is sorted by comparing all pairs, in vectors and without branches.
constexpr int kShortRun = 16;

template <class T>
void sort_short(TopKEntry<T>* run, int64_t count) {
  dispatch([=](auto) {
    // The lanes are signed, because AVX2 has no unsigned comparison.
    using Lane = std::make_signed_t<RankKey<T>>;
    constexpr RankKey<T> kSign = RankKey<T>{1} << (8 * sizeof(T) - 1);
    TopKEntry<T> entries[kShortRun];
    Lane keys[kShortRun], indices[kShortRun], places[kShortRun] = {};
    memcpy(entries, run, sizeof entries);  // past the run's end too; those places are not used
#pragma GCC unroll 1
    for (int i = 0; i < kShortRun; ++i) {
      keys[i] = static_cast<Lane>(entries[i].key ^ kSign);
      indices[i] = static_cast<Lane>(entries[i].index);
    }
    for (int64_t rival = 0; rival < count; ++rival) {
      // No number has the lowest key, so the subtraction that breaks ties cannot overflow.
      const Lane key = keys[rival], index = indices[rival];
#pragma GCC unroll 1
      for (int i = 0; i < kShortRun; ++i) places[i] += key - (index < indices[i]) < keys[i];
    }
    for (int64_t i = 0; i < count; ++i) run[places[i]] = entries[i];
  });
}

// One pass of a counting sort, into at most `most` + 1 buckets. `ends` has room for one more.
template <class T>
Buckets<T> spread(const TopKEntry<T>* from, int64_t count, TopKEntry<T>* to, uint32_t* ends,
                  int64_t most) {
  RankKey<T> best = from[0].key, worst = best;
  for (int64_t i = 1; i < count; ++i) {
    best = min_of(best, from[i].key);
    worst = max_of(worst, from[i].key);
  }
  int shift = 0;
  while ((worst - best) >> shift > static_cast<uint64_t>(min_of(count, most))) ++shift;
  const Buckets<T> buckets{to, count, ends, best, shift};

  // Each slot holds its bucket's start, which the last loop advances to its end.
  const int64_t used = buckets.of(worst) + 1;
  std::fill_n(ends, used + 1, 0);
  for (int64_t i = 0; i < count; ++i) ++ends[buckets.of(from[i].key) + 1];
  for (uint32_t b = 1, total = 0; b < used; ++b) ends[b] = total += ends[b];
  for (int64_t i = 0; i < count; ++i) to[ends[buckets.of(from[i].key)]++] = from[i];
  return buckets;
}

// Sorts one or more whole buckets from entry `first` on, and returns where they end.
template <class T>
int64_t sort_next(const Buckets<T>& buckets, int64_t first, TopKEntry<T>* spare) {
  TopKEntry<T>* const run = buckets.entries + first;
  int64_t end = buckets.count;
  if (first + kShortRun < end) {
    const int64_t cut = buckets.of(run[kShortRun].key);
    end = cut > 0 && buckets.ends[cut - 1] > first ? buckets.ends[cut - 1] : buckets.ends[cut];
  }
  const int64_t count = end - first;
  if (count <= kShortRun) {
    sort_short(run, count);
  } else if (buckets.shift == 0) {  // equal scores
    std::sort(run, run + count);
  } else {  // each step down narrows the keys by at least four bits
    uint32_t ends[kMaxInnerBuckets + 2];
    std::copy_n(run, count, spare);
    const Buckets<T> inner = spread(spare, count, run, ends, kMaxInnerBuckets);
    for (int64_t sorted = 0; sorted < count;) sorted = sort_next(inner, sorted, spare);
  }
  return end;
}

}  // namespace

template <class T>
TopK<T>::TopK(Device& device, int64_t planes, int64_t cells, int64_t k)
    : planes_(planes),
      cells_(cells),
      k_(k),
      capacity_(min_of(planes * cells, 2 * k + 4096)),
      collected_(device.scratch<Entry>(capacity_ + kGroup)),
      entries_(device.scratch<Entry>(capacity_ + kShortRun)),
      bucket_ends_(device.scratch<uint32_t>(min_of(capacity_, kMaxBuckets) + 2)) {}

template <class T>
void TopK<T>::select(const T* scores, T least) {
  const T floor = max_of(estimate_floor(scores), least);
  int64_t count = collect(scores, floor);
  if (count < k_ && floor != least) count = collect(scores, least);
  size_ = numbers_ = min_of(count, k_);
  sorted_ = 0;
  if (count > 0) buckets_ = spread(collected_, count, entries_, bucket_ends_, kMaxBuckets);
}

template <class T>
void TopK<T>::select_with_nan(const T* scores) {
  select(scores);
  for (uint32_t i = 0; i < cells_ && size_ < k_; ++i) {
    if (scores[i] != scores[i]) entries_[size_++] = {i, kNanKey<T>};
  }
}

template <class T>
auto TopK<T>::read(int64_t first, int64_t count) -> const Entry* {
  while (sorted_ < min_of(first + count, numbers_))
    sorted_ = sort_next(buckets_, sorted_, collected_);
  return entries_ + first;
}

template <class T>
T TopK<T>::estimate_floor(const T* scores) const {
  // Three standard deviations above the number of samples expected among the best k.
  const int64_t count = planes_ * cells_;
  const double expected = static_cast<double>(k_) * kSamples / static_cast<double>(count);
  const int64_t place = static_cast<int64_t>(expected + 3 * __builtin_sqrt(expected)) + 2;
  if (count < 4 * kSamples || place >= kSamples / 2) return kLowest<T>;

  T samples[kSamples];
  for (uint32_t i = 0; i < kSamples; ++i) {
    // Steps of the golden ratio never fall in with the period of a feature map.
    const T score = scores[uint64_t{i * 0x9e3779b9u} * count >> 32];
    samples[i] = score == score ? score : kLowest<T>;
  }
  std::nth_element(samples, samples + place, samples + kSamples, std::greater<T>());
  return samples[place];
}

// Collects entries into `collected_`, and returns how many. They include the best k of the scores
// that reach the floor.
template <class T>
int64_t TopK<T>::collect(const T* scores, T floor) {
  const int64_t planes = planes_, cells = cells_;
  Entry* out = collected_;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t next = 0; next < cells;) {
      dispatch([&](auto simd) {
        const Entry* const full = collected_ + capacity_;
        const T least = floor;
        Entry* to = out;
        int64_t first = next;
        for (; first < cells && to <= full; first += kGroup) {
          const T* const group = scores + plane * cells + first;
          prefetch_lines(reinterpret_cast<const char*>(group), kPrefetchedBytes,
                         kGroup * sizeof(T));
          uint64_t hits = test_bits<decltype(simd)>(min_of(kGroup, cells - first),
                                                    [=](int i) { return group[i] >= least; });
          const auto entry = [=](int i) {
            return Entry{static_cast<uint32_t>((first + i) * planes + plane), rank_key(group[i])};
          };
          if (hits == ~uint64_t{0}) {
            for (int i = 0; i < kGroup; ++i) *to++ = entry(i);
            continue;
          }
          for (; hits != 0; hits &= hits - 1) *to++ = entry(__builtin_ctzll(hits));
        }
        out = to;
        next = first;
      });
      if (out - collected_ <= capacity_) continue;
      // The buffer is full, because of many equal scores or a floor that was far too low. Keep the
      // best k, and raise the floor to the last of them.
      std::nth_element(collected_, collected_ + k_ - 1, out);
      out = collected_ + k_;
      floor = max_of(floor, score_of_key<T>(out[-1].key));
    }
  }
  return out - collected_;
}

template class TopK<float>;
template class TopK<double>;

}  // namespace safeops::cpu
