// Greedy NMS.
#pragma once

#include "safeops/base/box.h"
#include "safeops/device/device.h"

namespace safeops::cpu {

// The boxes kept so far. For float and double.
//
// Two boxes with a high IoU have similar areas and close centres. So boxes are filed by area in
// layers, and by centre in each layer's grid, and a candidate meets only those of the cells within
// its reach, a vector at a time. The grids are rebuilt to fit the boxes as they grow in number,
// like a hash table. Memory grows linearly.
template <class T>
class KeptBoxes {
 public:
  static constexpr int kMaxOffer = 64;

  KeptBoxes(Device& device, int64_t capacity, const NmsRule<T>& rule);

  void clear();

  // Keeps, in turn, each of the boxes that no kept one suppresses, until it is full. Bit i of the
  // result says whether boxes[i] was kept.
  uint64_t offer(const Box<T>* boxes, int64_t count);

  int64_t size() const { return size_; }
  bool full() const { return size_ == capacity_; }
  const Box<T>* boxes() const { return boxes_; }

 private:
  static constexpr int kGroupSize = 16, kLayers = 8;

  struct Group {
    T x1[kGroupSize], y1[kGroupSize], x2[kGroupSize], y2[kGroupSize], area[kGroupSize];
  };

  // Group i is the first of cell i. Those after the last cell's continue cells that are full.
  struct Link {
    uint32_t next;        // 0 for none
    uint32_t last, used;  // of a cell: its last group, and the boxes in that
  };

  struct Axis {
    T origin = 0, cells_per_unit = 0;
    int cells = 1;
    T longest = 0;  // side of any kept box

    int cell_of(T centre) const;
    Interval<int> cells_in_reach(T low, T high, T pixel, T reach_per_side) const;
  };

  struct Grid {
    Axis x, y;
    uint32_t first_cell = 0;

    void fit(const Box<T>* samples, int64_t boxes, T reach_per_side);
  };

  static int64_t most_groups(int64_t capacity);
  void set_threshold(T threshold);
  bool suppresses(const Box<T>& box) const;
  bool chain_suppresses(uint32_t cell, const Box<T>& box, T box_area) const;
  uint32_t layer_of(T box_area) const;
  void open_group();
  void file(const Box<T>& box);
  void fit_grids();
  void refile();

  NmsRule<T> rule_;
  int64_t capacity_;
  Box<T>* boxes_;
  Group* groups_;
  Link* links_;

  int64_t size_, refit_size_;
  uint32_t group_count_;
  T threshold_;
  // Bounds on a box that suppresses another, relative to that one.
  T least_area_, most_area_, reach_per_side_;
  uint32_t layers_;  // 1 or kLayers
  Grid grids_[kLayers];
};

}  // namespace safeops::cpu
