// Finds the entries of an index that a later entry with the same offset overwrites. The CUDA
// scatter drops them, so that the last write wins as it does on the CPU. On both devices the
// gradient of setitem gives them zero.
#pragma once

#include "safeops/device/device.h"

namespace safeops {

// A hash table that finds the last entry with each offset, in memory that grows with the entries
// and not with the tensor. Threads may insert at once and in any order.
//
// It uses linear probing, and a slot holds an entry's number plus one. In a collision the higher
// number keeps the slot and the lower moves on, so a search meets only later entries before it
// reaches the last one of its offset.
class LastWrites {
 public:
  using Slot = unsigned long long;  // a type that atomicMax takes

  LastWrites(Device& device, const int64_t* offsets, int64_t count)
      : offsets_(offsets), shift_(__builtin_clzll(count + count / 2)) {
    const int64_t slots = int64_t{1} << (64 - shift_);
    slots_ = device.scratch<Slot>(slots);
    device.zero(slots_, slots * sizeof(Slot));
  }

  // In memory of the caller's, whose 2^slot_bits slots it clears.
  SAFEOPS_HD LastWrites(const int64_t* offsets, Slot* slots, int slot_bits)
      : offsets_(offsets), shift_(64 - slot_bits), slots_(slots) {}

  // Insert the last entries first, or two repeated offsets that collide can form a long chain.
  // raise(slot, value) stores the larger of the two, and returns what the slot held.
  template <class Raise>
  SAFEOPS_HD void insert(int64_t entry, const Raise& raise) const {
    Slot carried = entry + 1;
    for (uint64_t slot = home(entry);; slot = next(slot)) {
      const Slot held = raise(slots_ + slot, carried);
      if (held == 0 || offsets_[held - 1] == offsets_[carried - 1]) return;
      carried = min_of(held, carried);
    }
  }

  // Call this only after all insertions have ended.
  SAFEOPS_HD bool is_overwritten(int64_t entry) const {
    uint64_t slot = home(entry);
    while (offsets_[slots_[slot] - 1] != offsets_[entry]) slot = next(slot);
    return slots_[slot] != static_cast<Slot>(entry + 1);
  }

 private:
  SAFEOPS_HD uint64_t home(int64_t entry) const {
    // Two rounds of mixing, since with one the offsets of some strides crowd together.
    const uint64_t mixed = static_cast<uint64_t>(offsets_[entry]) * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15 >> shift_;
  }
  SAFEOPS_HD uint64_t next(uint64_t slot) const { return (slot + 1) & (~uint64_t{0} >> shift_); }

  const int64_t* offsets_;
  int shift_;
  Slot* slots_;
};

}  // namespace safeops
