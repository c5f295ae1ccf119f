#include "core/proposals.h"

#include <cmath>

namespace safeops {
namespace {

DType arithmetic_dtype(DType dtype, const char* argument) {
  if (!is_float(dtype)) {
    fail(ErrorKind::kType, argument, " must be float16, bfloat16, float32 or float64, got ", dtype);
  }
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

void validate_shapes(const ProposalInputs& in) {
  const Dims& scores = in.scores.shape;
  require(scores.size() == 4, "scores must have shape [N, A, H, W], got ", scores);
  const Dims deltas{scores[0], 4 * scores[1], scores[2], scores[3]};
  require(in.deltas.shape == deltas, "bbox_deltas must have shape ", deltas, " to match scores ",
          scores, ", got ", in.deltas.shape);
  const Dims sizes{scores[0], 2};
  require(in.image_sizes.shape == sizes, "img_size must have shape ", sizes, ", got ",
          in.image_sizes.shape);

  const int64_t candidates = scores[1] * scores[2] * scores[3];
  require(candidates <= INT32_MAX, "scores must have under 2^31 anchors per image, since counts ",
          "are int32, got shape ", scores);
  const auto require_row_per_candidate = [&](const char* argument, const View& table) {
    require(table.count() == 4 * candidates && table.shape.back() % 4 == 0, argument,
            " must flatten to ", Dims{candidates, 4}, " to match scores ", scores, ", got ",
            table.shape);
  };
  require_row_per_candidate("anchors", in.anchors);
  require_row_per_candidate("variances", in.variances);
}

Matrix rows_of_four(Device& device, const View& table) {
  if (table.rank() == 2 && table.shape[1] == 4) return Matrix::of(device.aligned(table));
  return Matrix::of(device.dense(table).at(Layout::dense({table.count() / 4, 4})));
}

View dense_as(Device& device, const View& view, DType dtype) {
  if (view.dtype == dtype) return device.dense(view);
  const View converted = device.scratch(dtype, view.shape);
  device.convert(device.aligned(view), converted);
  return converted;
}

ProposalLevel plan_level(Device& device, const ProposalInputs& in, const ProposalOptions& options,
                         DType dtype) {
  const int64_t height = in.scores.shape[2], width = in.scores.shape[3];
  ProposalLevel level;
  level.anchors_per_cell = in.scores.shape[1];
  level.cells = height * width;
  level.scores = dense_as(device, in.scores, dtype).data;

  // Deltas stay where they are, channels last for example, if their cells form one run.
  const bool one_run = height == 1 || in.deltas.strides[2] == width * in.deltas.strides[3];
  const View deltas = one_run ? device.aligned(in.deltas) : device.scratch_copy(in.deltas);
  level.deltas = {deltas.data, deltas.dtype, deltas.byte_stride(1), deltas.byte_stride(3)};
  level.deltas_image_step = deltas.byte_stride(0);
  level.anchors = rows_of_four(device, in.anchors);
  level.variances = rows_of_four(device, in.variances);

  const auto at_most = [](int64_t count, int64_t limit) {
    return limit > 0 ? lesser(count, limit) : count;
  };
  level.pre_nms_limit = at_most(level.candidates(), options.pre_nms_top_n);
  level.limit = at_most(level.pre_nms_limit, options.nms_thresh > 0 ? options.post_nms_top_n : 0);
  return level;
}

}  // namespace

void ProposalOptions::validate() const {
  require(!std::isnan(nms_thresh), "nms_thresh must be a number, got NaN");
  require(!std::isnan(min_size), "min_size must be a number, got NaN");
  require(eta >= 0, "eta must be a number that is not negative, got ", eta);
}

DType proposal_dtype(DType scores, DType deltas, DType image_sizes, DType anchors,
                     DType variances) {
  const DType dtype = arithmetic_dtype(scores, "scores");
  const auto require_same = [&](const char* argument, DType other) {
    if (arithmetic_dtype(other, argument) == dtype) return;
    fail(ErrorKind::kType, argument, " must be float64 if and only if scores is, got ", other,
         " beside ", scores);
  };
  require_same("bbox_deltas", deltas);
  require_same("anchors", anchors);
  require_same("variances", variances);
  if (!is_real(image_sizes)) {
    fail(ErrorKind::kType, "img_size must have an integer or float dtype, got ", image_sizes);
  }
  return dtype;
}

void generate_proposals(Device& device, const ProposalInputs& in, const ProposalOptions& options) {
  const DType dtype = proposal_dtype(in.scores.dtype, in.deltas.dtype, in.image_sizes.dtype,
                                     in.anchors.dtype, in.variances.dtype);
  options.validate();
  const int64_t images = in.scores.rank() > 0 ? in.scores.shape[0] : 0;
  if (in.scores.empty() || in.deltas.empty() || in.image_sizes.empty() || in.anchors.empty() ||
      in.variances.empty()) {
    device.zeroed(ProposalResults(device, dtype, 0, images).counts);
    return;
  }
  validate_shapes(in);
  device.generate_proposals({dtype, images, Matrix::of(device.aligned(in.image_sizes)),
                             plan_level(device, in, options, dtype), options});
}

}  // namespace safeops
