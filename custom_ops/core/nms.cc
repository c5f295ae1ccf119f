#include "core/nms.h"

#include <cmath>

namespace safeops {

Categories as_categories(std::vector<int64_t>& labels) {
  std::sort(labels.begin(), labels.end());
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  return {labels.data(), static_cast<int64_t>(labels.size())};
}

void nms(Device& device, const NmsInputs& in, NmsOptions options) {
  NmsPlan plan{};
  plan.dtype = arithmetic_dtype(in.boxes.dtype, "boxes");
  plan.count = count_boxes(in.boxes, "boxes");
  require(!std::isnan(options.iou_threshold), "iou_threshold must be a number, got NaN");
  require(options.top_k >= 0, "top_k must not be negative, got ", options.top_k);
  plan.threshold = options.iou_threshold;
  plan.limit = lesser(plan.count, options.top_k);

  View scores, labels;
  DType score_dtype = plan.dtype;
  if (in.scores) {
    score_dtype = arithmetic_dtype(in.scores->dtype, "scores");
    scores = one_per_box(*in.scores, "scores", plan.count);
  }
  if (in.labels) {
    require_integers(in.labels->dtype, "category_idxs");
    labels = one_per_box(*in.labels, "category_idxs", plan.count);
    if (options.categories) plan.categories = as_categories(*options.categories);
    if (options.categories && plan.categories.count == 0) plan.limit = 0;
  }
  if (plan.limit == 0) {
    device.result(DType::kInt64, {0});
    return;
  }

  plan.boxes = Matrix::of(device, in.boxes);
  if (in.scores) plan.scores = dense_as(device, scores, score_dtype);
  if (in.labels) plan.labels = Matrix::of(device, labels);
  device.nms(plan);
}

}  // namespace safeops
