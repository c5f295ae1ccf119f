// The state of greedy NMS.
#pragma once

#include <limits>

#include "core/boxes.h"
#include "core/device.h"

namespace safeops::cpu {

// The boxes kept so far, in groups laid out by coordinate, so that one candidate is tested against
// a whole group with vector instructions. Memory grows linearly, unlike a pairwise mask.
template <class T>
class KeptBoxes {
 public:
  KeptBoxes(Device& device, int64_t capacity)
      : groups_(device.scratch<Group>(ceil_div(capacity, kGroupSize))) {}

  void clear() { size_ = 0; }

  void add(const Box<T>& box, T box_area) {
    Group& group = groups_[size_ / kGroupSize];
    const int64_t slot = size_++ % kGroupSize;
    if (slot == 0) {
      // A NaN area never suppresses, so a partly filled group needs no special case.
      group = {};
      std::fill_n(group.area, kGroupSize, std::numeric_limits<T>::quiet_NaN());
    }
    group.x1[slot] = box.x1;
    group.y1[slot] = box.y1;
    group.x2[slot] = box.x2;
    group.y2[slot] = box.y2;
    group.area[slot] = box_area;
  }

  bool suppresses(const Box<T> box, T box_area, T pixel, T threshold) const {
    const Group* const end = groups_ + ceil_div(size_, kGroupSize);
    for (const Group* group = groups_; group != end; ++group) {
      Word<sizeof(T)> any = 0;
      for (int i = 0; i < kGroupSize; ++i) {
        const Box<T> kept{group->x1[i], group->y1[i], group->x2[i], group->y2[i]};
        any |= intersection_over_union(box, box_area, kept, group->area[i], pixel) > threshold;
      }
      if (any) return true;
    }
    return false;
  }

 private:
  static constexpr int kGroupSize = 64;

  struct Group {
    T x1[kGroupSize], y1[kGroupSize], x2[kGroupSize], y2[kGroupSize], area[kGroupSize];
  };

  Group* groups_;
  int64_t size_ = 0;
};

}  // namespace safeops::cpu
