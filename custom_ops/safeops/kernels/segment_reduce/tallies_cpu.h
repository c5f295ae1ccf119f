// Reduces single elements without a sort, in a running total for each place. The elements are
// combined in the order of the index, so the results are those of segment_reduce_cpu.cc.
//
// Which entry is the first of its place, or the greatest so far, cannot be predicted. So every
// tally is set up beforehand, and no loop here branches on the data.
#pragma once

#include "safeops/device/device.h"
#include "safeops/kernels/segment_reduce/entries_cpu.h"
#include "safeops/kernels/segment_reduce/segment_reduce.h"

namespace safeops::cpu {

template <class T>
struct Tally {
  SegmentTotal<T> total;
  int32_t members;
};

template <class T, ScatterOp kOp>
class Tallies {
 public:
  // For `places` places from the offset `lowest`. One more tally takes the entries of all others.
  Tallies(const GatherScatterPlan& plan, const Entries& entries, int64_t lowest, int64_t places,
          Tally<T>* tallies)
      : plan_(plan), entries_(entries), lowest_(lowest), places_(places), tallies_(tallies) {
    tallies[places] = {};
  }

  void reduce() const {
    start(plan_.reduction.includes_self, 0);
    for_each_entry([](Tally<T>& tally, const char* value, int64_t) {
      tally = {combined_alone<kOp>(tally.total, read(value)), tally.members + 1};
    });
    if constexpr (kOp == ScatterOp::kAdd && kIsFloat<T>) {
      if (plan_.reduction.op == ScatterOp::kMean) write_overflowed_means();
    }
    char unused[sizeof(T)];
    for_each_place([&, reduction = plan_.reduction](Tally<T> tally, char* place, int64_t) {
      char* const targets[] = {unused, place};
      store(targets[tally.members > 0],
            finished<T>(reduction, tally.total, max_of(tally.members, 1)));
    });
  }

  // As Segments::scale. The places must be all that the entries reach.
  void scale() const { kOp == ScatterOp::kMultiply ? scale_by_cofactors() : scale_by_shares(); }

 private:
  using Total = SegmentTotal<T>;

  static Total read(const char* element) { return convert<Total>(load<T>(element)); }

  void start(bool from_places, int32_t members) const {
    for_each_place([=](Tally<T>& tally, const char* place, int64_t) {
      tally = {from_places ? read(place) : identity_of<kOp, Total>(), members};
    });
  }

  // A negative count marks those tallies. They are left without members.
  void write_overflowed_means() const {
    using Mean = SafeMean<Total>;
    const auto has_overflowed = [](Tally<T> tally) { return may_have_overflowed<T>(tally.total); };
    if (std::none_of(tallies_, tallies_ + places_, has_overflowed)) return;
    const bool includes_self = plan_.reduction.includes_self;
    for_each_place([=](Tally<T>& tally, const char* place, int64_t) {
      if (!has_overflowed(tally)) return;
      tally = {includes_self ? Mean::scaled(read(place)) : 0, -tally.members};
    });
    for_each_entry([](Tally<T>& tally, const char* value, int64_t) {
      if (tally.members < 0) tally.total += Mean::scaled(read(value));
    });
    for_each_place([=](Tally<T>& tally, char* place, int64_t) {
      if (tally.members >= 0) return;
      const int64_t members = includes_self - std::exchange(tally.members, 0);
      store(place, convert<T>(Mean{tally.total}.result(members)));
    });
  }

  // The members are those that share the gradient: all for a mean, and otherwise those that tie.
  void scale_by_shares() const {
    constexpr bool kIsMean = kOp == ScatterOp::kAdd;
    const bool includes_self = plan_.reduction.includes_self;
    start(includes_self && !kIsMean, includes_self);
    for_each_entry([](Tally<T>& tally, const char* value, int64_t) {
      if (kIsMean) return void(++tally.members);
      const T given = read(value), extreme = combined_alone<kOp>(tally.total, given);
      tally = {extreme, ties(tally.total, extreme) * tally.members + ties(given, extreme)};
    });
    const auto scale = [factors = plan_.reduction.factors](Tally<T> tally, const char* element,
                                                           int64_t distance) {
      const int32_t shares = kIsMean || ties(read(element), tally.total);
      multiply(factors + distance, static_cast<T>(shares) / static_cast<T>(tally.members));
    };
    plan_.reduction.scales_places ? for_each_place(scale) : for_each_entry(scale);
  }

  void scale_by_cofactors() const {
    char* const factors = plan_.reduction.factors;
    if (plan_.reduction.scales_places) {
      start(false, 0);
      for_each_entry(
          [](Tally<T>& tally, const char* value, int64_t) { tally.total *= read(value); });
      return for_each_place([=](Tally<T> tally, const char*, int64_t distance) {
        multiply(factors + distance, tally.total);
      });
    }
    const auto scale = [=](Tally<T>& tally, const char* value, int64_t distance) {
      multiply(factors + distance, std::exchange(tally.total, tally.total * read(value)));
    };
    start(plan_.reduction.includes_self, 0);
    for_each_entry(scale);
    start(false, 0);
    for_each_entry<true>(scale);
  }

  // Both call body(tally, element, the element's distance from its operand's origin).
  template <bool kFromEnd = false, class Body>
  void for_each_entry(Body body) const {
    entries_.for_each<kFromEnd>([body, self = *this, values = plan_.values.data,
                                 step = plan_.values_step](int64_t entry, int64_t offset) {
      const uint64_t place = static_cast<uint64_t>(offset - self.lowest_) / sizeof(T);
      body(self.tallies_[min_of(place, self.places_)], values + entry * step, entry * step);
    });
  }

  template <class Body>
  void for_each_place(Body body) const {
    char* const x = plan_.indexed.data;
    int64_t at = lowest_;
    for (Tally<T>*tally = tallies_, *end = tally + places_; tally < end; ++tally, at += sizeof(T)) {
      body(*tally, x + at, at);
    }
  }

  const GatherScatterPlan& plan_;
  const Entries& entries_;
  const int64_t lowest_;
  const uint64_t places_;
  Tally<T>* const tallies_;
};

template <class T>
bool reduce_in_tallies_of(Device& device, const GatherScatterPlan& plan, const Entries& entries,
                          int64_t scratch_bytes) {
  // With more places for each entry, or more rounds over the entries, a sort costs less.
  constexpr int64_t kMostPlaces = 8, kMostRounds = 4;
  if (kSumMayWrap<T> && plan.reduction.op == ScatterOp::kMean) return false;
  const int64_t places = entries.span() / sizeof(T) + 1;
  // A gradient already holds several arrays like x, and so is not held to the bound.
  const int64_t allowed =
      plan.reduction.factors ? places : max_of<int64_t>(1, scratch_bytes / sizeof(Tally<T>) - 1);
  const int64_t rounds = ceil_div(places, allowed), capacity = ceil_div(places, rounds);
  if (rounds > kMostRounds || places > kMostPlaces * entries.count) return false;

  Tally<T>* const memory = device.scratch<Tally<T>>(capacity + 1);
  for (int64_t first = 0; first < places; first += capacity) {
    with_scatter_op(plan.reduction.op, [&](auto op) {
      const int64_t lowest = entries.bounds.lowest + first * int64_t{sizeof(T)};
      const Tallies<T, decltype(op)::value> tallies(plan, entries, lowest,
                                                    min_of(capacity, places - first), memory);
      if constexpr (std::is_floating_point_v<T>) {
        if (plan.reduction.factors) return tallies.scale();
      }
      tallies.reduce();
    });
  }
  return true;
}

// Returns false, having done nothing, unless tallies suit the plan. If they do not fit in
// `scratch_bytes`, each of a few rounds takes one range of the places.
inline bool reduce_in_tallies(Device& device, const GatherScatterPlan& plan, const Entries& entries,
                              int64_t scratch_bytes) {
  const DType dtype = plan.indexed.dtype;
  if (plan.indexed.count() > 1 || is_complex(dtype) || entries.count >= INT32_MAX) return false;
  bool is_done = false;
  with_real_type(dtype, [&](auto element) {
    using T = typename decltype(element)::Type;
    is_done = reduce_in_tallies_of<T>(device, plan, entries, scratch_bytes);
  });
  return is_done;
}

}  // namespace safeops::cpu
