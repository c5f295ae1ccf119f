// The device-neutral part of the proposal ops: checks the arguments, works out how many boxes each
// level and each image can have, and builds the ProposalPlan.
#include "safeops/ops/detection/generate_proposals.h"

#include <cmath>

namespace safeops {
namespace {

// A limit of 0 or less means no limit.
int64_t at_most(int64_t count, int64_t limit) { return limit > 0 ? min_of(count, limit) : count; }

bool has_empty_input(const ProposalInputs& in) {
  return in.scores.empty() || in.deltas.empty() || in.image_sizes.empty() || in.anchors.empty() ||
         in.variances.empty();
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

DType dtype_of(const ProposalInputs& in) {
  return proposal_dtype(in.scores.dtype, in.deltas.dtype, in.image_sizes.dtype, in.anchors.dtype,
                        in.variances.dtype);
}

Matrix rows_of_four(Device& device, const View& table) {
  if (table.rank() == 2 && table.shape[1] == 4) return Matrix::of(device, table);
  return Matrix::of(device, device.dense(table).at(Layout::dense({table.count() / 4, 4})));
}

ProposalLevel plan_level(Device& device, const ProposalInputs& in, bool has_variances,
                         const ProposalOptions& options, int64_t post_nms_top_n) {
  const int64_t height = in.scores.shape[2], width = in.scores.shape[3];
  ProposalLevel level;
  level.anchors_per_cell = in.scores.shape[1];
  level.cells = height * width;
  level.scores = device.dense_as(in.scores, dtype_of(in)).data;

  // Deltas stay where they are, channels last for example, if their cells form one run.
  const bool one_run = height == 1 || in.deltas.strides[2] == width * in.deltas.strides[3];
  const View deltas = one_run ? device.aligned(in.deltas) : device.scratch_copy(in.deltas);
  level.deltas = {deltas.data, deltas.dtype, deltas.byte_stride(3), deltas.byte_stride(1)};
  level.deltas_image_step = deltas.byte_stride(0);
  level.anchors = rows_of_four(device, in.anchors);
  level.variances = has_variances ? rows_of_four(device, in.variances) : Matrix{};

  level.pre_nms_limit = at_most(level.candidates(), options.pre_nms_top_n);
  level.limit = at_most(level.pre_nms_limit, options.nms_thresh > 0 ? post_nms_top_n : 0);
  return level;
}

void give_no_proposals(Device& device, DType dtype, const View& scores,
                       const ProposalOptions& options) {
  const int64_t images = scores.rank() > 0 ? scores.shape[0] : 0;
  const auto no_rows = [] { return int64_t{0}; };
  device.zeroed(ProposalResults::allocate(device, dtype, images, options, no_rows).counts);
}

}  // namespace

void ProposalOptions::validate() const {
  require(!std::isnan(nms_thresh), "nms_thresh must be a number, got NaN");
  require(!std::isnan(min_size), "min_size must be a number, got NaN");
  require(eta >= 0, "eta must be a number that is not negative, got ", eta);
  if (fixed_shape) validate_rows_per_image(post_nms_top_n);
}

void validate_rows_per_image(int64_t post_nms_top_n) {
  require(post_nms_top_n > 0, "post_nms_top_n must be positive, got ", post_nms_top_n);
  require(post_nms_top_n <= INT32_MAX,
          "post_nms_top_n must be under 2^31, since counts are int32, got ", post_nms_top_n);
}

ProposalResults ProposalResults::allocate(Device& device, DType dtype, int64_t images,
                                          const ProposalOptions& options,
                                          FunctionRef<int64_t()> count_rows) {
  if (options.fixed_shape) {
    const int64_t rows = options.post_nms_top_n;
    return {device.zeroed(device.result(dtype, {images, rows, 4})),
            device.zeroed(device.result(dtype, {images, rows, 1})),
            device.result(DType::kInt32, {images}), rows};
  }
  const int64_t rows = count_rows();
  return {device.result(dtype, {rows, 4}), device.result(dtype, {rows, 1}),
          device.result(DType::kInt32, {images}), 0};
}

DType proposal_dtype(DType scores, DType deltas, DType image_sizes, DType anchors,
                     DType variances) {
  require_same_arithmetic(deltas, "bbox_deltas", scores, "scores");
  require_same_arithmetic(anchors, "anchors", scores, "scores");
  require_same_arithmetic(variances, "variances", scores, "scores");
  if (!is_real(image_sizes)) {
    fail(ErrorKind::kType, "img_size must have an integer or float dtype, got ", image_sizes);
  }
  return arithmetic_dtype(scores, "scores");
}

void generate_proposals(Device& device, const ProposalInputs& in, const ProposalOptions& options) {
  const DType dtype = dtype_of(in);
  options.validate();
  if (has_empty_input(in)) return give_no_proposals(device, dtype, in.scores, options);
  validate_shapes(in);
  if (!options.fixed_shape) device.refuse_capture("generate_proposals_static");
  ProposalLevel level = plan_level(device, in, true, options, options.post_nms_top_n);
  // Without NMS the variable form ignores post_nms_top_n, but a fixed shape has no room for more.
  if (options.fixed_shape) level.limit = min_of(level.limit, options.post_nms_top_n);
  device.generate_proposals({dtype, in.scores.shape[0], Matrix::of(device, in.image_sizes), &level,
                             1, level.limit, false, options});
}

void generate_fpn_proposals(Device& device, const FpnInputs& in, const ProposalOptions& options,
                            bool topk_after_collect) {
  const size_t count = in.scores.size();
  const bool has_variances = !in.variances.empty();
  require_levels(in.deltas.size(), "bbox_deltas", count, "scores");
  require_levels(in.anchors.size(), "anchors", count, "scores");
  if (has_variances) require_levels(in.variances.size(), "variances", count, "scores");
  options.validate();

  std::vector<ProposalInputs> filled;
  check_levels(count, [&](size_t i) {
    // In place of missing variances the anchors pass every check.
    const ProposalInputs level{in.scores[i], in.deltas[i], in.image_sizes, in.anchors[i],
                               (has_variances ? in.variances : in.anchors)[i]};
    dtype_of(level);
    require_same_arithmetic(level.scores.dtype, "scores", in.scores[0].dtype, "the first level");
    if (has_empty_input(level)) return;
    validate_shapes(level);
    filled.push_back(level);
  });
  const DType dtype = arithmetic_dtype(in.scores[0].dtype, "scores");
  if (filled.empty()) return give_no_proposals(device, dtype, in.scores[0], options);
  if (!options.fixed_shape) device.refuse_capture("generate_fpn_proposals_static");

  const int64_t wanted = options.post_nms_top_n;
  std::vector<ProposalLevel> levels;
  int64_t most = 0;
  for (const ProposalInputs& inputs : filled) {
    ProposalLevel& level = levels.emplace_back(
        plan_level(device, inputs, has_variances, options, topk_after_collect ? 0 : wanted));
    // A level may keep one box more than is wanted, which shows that the image has too many and
    // must be cut by score.
    if (wanted > 0 && level.limit > wanted) level.limit = wanted + 1;
    most += level.limit;
  }
  const int64_t limit = at_most(most, wanted);
  require(limit <= INT32_MAX, "post_nms_top_n must leave under 2^31 boxes per image, since counts ",
          "are int32, got ", wanted);
  device.generate_proposals({dtype, in.image_sizes.shape[0], Matrix::of(device, in.image_sizes),
                             levels.data(), static_cast<int64_t>(levels.size()), limit,
                             most > limit, options});
}

}  // namespace safeops
