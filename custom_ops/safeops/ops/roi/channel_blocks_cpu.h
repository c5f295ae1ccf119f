// Takes the CPU's RoI kernels through their boxes, a block of channels at a time.
//
// A bin takes the same pixels with the same weights in every channel, so the kernels work on
// vectors of channels. But a map keeps each channel in a plane of its own. So a block of channels
// is first transposed onto a "canvas", where a pixel is one cache line, and all boxes of that map
// are served while the canvas is in the cache. Only the parts that some box covers are moved. The
// bins of a box are transposed in the same way.
#pragma once

#include "safeops/base/function_ref.h"
#include "safeops/ops/roi/roi.h"

namespace safeops::cpu {

// For float and double.
template <class T>
class ChannelBlocks {
 public:
  // The channels of a block. With under half as many in all, a block is one channel instead, and
  // its plane can be its canvas.
  static constexpr int kWide = 64 / sizeof(T);

  // One box in one block. Pixels and bins each have a lane for every channel of a block.
  struct Visit {
    int64_t box, first_channel;
    int channels;  // the lanes that are in use
    T* canvas;
    int64_t pitch;  // from a row of the canvas to the next, in elements
    T* bins;
  };
  using Kernel = FunctionRef<void(const Visit&)>;

  ChannelBlocks(Device& device, const RoiPlan& plan);

  bool is_wide() const { return lanes_ > 1; }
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
    uint8_t* covered = nullptr;  // [rows, chunks]; null if it has no boxes or needs no canvas
  };

  struct Block {
    const RoiLevel& level;
    const Map& map;
    int64_t image;
  };

  bool needs_canvas(const RoiLevel& level) const;
  void for_each_block(bool writes, FunctionRef<void(const Block&, Visit)> body);
  // Calls body(row, first column, end column, is covered) for each longest run of chunks.
  void for_each_run(const Block& block, FunctionRef<void(int64_t, int, int, bool)> body) const;
  void fill_canvas(const Block& block, const Visit& visit) const;
  int64_t place_of_bins(int64_t box, const Visit& visit) const;

  Device& device_;
  const RoiPlan& plan_;
  int lanes_;
  PlacedBox<T>* boxes_;
  int64_t* map_of_;
  int32_t* order_;
  std::vector<Map> maps_;  // [images, levels]
  int64_t covered_pixels_ = 0;
};

}  // namespace safeops::cpu
