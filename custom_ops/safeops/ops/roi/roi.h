// RoI align and RoI pool, which cut a fixed grid of bins out of a feature map for each box (a
// region of interest). The functions here check the arguments and pass a RoiPlan to the kernels in
// roi_cpu.cc and roi_cuda.cu. bins.h has the geometry.
//
// A single map is a pyramid of one level, so roi_align and fpn_roi_align are the same code.
#pragma once

#include <limits>

#include "safeops/ops/detection/fpn.h"
#include "safeops/ops/roi/bins.h"

namespace safeops {

// The maps of a feature pyramid, and which of them a box takes.
struct Pyramid {
  static constexpr int kMaxLevels = kMaxRank;  // their strides come as Dims

  const char* argument;      // what the caller named the maps
  std::vector<View> levels;  // each [N, C, H, W]
  std::vector<float> scales;
  DistributeOptions assignment;

  static Pyramid of_one(const View& x, float spatial_scale);
  // `assignment.max_level` is filled in.
  static Pyramid of_strides(std::vector<View> levels, const Dims& strides,
                            DistributeOptions assignment);
};

// The boxes of a batch, and the bins into which each is cut.
struct Rois {
  View boxes;
  Counts counts;
  Dims output_size;
};

struct Sampling {
  int64_t ratio;  // samples per bin and axis, or up to 0 for one per pixel
  bool aligned;
};

// The shape [R, C, height, width] of the results. Throws for a bad `output_size`.
Dims pooled_shape(int64_t boxes, int64_t channels, const Dims& output_size);

// Each produces one tensor, in the dtype of the maps. Those that take a `grad` produce the gradient
// of a map, and never read the maps of RoI align.
void roi_align(Device& device, const Pyramid& maps, const Rois& rois, Sampling sampling);
void roi_align_grad(Device& device, const Pyramid& maps, int level, const Rois& rois,
                    Sampling sampling, const View& grad);
void roi_pool(Device& device, const Pyramid& map, const Rois& rois);
void roi_pool_grad(Device& device, const Pyramid& map, const Rois& rois, const View& grad);
// The elements of `change` at the places where the map has its maxima.
void roi_pool_tangent(Device& device, const Pyramid& map, const Rois& rois, const View& change);

// Stock's pair of kernels. The first also produces the int64 place of each maximum in its plane, or
// -1, and the second takes those instead of the map's values.
void roi_pool_with_argmax(Device& device, const Pyramid& map, const Rois& rois);
void roi_pool_grad_from_argmax(Device& device, const Pyramid& map, const Rois& rois,
                               const View& argmax, const View& grad);

// One level, aligned. Its boxes give zeros if it has no pixels.
struct RoiLevel {
  char* data;
  int height, width;                                        // with a product under 2^31
  int64_t image_step, channel_step, row_step, column_step;  // in elements
  float scale;

  static RoiLevel of(const View& map, float scale) {
    return {map.data,       int(map.shape[2]), int(map.shape[3]), map.strides[0],
            map.strides[1], map.strides[2],    map.strides[3],    scale};
  }

  SAFEOPS_HD int64_t pixels() const { return int64_t{height} * width; }

  template <class Element>
  SAFEOPS_HD Element* plane(int64_t image, int64_t channel) const {
    return reinterpret_cast<Element*>(data) + image * image_step + channel * channel_step;
  }
};

// A box in the pixels of its level.
template <class T>
struct PlacedBox {
  int level;
  Interval<T> rows, columns;
};

struct RoiPlan {
  DType dtype;  // of the levels and of `pooled`; for a gradient, float32 or float64
  int64_t images, channels, count;
  RoiLevel levels[Pyramid::kMaxLevels];
  DistributeOptions assignment;
  Matrix boxes;
  Runs runs;  // the boxes of each image
  int bin_rows, bin_columns;
  int sampling_ratio;  // 0 for a sample per pixel
  bool aligned;

  // Both are dense [count, channels, bin_rows, bin_columns]. RoI pool fills those that are not
  // null.
  char* pooled;
  int64_t* argmax;

  SAFEOPS_HD int bins() const { return bin_rows * bin_columns; }

  template <class T>
  SAFEOPS_HD PlacedBox<T> place(int64_t row) const {
    const Box<T> box = boxes.box_at<T>(row);
    const int level = assignment.levels() > 1 ? assignment.level_of(box) : 0;
    const T scale = levels[level].scale;
    return {level, {box.y1 * scale, box.y2 * scale}, {box.x1 * scale, box.x2 * scale}};
  }

  template <class T>
  SAFEOPS_HD SampledAxis<T> sampled_rows(const PlacedBox<T>& box) const {
    return {box.rows, levels[box.level].height, bin_rows, sampling_ratio, aligned};
  }
  template <class T>
  SAFEOPS_HD SampledAxis<T> sampled_columns(const PlacedBox<T>& box) const {
    return {box.columns, levels[box.level].width, bin_columns, sampling_ratio, aligned};
  }

  template <class T>
  SAFEOPS_HD RoundedAxis rounded_rows(const PlacedBox<T>& box) const {
    return {box.rows, levels[box.level].height, bin_rows};
  }
  template <class T>
  SAFEOPS_HD RoundedAxis rounded_columns(const PlacedBox<T>& box) const {
    return {box.columns, levels[box.level].width, bin_columns};
  }
};

// What RoI pool's search for a maximum starts from, and gives for a bin that holds nothing higher.
template <class T>
inline constexpr T kLowestFinite = std::numeric_limits<T>::lowest();

}  // namespace safeops
