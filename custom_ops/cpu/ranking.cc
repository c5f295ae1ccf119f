#include "cpu/ranking.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "cpu/simd.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kMaxBuckets = 1 << 16;
constexpr int64_t kSamples = 1024;
constexpr int64_t kGroup = 64;  // scores per test_bits

template <class T>
constexpr T kLowest = -std::numeric_limits<T>::infinity();

}  // namespace

template <class T>
Ranking<T>::Ranking(Device& device, int64_t planes, int64_t cells, int64_t k)
    : planes_(planes),
      cells_(cells),
      k_(k),
      capacity_(lesser(planes * cells, 2 * k + 4096)),
      collected_(device.scratch<Entry>(capacity_ + kGroup)),
      entries_(device.scratch<Entry>(capacity_)),
      bucket_ends_(device.scratch<uint32_t>(lesser(capacity_, kMaxBuckets) + 2)) {}

template <class T>
void Ranking<T>::select(const T* scores) {
  const T floor = estimate_floor(scores);
  int64_t count = collect(scores, floor);
  if (count < k_ && floor != kLowest<T>) count = collect(scores, kLowest<T>);
  size_ = numbers_ = lesser(count, k_);
  sorted_ = bucket_ = 0;
  if (count > 0) spread(count);
}

template <class T>
void Ranking<T>::select_with_nan(const T* scores) {
  select(scores);
  for (uint32_t i = 0; i < cells_ && size_ < k_; ++i) {
    if (scores[i] != scores[i]) entries_[size_++] = {i, kNanKey<T>};
  }
}

template <class T>
auto Ranking<T>::read(int64_t first, int64_t count) -> const Entry* {
  while (sorted_ < lesser(first + count, numbers_)) {
    const int64_t end = bucket_ends_[bucket_++];
    if (end - sorted_ > 1) std::sort(entries_ + sorted_, entries_ + end);
    sorted_ = end;
  }
  return entries_ + first;
}

template <class T>
T Ranking<T>::estimate_floor(const T* scores) const {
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

// Returns how many entries it left, which include the best k of those that reach the floor.
template <class T>
int64_t Ranking<T>::collect(const T* scores, T floor) {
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
          uint64_t hits = test_bits<decltype(simd)>(lesser(kGroup, cells - first),
                                                    [=](int i) { return group[i] >= least; });
          for (; hits != 0; hits &= hits - 1) {
            const int i = __builtin_ctzll(hits);
            *to++ = {static_cast<uint32_t>((first + i) * planes + plane), rank_key(group[i])};
          }
        }
        out = to;
        next = first;
      });
      if (out - collected_ <= capacity_) continue;
      // Many equal scores, or a floor that was far too low.
      std::nth_element(collected_, collected_ + k_ - 1, out);
      out = collected_ + k_;
      floor = greater(floor, score_of_key<T>(out[-1].key));
    }
  }
  return out - collected_;
}

template <class T>
void Ranking<T>::spread(int64_t count) {
  const Entry* const from = collected_;
  uint32_t* const ends = bucket_ends_;
  RankKey<T> best = from[0].key, worst = best;
  for (int64_t i = 1; i < count; ++i) {
    best = lesser(best, from[i].key);
    worst = greater(worst, from[i].key);
  }
  int shift = 0;
  while ((worst - best) >> shift > static_cast<uint64_t>(lesser(count, kMaxBuckets))) ++shift;
  const auto bucket_of = [=](const Entry& entry) { return (entry.key - best) >> shift; };

  // Each slot holds its bucket's start, which the last loop advances to its end.
  const int64_t buckets = ((worst - best) >> shift) + 1;
  std::fill_n(ends, buckets + 1, 0);
  for (int64_t i = 0; i < count; ++i) ++ends[bucket_of(from[i]) + 1];
  for (int64_t b = 1; b < buckets; ++b) ends[b] += ends[b - 1];
  for (int64_t i = 0; i < count; ++i) entries_[ends[bucket_of(from[i])]++] = from[i];
}

template class Ranking<float>;
template class Ranking<double>;

}  // namespace safeops::cpu
