#include "safeops/ops/detection/nms.h"

#include <cmath>

namespace safeops {
namespace {

void give_no_indices(Device& device, const NmsPlan& plan) {
  const auto results = NmsResults::allocate(device, plan, [] { return int64_t{0}; });
  if (results.count) device.zero(results.count, sizeof *results.count);
  if (results.size == 0) return;
  int64_t padding = NmsResults::kPadding;
  const View one = device.upload(View::dense(&padding, DType::kInt64, {1}));
  device.copy(one.at({{results.size}, {0}}),
              View::dense(results.indices, DType::kInt64, {results.size}));
}

}  // namespace

Dims nms_static_shape(int64_t size) {
  require(size >= 0, "size must not be negative, got ", size);
  require(size <= INT32_MAX, "size must be under 2^31, since the count is int32, got ", size);
  return {size};
}

NmsResults NmsResults::allocate(Device& device, const NmsPlan& plan,
                                FunctionRef<int64_t()> count_kept) {
  const int64_t size = plan.fixed_size ? *plan.fixed_size : count_kept();
  char* const indices = device.result(DType::kInt64, {size}).data;
  char* const count = plan.fixed_size ? device.result(DType::kInt32, {1}).data : nullptr;
  return {reinterpret_cast<int64_t*>(indices), size, reinterpret_cast<int32_t*>(count)};
}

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
  if (options.fixed_shape) plan.fixed_size = nms_static_shape(options.top_k)[0];
  require(options.top_k >= 0, "top_k must not be negative, got ", options.top_k);
  plan.threshold = options.iou_threshold;
  plan.limit = min_of(plan.count, options.top_k);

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
  if (plan.limit == 0) return give_no_indices(device, plan);
  if (!options.fixed_shape) device.refuse_capture("nms_static");

  plan.boxes = Matrix::of(device, in.boxes);
  if (in.scores) plan.scores = device.dense_as(scores, score_dtype);
  if (in.labels) plan.labels = Matrix::of(device, labels);
  device.nms(plan);
}

}  // namespace safeops
