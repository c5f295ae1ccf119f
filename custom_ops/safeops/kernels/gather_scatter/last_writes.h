#pragma once

#include "safeops/device/device.h"

namespace safeops {

// A hash table that finds the last pick of each offset, in memory that grows with the picks and
// not with the tensor. Threads may insert at once and in any order.
//
// A slot holds a pick's number plus one. The higher number keeps a slot and the lower moves on, so
// a search meets only later picks before it reaches the last one of its offset.
class LastWrites {
 public:
  using Slot = unsigned long long;  // a type that atomicMax takes

  LastWrites(Device& device, const int64_t* offsets, int64_t count)
      : offsets_(offsets), shift_(__builtin_clzll(count + count / 2)) {
    const int64_t slots = int64_t{1} << (64 - shift_);
    slots_ = device.scratch<Slot>(slots);
    device.zero(slots_, slots * sizeof(Slot));
  }

  // Insert the last picks first, or two repeated offsets that collide can form a long chain.
  // raise(slot, value) stores the larger of the two, and returns what the slot held.
  template <class Raise>
  SAFEOPS_HD void insert(int64_t pick, const Raise& raise) const {
    Slot carried = pick + 1;
    for (uint64_t slot = home(pick);; slot = next(slot)) {
      const Slot held = raise(slots_ + slot, carried);
      if (held == 0 || offsets_[held - 1] == offsets_[carried - 1]) return;
      carried = lesser(held, carried);
    }
  }

  // After all insertions have ended.
  SAFEOPS_HD bool is_overwritten(int64_t pick) const {
    uint64_t slot = home(pick);
    while (offsets_[slots_[slot] - 1] != offsets_[pick]) slot = next(slot);
    return slots_[slot] != static_cast<Slot>(pick + 1);
  }

 private:
  SAFEOPS_HD uint64_t home(int64_t pick) const {
    // Two rounds, since one lets some strides crowd together.
    const uint64_t mixed = static_cast<uint64_t>(offsets_[pick]) * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15 >> shift_;
  }
  SAFEOPS_HD uint64_t next(uint64_t slot) const { return (slot + 1) & (~uint64_t{0} >> shift_); }

  const int64_t* offsets_;
  int shift_;
  Slot* slots_;
};

}  // namespace safeops
