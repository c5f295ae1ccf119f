// Takes the CPU's RoI kernels through their boxes, a block of channels at a time.
//
// A bin takes the same pixels with the same weights in every channel, so the kernels work on
// vectors of channels. But a map keeps each channel in a plane of its own. So a block of channels
// is first transposed onto a "canvas", where a pixel is one cache line, and all boxes of that map
// are served while the canvas is in the cache. Only the parts that some box covers are moved. The
// bins of a box are transposed in the same way.
//
// That does not pay for a few channels, nor for a few scattered pixels. The blocks are then
// "narrow": the kernels take one channel at a time, in place. Both ways give the same bits.
#pragma once

#include "safeops/base/function_ref.h"
#include "safeops/ops/roi/roi.h"

namespace safeops::cpu {

// For float and double.
template <class T>
class ChannelBlocks {
 public:
  // The channels of a block.
  static constexpr int kWide = 64 / sizeof(T);

  // One box in one block. In a wide block, each pixel and bin has a lane for every channel. In a
  // narrow one, the channels follow each other at the steps given here.
  struct Visit {
    int64_t box, first_channel;
    int channels;
    T* canvas;
    int64_t pitch;  // from a row of the canvas to the next, in elements
    T* bins;
    int64_t canvas_step, bins_step;
  };
  using Kernel = FunctionRef<void(const Visit&)>;

  ChannelBlocks(Device& device, const RoiPlan& plan);

  // Known once a kernel is running.
  bool is_wide() const { return is_wide_; }
  const PlacedBox<T>& box(int64_t row) const { return boxes_[row]; }

  // Says that a box needs these pixels of its map. The intervals exclude their high ends.
  void cover(int64_t box, Interval<int> rows, Interval<int> columns);

  // `kernel` reads the canvas and adds to bins that start at zero. Those then go to `pooled`,
  // unless it is null.
  void read_maps(T* pooled, Kernel kernel);

  // `kernel` reads the bins, which come from `pooled`, and adds to a canvas that starts at zero.
  // That then fills the maps, which must be dense and of type T.
  void write_maps(const T* pooled, Kernel kernel);

 private:
  static constexpr int kChunk = 16;  // the pixels of a row that are covered together

  // One image on one level.
  struct Map {
    int64_t first = 0, end = 0;  // its boxes, in `order_`
    uint8_t* covered = nullptr;  // [rows, chunks]; null if it needs no canvas
    Interval<int> rows{0, 0};    // outside which nothing is covered
  };

  struct Block {
    const RoiLevel& level;
    const Map& map;
    int64_t image;
  };

  // Some pixels of one map.
  struct Patch {
    int64_t map;
    Interval<int> rows, chunks;
  };

  bool is_in_place() const;
  bool pays_to_transpose() const;
  void stage_levels();
  void choose_width();
  void for_each_block(bool writes, FunctionRef<void(const Block&, Visit)> body);
  // Calls body(row, first column, end column, is covered) for each longest run of chunks in the
  // map's `rows`.
  void for_each_run(const Block& block, FunctionRef<void(int64_t, int, int, bool)> body) const;
  void fill_canvas(const Block& block, const Visit& visit) const;
  int64_t place_of_bins(int64_t box, const Visit& visit) const;

  Device& device_;
  RoiPlan plan_;
  bool is_wide_ = false;
  PlacedBox<T>* boxes_;
  int64_t* map_of_;
  int32_t* order_;
  std::vector<Map> maps_;  // [images, levels]
  std::vector<Patch> patches_;
  double covered_pixels_ = 0;  // with repeats
};

}  // namespace safeops::cpu
