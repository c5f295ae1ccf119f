// generate_proposals: validation, and the step from one anchor to one box.
#pragma once

#include "core/boxes.h"
#include "core/device.h"

namespace safeops {

struct ProposalInputs {
  View scores, deltas, image_sizes, anchors, variances;
};

struct ProposalOptions {
  int64_t pre_nms_top_n, post_nms_top_n;
  float nms_thresh, min_size, eta;
  bool pixel_offset, pad_empty;

  void validate() const;
};

// The dtype in which boxes are computed and returned. Throws if the inputs disagree on it.
DType proposal_dtype(DType scores, DType deltas, DType image_sizes, DType anchors, DType variances);

void generate_proposals(Device& device, const ProposalInputs& inputs,
                        const ProposalOptions& options);

// An aligned, strided matrix of real numbers. Few entries are ever read, so its dtype is looked at
// per read, which costs less than converting the tensor or compiling for each mix of dtypes.
struct Matrix {
  const char* data;
  DType dtype;
  int64_t row_step, column_step;  // in bytes

  static Matrix of(const View& view) {
    return {view.data, view.dtype, view.byte_stride(0), view.byte_stride(1)};
  }

  template <class T>
  SAFEOPS_HD T at(int64_t row, int64_t column) const {
    const char* address = data + row * row_step + column * column_step;
    if (dtype == (sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64)) return load<T>(address);
    return with_real_type(dtype, [address](auto element) {
      return convert<T>(load<typename decltype(element)::Type>(address));
    });
  }
};

// One feature map. Candidate number cell * anchors_per_cell + a has score [image, a, cell].
struct ProposalLevel {
  int64_t anchors_per_cell, cells;
  const char* scores;  // dense, in the plan's dtype
  Matrix deltas;       // of image 0, [4 * anchors_per_cell, cells]
  int64_t deltas_image_step;
  Matrix anchors, variances;  // [candidates, 4]

  int64_t pre_nms_limit;  // how many of the best scores are decoded
  int64_t limit;          // the most boxes that one image can keep

  SAFEOPS_HD int64_t candidates() const { return anchors_per_cell * cells; }

  template <class T>
  SAFEOPS_HD const T* scores_of(int64_t image) const {
    return reinterpret_cast<const T*>(scores) + image * candidates();
  }
};

struct ProposalPlan {
  DType dtype;
  int64_t images;
  Matrix image_sizes;
  ProposalLevel level;
  ProposalOptions options;
};

// The box of one candidate, clamped to its image. Returns whether it passes the size filter.
template <class T>
SAFEOPS_HD bool decode_proposal(const ProposalPlan& plan, int64_t image, int64_t cell,
                                int64_t anchor, Box<T>& box) {
  const ProposalLevel& level = plan.level;
  const int64_t candidate = cell * level.anchors_per_cell + anchor;
  const T pixel = plan.options.pixel_offset;
  const T min_size = greater(plan.options.min_size, 1.0f);
  Matrix deltas = level.deltas;
  deltas.data += image * level.deltas_image_step;

  Interval<T> sides[2];
  bool fits = true;
  SAFEOPS_UNROLL
  for (int k = 0; k < 2; ++k) {  // x, then y
    sides[k] = decode_side<T>(
        {level.anchors.at<T>(candidate, k), level.anchors.at<T>(candidate, k + 2)},
        level.variances.at<T>(candidate, k) * deltas.at<T>(4 * anchor + k, cell),
        level.variances.at<T>(candidate, k + 2) * deltas.at<T>(4 * anchor + k + 2, cell), pixel);
    fits &= fit_side(sides[k], plan.image_sizes.at<T>(image, 1 - k), min_size, pixel);
  }
  box = {sides[0].low, sides[1].low, sides[0].high, sides[1].high};
  return fits;
}

// The three results of a proposal op, in their order.
struct ProposalResults {
  View rois, scores, counts;

  ProposalResults(Device& device, DType dtype, int64_t rows, int64_t images)
      : rois(device.result(dtype, {rows, 4})),
        scores(device.result(dtype, {rows, 1})),
        counts(device.result(DType::kInt32, {images})) {}
};

}  // namespace safeops
