// How a box is cut into bins, and which pixels each bin takes. Both ops treat the two axes alike
// and apart, so everything here is about one axis. Every device runs exactly these operations, and
// so agrees on the samples that lie on the edge of a map.
#pragma once

#include <cmath>

#include "safeops/base/box.h"
#include "safeops/base/search.h"

namespace safeops {

template <class T>
SAFEOPS_HD bool is_finite(T value) {
  return value - value == 0;
}

// One axis of a box for RoI align. A bin is the mean of evenly spaced, linearly interpolated
// samples. That is a weighted sum of pixels, and each pixel with its weight is a "tap".
// Neighbouring samples share pixels, so a bin has about half as many taps as its samples have
// neighbours.
template <class T>
class SampledAxis {
 public:
  // A side that needs a sample per pixel is given none if it is longer than this. Its samples would
  // be too coarsely rounded to find the map, which has next to no weight in such a bin anyway.
  static constexpr T kLongestSide = T(1 << 30);

  // `side` is in the pixels of a map with `pixels` of them on this axis. A `sampling_ratio` of 0
  // asks for a sample per pixel.
  SAFEOPS_HD SampledAxis(Interval<T> side, int pixels, int bins, int sampling_ratio, bool aligned)
      : pixels_(pixels) {
    const T shift = aligned ? T(0.5) : T(0);
    start_ = side.low - shift;
    const T given = (side.high - shift) - start_;
    const T length = aligned ? given : max_of(given, T(1));
    bin_size_ = length / T(bins);
    if (!is_finite(given) || pixels == 0) return;
    if (sampling_ratio > 0) {
      samples_ = sampling_ratio;
    } else if (length > 0 && length <= kLongestSide) {
      samples_ = static_cast<int>(std::ceil(bin_size_));
    }
  }

  // Calls visit(pixel, weight) for each tap of a bin, by rising pixel. Samples more than a pixel
  // outside the map count as zeros and are never looked at, so the map bounds the work.
  template <class Visit>
  SAFEOPS_HD void for_each_tap(int bin, const Visit& visit) const {
    if (samples_ == 0) return;
    int next = 0;
    Sample sample = sample_at(bin, 0);
    if (sample.pixel == kBefore) {
      next = static_cast<int>(count_leading(samples_, IsBefore{*this, bin}));
      sample = sample_at(bin, next);
    }
    const T share = 1 / T(samples_);
    T carried = 0;  // what the samples so far owe to `pixel`
    for (int pixel = sample.pixel; pixel != kBeyond;
         pixel = carried > 0 ? pixel + 1 : sample.pixel) {
      T weight = carried;
      for (carried = 0; sample.pixel == pixel; sample = sample_at(bin, ++next)) {
        weight += 1 - sample.fraction;
        carried += sample.fraction;
      }
      visit(pixel, weight * share);
    }
  }

  // The same taps, as a pixel finds them. These are the bins that may have one in [first, last],
  // from `low` up to but not including `high`.
  SAFEOPS_HD Interval<int> bins_near(int first, int last, int bins) const {
    if (samples_ == 0) return {0, 0};
    const bool is_inverted = bin_size_ < 0;
    const auto count_before = [&](int pixel, int sample) {
      return static_cast<int>(count_leading(bins, [&](int64_t i) {
        return sample_at(int(is_inverted ? bins - 1 - i : i), sample).pixel < pixel;
      }));
    };
    const int low = count_before(max_of(first - 1, 0), samples_ - 1);
    const int high = count_before(last + 1, 0);
    return is_inverted ? Interval<int>{bins - high, bins - low} : Interval<int>{low, high};
  }

  // The weight of one of those bins' tap at a pixel, or 0 if it has none there.
  SAFEOPS_HD T weight_at(int bin, int pixel) const {
    const int lowest = max_of(pixel - 1, 0);
    int next = static_cast<int>(
        count_leading(samples_, [&](int64_t i) { return sample_at(bin, int(i)).pixel < lowest; }));
    T weight = 0;
    for (Sample sample = sample_at(bin, next); sample.pixel <= pixel;
         sample = sample_at(bin, ++next)) {
      weight += sample.pixel == pixel ? 1 - sample.fraction : sample.fraction;
    }
    return weight * (1 / T(samples_));
  }

 private:
  static constexpr int kBefore = -1, kBeyond = INT32_MAX;

  // A sample lies this fraction of the way from its pixel to the next.
  struct Sample {
    int pixel;
    T fraction;
  };

  struct IsBefore {
    const SampledAxis& axis;
    int bin;

    SAFEOPS_HD bool operator()(int64_t i) const { return axis.position(bin, int(i)) < -1; }
  };

  // Never falls as `i` rises, since an inverted side is sampled backwards.
  SAFEOPS_HD T position(int bin, int i) const {
    const int number = bin_size_ < 0 ? samples_ - 1 - i : i;
    return start_ + bin_size_ * (T(bin) + (T(number) + T(0.5)) / T(samples_));
  }

  SAFEOPS_HD Sample sample_at(int bin, int i) const {
    if (i == samples_) return {kBeyond, 0};
    const T at = position(bin, i);
    if (at < -1) return {kBefore, 0};
    if (at > T(pixels_)) return {kBeyond, 0};
    if (at <= 0) return {0, 0};
    const int pixel = static_cast<int>(at);
    return pixel < pixels_ - 1 ? Sample{pixel, at - T(pixel)} : Sample{pixels_ - 1, 0};
  }

  T start_, bin_size_;
  int pixels_, samples_ = 0;
};

// One axis of a box for RoI pool, whose corners are rounded to whole pixels and both included.
class RoundedAxis {
 public:
  template <class T>
  SAFEOPS_HD RoundedAxis(Interval<T> side, int pixels, int bins)
      : start_(std::round(side.low)), pixels_(pixels) {
    const double length = double{std::round(side.high)} - start_ + 1;
    // Stock sizes the bins in float32 whatever the dtype, which decides where their edges fall.
    const bool is_usable = is_finite(length) && length <= 0x1p127;
    bin_size_ = is_usable ? static_cast<float>(max_of(length, 1.0)) / float(bins) : 0;
    if (!is_usable) start_ = 0;
  }

  // The pixels of a bin that lie in the map, from `low` up to but not including `high`.
  SAFEOPS_HD Interval<int> pixels_of(int bin) const {
    return {in_map(std::floor(float(bin) * bin_size_)),
            in_map(std::ceil(float(bin + 1) * bin_size_))};
  }

 private:
  SAFEOPS_HD int in_map(float offset) const {
    return static_cast<int>(min_of(max_of(start_ + offset, 0.0), double(pixels_)));
  }

  double start_;  // which holds integers far beyond those of any map
  float bin_size_;
  int pixels_;
};

}  // namespace safeops
