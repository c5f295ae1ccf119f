// Reduces single elements without a sort, in a running total for each place. The elements are
// combined in the order of the index, so the results are those of segment_reduce_cpu.cc.
#pragma once

#include "safeops/cpu/simd.h"
#include "safeops/device/device.h"
#include "safeops/kernels/segment_reduce/segment_reduce.h"

namespace safeops::cpu {

// The offsets that an index reaches.
struct Reach {
  int64_t lowest = INT64_MAX, span = 0;

  explicit Reach(ForEachEntry for_each) {
    int64_t highest = INT64_MIN;
    for_each([&](int64_t, int64_t size, const int64_t* offsets) {
      dispatch([&](auto) {
        int64_t low = lowest, high = highest;
        for (int64_t i = 0; i < size; ++i) {
          low = lesser(low, offsets[i]), high = greater(high, offsets[i]);
        }
        lowest = low, highest = high;
      });
    });
    span = highest - lowest;
  }
};

template <class T>
class Tallies {
 public:
  static bool fit(const Reach& reach, int64_t bytes) {
    return reach.span / sizeof(T) < bytes / sizeof(Tally);
  }

  Tallies(Device& device, const GatherScatterPlan& plan, ForEachEntry for_each, const Reach& reach)
      : plan_(plan),
        for_each_(for_each),
        lowest_(reach.lowest),
        places_(reach.span / sizeof(T) + 1),
        tallies_(device.scratch<Tally>(places_)) {
    std::fill_n(tallies_, places_, Tally{});
  }

  void reduce() const {
    const ScatterOp op = plan_.reduction.op;
    const bool includes_self = plan_.reduction.includes_self;
    for_each_entry([=](Tally& tally, const char* place, Total value, int64_t) {
      if (tally.members++ > 0) {
        tally.total = combined(op, tally.total, value);
      } else {
        tally.total = includes_self ? combined(op, convert<Total>(load<T>(place)), value) : value;
      }
    });
    const Segments segments{nullptr, 0, 0, plan_.reduction};
    write_places([&](Tally tally, T) { return segments.finish<T>(tally.total, tally.members); });
  }

  // As Segments::weigh, but not for products. The members are those that share the gradient.
  void weigh() const {
    const ScatterOp op = plan_.reduction.op;
    const bool includes_self = plan_.reduction.includes_self;
    const auto shares = [=](T x, T extreme) {
      return (op == ScatterOp::kMean) | (x == extreme) | (x != x);
    };
    for_each_entry([=](Tally& tally, const char* place, T value, int64_t) {
      if (tally.members == 0) tally = {includes_self ? load<T>(place) : value, includes_self};
      const T total = combined(op, tally.total, value);
      tally = {total, shares(tally.total, total) * tally.members + shares(value, total)};
    });
    const auto weight = [=](Tally tally, T x) {
      return shares(x, tally.total) / static_cast<T>(tally.members);
    };
    char* const weights = plan_.reduction.weights;
    for_each_entry([=](Tally& tally, const char*, T value, int64_t distance) {
      store(weights + distance, weight(tally, value));
    });
    write_places([=](Tally tally, T own) { return includes_self ? weight(tally, own) : T{0}; });
  }

 private:
  using Total = SegmentTotal<T>;

  struct Tally {
    Total total;
    int64_t members;
  };

  template <class Body>
  void for_each_entry(Body body) const {
    for_each_([&](int64_t first, int64_t size, const int64_t* offsets) {
      // Copies, which the stores below cannot alias.
      const Tallies self = *this;
      const char *const x = plan_.indexed.data, *const values = plan_.values.data;
      const int64_t step = plan_.values_step;
      for (int64_t i = 0, distance = first * step; i < size; ++i, distance += step) {
        const uint64_t place = static_cast<uint64_t>(offsets[i] - self.lowest_) / sizeof(T);
        if (place >= self.places_) continue;  // another thread has changed the index since
        const auto value = convert<Total>(load<T>(values + distance));
        body(self.tallies_[place], x + offsets[i], value, distance);
      }
    });
  }

  template <class Result>
  void write_places(Result result) const {
    for (uint64_t i = 0; i < places_; ++i) {
      char* const place = plan_.indexed.data + lowest_ + i * sizeof(T);
      if (tallies_[i].members > 0) store<T>(place, result(tallies_[i], load<T>(place)));
    }
  }

  const GatherScatterPlan& plan_;
  const ForEachEntry for_each_;
  const int64_t lowest_;
  const uint64_t places_;
  Tally* const tallies_;
};

// Returns false, having done nothing, unless tallies suit the plan and fit in `scratch_bytes`.
inline bool reduce_in_tallies(Device& device, const GatherScatterPlan& plan, ForEachEntry for_each,
                              const Reach& reach, int64_t scratch_bytes) {
  const bool weighs = plan.reduction.weights;
  if (plan.indexed.count() > 1 || (weighs && plan.reduction.op == ScatterOp::kMultiply)) {
    return false;
  }
  bool fits = false;
  with_number_type(plan.indexed.dtype, [&](auto element) {
    using T = typename decltype(element)::Type;
    // A gradient already holds several arrays like x, and so is not held to the bound.
    fits = Tallies<T>::fit(reach, weighs ? 4 * scratch_bytes : scratch_bytes);
    if (!fits) return;
    const Tallies<T> tallies(device, plan, for_each, reach);
    if constexpr (std::is_floating_point_v<T>) {
      if (weighs) return tallies.weigh();
    }
    tallies.reduce();
  });
  return fits;
}

}  // namespace safeops::cpu
