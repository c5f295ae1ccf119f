// Greedy non-maximum suppression (NMS) on the CPU: boxes come in order of priority, and each is
// kept unless its IoU with a box kept earlier is above a threshold. The nms and generate_proposals
// ops feed it from top-k. greedy_nms_cuda.h is the GPU's version.
#pragma once

#include "safeops/base/box.h"
#include "safeops/device/device.h"

namespace safeops::cpu {

// The state of one greedy NMS: the boxes kept so far, in a spatial index. For float and double.
//
// Two boxes with a high IoU have similar areas and close centres. So kept boxes are binned by area
// into layers, and by centre into the cells of each layer's grid. A candidate is compared, a vector
// at a time, only with the boxes in cells within its reach. Like a hash table, the grids are
// rebuilt to fit the boxes as those grow in number or crowd into few cells. Memory grows linearly.
//
// Where the boxes are spread evenly, a grid spans them, and each cell has a bucket of its own.
// Where they lie in clusters far apart, a grid has no edge, and its small cells are hashed to
// buckets.
template <class T>
class GreedyNms {
 public:
  static constexpr int kMaxBatch = 64;

  GreedyNms(Device& device, int64_t capacity, const NmsRule<T>& rule);

  void clear();

  // Takes up to kMaxBatch candidates in turn, and keeps each one that no kept box suppresses, until
  // the capacity is reached. Bit i of the result says whether boxes[i] was kept.
  uint64_t add_candidates(const Box<T>* boxes, int64_t count);

  int64_t size() const { return size_; }
  bool full() const { return size_ == capacity_; }
  const Box<T>* boxes() const { return boxes_; }

 private:
  static constexpr int kGroupSize = 16, kLayers = 8;

  // The number of a cell along an axis, which a T must hold exactly.
  using Cell = std::make_signed_t<Word<sizeof(T)>>;
  static constexpr Cell kMostCells = Cell{1} << std::numeric_limits<T>::digits;

  // Some boxes of one bucket, laid out for SIMD.
  struct Group {
    T x1[kGroupSize], y1[kGroupSize], x2[kGroupSize], y2[kGroupSize], area[kGroupSize];
  };

  // Each bucket is a linked list of groups, and each group has a Link. Group i is the first of
  // bucket i. The groups after the last bucket's first one continue buckets that have filled up.
  struct Link {
    uint32_t next;        // 0 for none
    uint32_t last, size;  // of a bucket: its last group, and its boxes
  };

  struct Axis {
    T origin = 0, cells_per_unit = 0;
    Cell cells = 1;
    T longest = 0;  // the longest side of any box in this grid

    Cell cell_of(T centre) const;
    Interval<Cell> cells_in_reach(T low, T high, T pixel, T reach_per_side) const;
  };

  struct Grid {
    Axis x, y;
    uint32_t first_bucket = 0, buckets = 1;
    bool is_hashed = false;
    int64_t pairs = 0;  // of boxes that share a bucket

    uint32_t bucket_of(Cell column, Cell row) const;
    void fit(const Box<T>* samples, int64_t boxes, T reach_per_side);
    bool hash_finely(const Box<T>* samples, int64_t boxes, T reach_per_side);
  };

  static int64_t most_groups(int64_t capacity);
  void set_threshold(T threshold);
  bool is_inert(const Box<T>& box) const;
  bool suppresses(const Box<T>& box) const;
  bool hashed_suppresses(const Grid& grid, Interval<Cell> columns, Interval<Cell> rows,
                         const Box<T>& box, T box_area) const;
  bool chain_suppresses(uint32_t bucket, const Box<T>& box, T box_area) const;
  uint32_t layer_of(T box_area) const;
  void open_group();
  void insert(const Box<T>& box);
  void fit_grids();
  void rebuild();

  NmsRule<T> rule_;
  int64_t capacity_;
  Box<T>* boxes_;
  Group* groups_;
  Link* links_;

  int64_t size_, indexed_;            // the boxes kept, and those of them that are not inert
  int64_t pairs_;                     // of all grids
  int64_t refit_size_, refit_pairs_;  // the next fit comes when `indexed_` or `pairs_` gets there
  uint32_t group_count_;
  T threshold_;
  // Bounds on a box that can suppress a candidate: its area as a multiple of the candidate's, and
  // the distance between their centres as a multiple of the candidate's side.
  T least_area_, most_area_, reach_per_side_;
  uint32_t layers_;  // 1 or kLayers
  Grid grids_[kLayers];
};

}  // namespace safeops::cpu
