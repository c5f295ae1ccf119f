// The proposal step of a region proposal network (RPN): take the best-scoring anchors, decode them
// into boxes, drop the small ones and run NMS. generate_fpn_proposals does that for every level of
// a feature pyramid network (FPN), and generate_proposals is the case of one level. Their
// fixed-shape forms run the same kernels into padded results; see ProposalResults.
//
// The glue calls the two ops. The plan and the decoding below are shared by the kernels in
// generate_proposals_cpu.cc and generate_proposals_cuda.cu.
#pragma once

#include <vector>

#include "safeops/base/function_ref.h"
#include "safeops/ops/detection/inputs.h"

namespace safeops {

struct ProposalInputs {
  View scores, deltas, image_sizes, anchors, variances;
};

// Each list has one entry per level. If `variances` is empty, all variances are 1.
struct FpnInputs {
  std::vector<View> scores, deltas;
  View image_sizes;
  std::vector<View> anchors, variances;
};

struct ProposalOptions {
  int64_t pre_nms_top_n, post_nms_top_n;
  float nms_thresh, min_size, eta;
  bool pixel_offset, pad_empty;
  bool fixed_shape;  // whether every image gets post_nms_top_n rows, used or not

  void validate() const;

  template <class T>
  NmsRule<T> nms_rule() const {
    return {nms_thresh > 0 ? nms_thresh : std::numeric_limits<T>::infinity(), eta,
            static_cast<T>(pixel_offset)};
  }
};

// Throws unless post_nms_top_n can be the rows of each image in a fixed shape.
void validate_rows_per_image(int64_t post_nms_top_n);

// The dtype in which boxes are computed and returned. Throws if the inputs disagree on it.
DType proposal_dtype(DType scores, DType deltas, DType image_sizes, DType anchors, DType variances);

void generate_proposals(Device& device, const ProposalInputs& inputs,
                        const ProposalOptions& options);

void generate_fpn_proposals(Device& device, const FpnInputs& inputs, const ProposalOptions& options,
                            bool topk_after_collect);

// One feature map. Candidate number cell * anchors_per_cell + a has score [image, a, cell].
struct ProposalLevel {
  int64_t anchors_per_cell, cells;
  const char* scores;  // dense, in the plan's dtype
  Matrix deltas;       // of image 0, [cells, 4 * anchors_per_cell]
  int64_t deltas_image_step;
  Matrix anchors, variances;  // [candidates, 4]

  int64_t pre_nms_limit;  // how many of the best scores may be decoded
  int64_t limit;          // the most boxes that one image can use

  SAFEOPS_HD int64_t candidates() const { return anchors_per_cell * cells; }

  template <class T>
  SAFEOPS_HD const T* scores_of(int64_t image) const {
    return reinterpret_cast<const T*>(scores) + image * candidates();
  }

  // The [cells, 4] deltas of one image and one of a cell's anchors.
  SAFEOPS_HD Matrix deltas_of(int64_t image, int64_t anchor) const {
    Matrix part = deltas;
    part.data += image * deltas_image_step + 4 * anchor * deltas.column_step;
    return part;
  }
};

// What the kernels are given. An image's result is the boxes of its levels, one level after
// another. If those are more than `limit`, it is the best `limit` of them, by falling score.
struct ProposalPlan {
  DType dtype;
  int64_t images;
  Matrix image_sizes;
  const ProposalLevel* levels;  // in host memory; none is empty
  int64_t level_count;
  int64_t limit;
  bool may_exceed_limit;
  ProposalOptions options;
};

// A candidate is one anchor at one cell of a feature map. This is all that decoding it reads.
template <class T>
struct Candidate {
  Box<T> anchor;
  Box<T> delta;  // deltas times variances: of x, y, width and height
  T score;

  static SAFEOPS_HD Candidate read(const ProposalLevel& level, int64_t image, uint32_t index) {
    const auto anchors = static_cast<uint32_t>(level.anchors_per_cell);
    const int64_t cell = index / anchors, anchor = index % anchors;
    Box<T> delta = level.deltas_of(image, anchor).template box_at<T>(cell);
    if (level.variances.data) {
      const Box<T> scale = level.variances.box_at<T>(index);
      delta = {scale.x1 * delta.x1, scale.y1 * delta.y1, scale.x2 * delta.x2, scale.y2 * delta.y2};
    }
    return {level.anchors.box_at<T>(index), delta,
            level.scores_of<T>(image)[anchor * level.cells + cell]};
  }
};

// Turns the candidates of one image into boxes.
template <class T>
class Decoder {
 public:
  SAFEOPS_HD Decoder(const ProposalPlan& plan, int64_t image)
      : width_(plan.image_sizes.at<T>(image, 1)),
        height_(plan.image_sizes.at<T>(image, 0)),
        min_size_(max_of(plan.options.min_size, 1.0f)),
        pixel_(plan.options.pixel_offset) {}

  // Clamps the box to the image, and returns whether it passes the size filter. Has no branch.
  SAFEOPS_HD bool decode(const Box<T>& anchor, const Box<T>& delta, Box<T>& box) const {
    Interval<T> x = decode_side<T>({anchor.x1, anchor.x2}, delta.x1, delta.x2, pixel_);
    Interval<T> y = decode_side<T>({anchor.y1, anchor.y2}, delta.y1, delta.y2, pixel_);
    const bool wide = fit_side(x, width_, min_size_, pixel_);
    const bool tall = fit_side(y, height_, min_size_, pixel_);
    box = {x.low, y.low, x.high, y.high};
    return wide & tall;
  }

 private:
  T width_, height_, min_size_, pixel_;
};

// The three results of a proposal op, in their order.
struct ProposalResults {
  View rois, scores, counts;
  // With a fixed shape, image i starts at row i * rows_per_image, and all rows start out zero.
  // Otherwise this is 0, and each image starts where the one before it ends.
  int64_t rows_per_image;

  // `count_rows` gives the boxes of all images. It may wait for the device, since a fixed shape
  // does not call it.
  static ProposalResults allocate(Device& device, DType dtype, int64_t images,
                                  const ProposalOptions& options,
                                  FunctionRef<int64_t()> count_rows);
};

}  // namespace safeops
