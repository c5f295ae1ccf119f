#include "safeops/ops/detection/multiclass_nms.h"

namespace safeops {
namespace {

void validate(const MulticlassOptions& options) {
  require(!std::isnan(options.score_threshold), "score_threshold must be a number, got NaN");
  require(!std::isnan(options.nms_threshold), "nms_threshold must be a number, got NaN");
  require(options.nms_eta >= 0, "nms_eta must be a number that is not negative, got ",
          options.nms_eta);
  if (options.fixed_shape) validate_fixed_keep_top_k(options.keep_top_k);
}

// Returns how many boxes each image has.
Counts check_shapes(const MulticlassInputs& in) {
  const Dims& scores = in.scores.shape;
  require(scores.size() == 2 || scores.size() == 3,
          "scores must have shape [N, C, M] or [R, C], got ", scores);
  const bool shares_boxes = scores.size() == 3;
  const Dims bboxes{scores[0], scores.back(), 4};
  require(in.bboxes.shape == bboxes, "bboxes must have shape ", bboxes, " beside scores of shape ",
          scores, ", got ", in.bboxes.shape);
  require(in.scores.count() <= INT32_MAX &&
              *std::max_element(scores.begin(), scores.end()) <= INT32_MAX,
          "scores must have under 2^31 elements, since indices are int32, got shape ", scores);
  if (shares_boxes) return Counts(scores[0], scores[2]);
  return in.counts ? *in.counts : Counts{scores[0]};
}

void give_no_detections(Device& device, const MulticlassPlan& plan) {
  const auto results = MulticlassResults::allocate(device, plan, [] { return int64_t{0}; });
  device.zeroed(View::dense(results.counts, DType::kInt32, {plan.images}));
  const int64_t rows = plan.options.fixed_shape ? plan.images * plan.options.keep_top_k : 0;
  if (rows == 0) return;
  constexpr int64_t kColumns = MulticlassResults::kColumns;
  double detection[kColumns];
  int32_t index;
  const MulticlassResults padding{reinterpret_cast<char*>(detection), &index, nullptr};
  padding.pad<double>(0);
  const auto repeat = [&](void* row, DType from, int64_t columns, void* data, DType to) {
    const View one = device.upload(View::dense(row, from, {columns}));
    device.cast(one.at({{rows, columns}, {0, 1}}), View::dense(data, to, {rows, columns}));
  };
  repeat(detection, DType::kFloat64, kColumns, results.detections, plan.dtype);
  repeat(&index, DType::kInt32, 1, results.indices, DType::kInt32);
}

int64_t capped(int64_t count, int64_t limit) { return limit < 0 ? count : min_of(count, limit); }

}  // namespace

void validate_fixed_keep_top_k(int64_t keep_top_k) {
  require(keep_top_k >= 0 && keep_top_k <= INT32_MAX,
          "keep_top_k must lie in [0, 2^31) for a result of a fixed shape, got ", keep_top_k);
}

MulticlassResults MulticlassResults::allocate(Device& device, const MulticlassPlan& plan,
                                              FunctionRef<int64_t()> count_rows) {
  const Dims rows =
      plan.options.fixed_shape ? Dims{plan.images, plan.options.keep_top_k} : Dims{count_rows()};
  const auto result = [&](DType dtype, int64_t columns) {
    Dims shape = rows;
    shape.push_back(columns);
    return device.result(dtype, shape).data;
  };
  return {result(plan.dtype, kColumns), reinterpret_cast<int32_t*>(result(DType::kInt32, 1)),
          reinterpret_cast<int32_t*>(device.result(DType::kInt32, {plan.images}).data)};
}

void multiclass_nms(Device& device, const MulticlassInputs& in, const MulticlassOptions& options) {
  MulticlassPlan plan{};
  plan.options = options;
  plan.dtype = arithmetic_dtype(in.bboxes.dtype, "bboxes");
  require_same_arithmetic(in.scores.dtype, "scores", in.bboxes.dtype, "bboxes");
  validate(options);
  const Counts counts = check_shapes(in);
  plan.shares_boxes = in.scores.rank() == 3;
  plan.images = static_cast<int64_t>(counts.size());
  plan.classes = in.scores.shape[1];
  Counts ends;
  append_ends(counts, "rois_num", in.scores.shape[0] * (plan.shares_boxes ? in.scores.shape[2] : 1),
              ends);
  plan.runs = runs_of(ends);
  for (const int64_t count : counts) plan.most_boxes = max_of(plan.most_boxes, count);

  plan.class_candidates = capped(plan.most_boxes, options.nms_top_k);
  plan.class_limit = capped(plan.class_candidates, options.keep_top_k);
  plan.image_limit = capped(plan.classes * plan.class_limit, options.keep_top_k);
  if (plan.image_limit == 0) return give_no_detections(device, plan);
  if (!options.fixed_shape) device.refuse_capture("multiclass_nms_static");

  plan.scores = device.dense_as(in.scores, plan.dtype);
  const View boxes = device.aligned(in.bboxes);
  const int box_axis = plan.shares_boxes ? 1 : 0;
  plan.boxes = {boxes.data, boxes.dtype, boxes.byte_stride(box_axis), boxes.byte_stride(2)};
  (plan.shares_boxes ? plan.image_step : plan.class_step) = boxes.byte_stride(1 - box_axis);
  device.multiclass_nms(plan);
}

}  // namespace safeops
