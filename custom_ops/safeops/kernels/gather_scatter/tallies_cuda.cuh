// A scatter that reduces many single elements into few places, without a sort. Each place has a
// tally, which atomics update and a second launch writes back. tallies_cpu.h is the CPU's version.
#pragma once

#include "safeops/kernels/gather_scatter/entries_cuda.cuh"

namespace safeops::cuda {
namespace {

// The tallies of all elements from `first_place` on, whether the index can reach them or not.
template <class T>
struct Tallies {
  using Unit = T;
  using Total = SegmentTotal<T>;
  using Bits = std::conditional_t<sizeof(Total) == 4, unsigned, unsigned long long>;

  // Starts as zeros. For an extreme, `total` holds a key, of which the highest wins.
  struct alignas(2 * sizeof(Bits)) Tally {
    Bits total;
    unsigned members;
  };

  char* first_place;
  Tally* tallies;
  ScatterReduction reduction;
  Total* huge_totals;  // for a mean of floats, the scaled sums of the terms that might overflow

  __device__ void operator()(char* place, T value) const {
    Tally& tally = tallies[static_cast<uint64_t>(place - first_place) / sizeof(T)];
    const auto term = convert<Total>(value);
    if (reduction.op >= ScatterOp::kMin) {
      // A tally only rises, so a stale read is safe, and it spares most values the atomic.
      const Tally seen = tally;
      if (key_of(term) > seen.total) atomicMax(&tally.total, key_of(term));
      if (seen.members == 0) atomicExch(&tally.members, 1u);
      return;
    }
    atomicAdd(&tally.members, 1u);
    if constexpr (kIsFloat<T>) {
      if (huge_totals && SafeMean<Total>::is_huge(term)) {
        atomicAdd(huge_totals + (&tally - tallies), SafeMean<Total>::scaled(term));
        return;
      }
    }
    using Addend = std::conditional_t<kIsFloat<T>, Total, Bits>;
    atomicAdd(reinterpret_cast<Addend*>(&tally.total), static_cast<Addend>(term));
  }

  __device__ void write_back(int64_t number) const {
    const Tally tally = tallies[number];
    if (tally.members == 0) return;
    char* const place = first_place + number * sizeof(T);
    Total total =
        reduction.op >= ScatterOp::kMin ? value_of(tally.total) : bit_cast<Total>(tally.total);
    if constexpr (kIsFloat<T>) {
      const Total own = reduction.includes_self ? convert<Total>(load<T>(place)) : 0;
      if (huge_totals && (huge_totals[number] != 0 || SafeMean<Total>::is_huge(own))) {
        const int64_t members = int64_t{tally.members} + reduction.includes_self;
        SafeMean<Total> mean{huge_totals[number]};
        mean.add(own, members), mean.add(total, members);
        return store(place, convert<T>(mean.result(members)));
      }
    }
    if (reduction.includes_self) {
      total = combined(reduction.op, convert<Total>(load<T>(place)), total);
    }
    store(place, finished<T>(reduction, total, tally.members));
  }

 private:
  static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);

  __device__ Bits reversal() const { return reduction.op == ScatterOp::kMin ? ~Bits{0} : 0; }

  __device__ Bits key_of(Total value) const {
    if (value != value) return ~Bits{0};  // which is a NaN again for value_of
    const auto bits = bit_cast<Bits>(value);
    return (kIsFloat<T> && (bits & kSign) ? ~bits : bits ^ kSign) ^ reversal();
  }

  __device__ Total value_of(Bits key) const {
    const Bits rising = key ^ reversal();
    return bit_cast<Total>(kIsFloat<T> && !(rising & kSign) ? ~rising : rising ^ kSign);
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads) write_tallies_back(Tallies<T> tallies, int64_t count) {
  SAFEOPS_FOR_ITEMS(number, count) tallies.write_back(number);
}

// `bytes` are those that the scatter can reach, from the start of `plan.indexed`.
bool suits_tallies(const GatherScatterPlan& plan, const Walk<3>& walk, Extent bytes) {
  // Wider blocks make a sort cheap, since it is of the entries and not of their elements.
  constexpr int64_t kWidestBlock = 16, kMostPlacesPerValue = 2;
  const DType dtype = plan.indexed.dtype;
  const int64_t places = (bytes.highest - bytes.lowest) / width_of(dtype) + 1;
  const bool has_kernel = is_float(dtype) || dtype == DType::kInt32 ||
                          (dtype == DType::kInt64 && plan.reduction.op != ScatterOp::kMean);
  return has_kernel && !plan.reduction.factors && plan.reduction.op != ScatterOp::kMultiply &&
         !(is_float(dtype) && sums_must_repeat()) && plan.indexed.count() <= kWidestBlock &&
         fits_32_bits(walk) && places <= kMostPlacesPerValue * walk.count();
}

void reduce_in_tallies(CudaDevice& device, const GatherScatterPlan& plan, const Walk<3>& walk,
                       Extent bytes, const OffsetSource& source) {
  const auto run = [&](auto element) {
    using T = typename decltype(element)::Type;
    using Tally = typename Tallies<T>::Tally;
    const int64_t places = (bytes.highest - bytes.lowest) / int64_t{sizeof(T)} + 1;
    // One buffer holds both arrays, so that one call clears them.
    const bool may_overflow = kIsFloat<T> && plan.reduction.op == ScatterOp::kMean;
    const int64_t slots = places + (may_overflow ? ceil_div(places, 2) : 0);
    Tally* const memory = device.scratch<Tally>(slots);
    device.zero(memory, slots * sizeof(Tally));
    const Tallies<T> tallies{
        plan.indexed.data + bytes.lowest, memory, plan.reduction,
        may_overflow ? reinterpret_cast<SegmentTotal<T>*>(memory + places) : nullptr};
    launch_move<uint32_t>(device.stream(), {plan.indexed.data, plan.values.data, false}, walk,
                          source, tallies);
    device.stream().launch(write_tallies_back<T>, ceil_div(places, kThreads), kThreads, tallies,
                           places);
  };
  if (plan.indexed.dtype == DType::kInt32) return run(Tag<int32_t>{});
  if (plan.indexed.dtype == DType::kInt64) return run(Tag<int64_t>{});
  with_float_type(plan.indexed.dtype, run);
}

}  // namespace
}  // namespace safeops::cuda
