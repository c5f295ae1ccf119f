#include "safeops/ops/roi/roi.h"

namespace safeops {
namespace {

constexpr int64_t kMaxOutputSize = 1 << 15, kMaxSamplingRatio = 1 << 15, kMaxSide = 1 << 30;

void check_map(const View& map, const char* argument) {
  arithmetic_dtype(map.dtype, argument);
  require(map.rank() == 4, argument, " must have shape [N, C, H, W], got ", map.shape);
  const int64_t height = map.shape[2], width = map.shape[3];
  require(height <= kMaxSide && width <= kMaxSide && height * width <= INT32_MAX, argument,
          " must have under 2^31 pixels in a plane and at most 2^30 along a side, got shape ",
          map.shape);
}

void check_maps(const Pyramid& maps) {
  if (maps.levels.size() == 1) return check_map(maps.levels[0], maps.argument);
  const View& first = maps.levels[0];
  check_levels(maps.levels.size(), [&](size_t i) {
    const View& map = maps.levels[i];
    check_map(map, maps.argument);
    if (map.dtype != first.dtype) {
      fail(ErrorKind::kType, maps.argument, " must have one dtype, got ", map.dtype, " beside ",
           first.dtype);
    }
    require(map.shape[0] == first.shape[0] && map.shape[1] == first.shape[1], maps.argument,
            " must have the same N and C on every level, got ", map.shape, " beside ", first.shape);
  });
}

// A call whose arguments have been checked, and its plan. The levels start out without pixels.
class RoiCall {
 public:
  RoiCall(Device& device, const Pyramid& maps, const Rois& rois, Sampling sampling = {})
      : device_(device), maps_(maps) {
    check_maps(maps);
    const View& first = maps.levels[0];
    plan.dtype = first.dtype;
    plan.images = first.shape[0];
    plan.channels = first.shape[1];
    plan.assignment = maps.assignment;

    arithmetic_dtype(rois.boxes.dtype, "boxes");
    plan.count = count_boxes(rois.boxes, "boxes");
    require(static_cast<int64_t>(rois.counts.size()) == plan.images,
            "boxes_num must have a count for each of ", plan.images, " images, got ",
            rois.counts.size());
    append_ends(rois.counts, "boxes_num", plan.count, ends_);
    plan.runs = runs_of(ends_);

    shape = pooled_shape(plan.count, plan.channels, rois.output_size);
    plan.bin_rows = static_cast<int>(shape[2]);
    plan.bin_columns = static_cast<int>(shape[3]);
    require(sampling.ratio <= kMaxSamplingRatio, "sampling_ratio must be at most ",
            kMaxSamplingRatio, ", got ", sampling.ratio);
    plan.sampling_ratio = static_cast<int>(max_of<int64_t>(sampling.ratio, 0));
    plan.aligned = sampling.aligned;
    if (has_work()) plan.boxes = Matrix::of(device, rois.boxes);
  }

  bool has_work() const { return !shape.contains(0); }

  void set_level(int level, const View& view) {
    if (!view.empty())
      plan.levels[level] = RoiLevel::of(device_.aligned(view), maps_.scales[level]);
  }

  // Runs a kernel that reads the maps and fills the plan's outputs.
  void run(void (Device::*kernel)(const RoiPlan&)) {
    if (!has_work()) return;
    for (int i = 0; i < plan.assignment.levels(); ++i) set_level(i, maps_.levels[i]);
    (device_.*kernel)(plan);
  }

  void find_maxima() {
    plan.argmax = device_.scratch<int64_t>(element_count(shape));
    run(&Device::roi_pool);
  }

  // Produces a result, which fill(sums) writes in float32 or float64, as the plan's dtype then is.
  template <class Fill>
  void produce_widely(const Dims& result_shape, const Fill& fill) {
    const View result = device_.result(plan.dtype, result_shape);
    if (!has_work() || result.empty()) return void(device_.zeroed(result));
    plan.dtype = arithmetic_dtype(plan.dtype, maps_.argument);
    if (plan.dtype == result.dtype) return fill(result);
    const View sums = device_.scratch(plan.dtype, result_shape);
    fill(sums);
    device_.cast(sums, result);
  }

  // Produces the gradient of one level from that of the bins.
  void pull_back(void (Device::*kernel)(const RoiPlan&), int level, const View& grad) {
    arithmetic_dtype(grad.dtype, "the gradient");
    require(grad.shape == shape, "the gradient must have shape ", shape, ", got ", grad.shape);
    produce_widely(maps_.levels[level].shape, [&](const View& sums) {
      plan.pooled = device_.dense_as(grad, plan.dtype).data;
      set_level(level, sums);
      (device_.*kernel)(plan);
    });
  }

  RoiPlan plan{};
  Dims shape;  // of the bins

 private:
  Device& device_;
  const Pyramid& maps_;
  Counts ends_;
};

}  // namespace

Pyramid Pyramid::of_one(const View& x, float spatial_scale) {
  require(std::isfinite(spatial_scale), "spatial_scale must be finite, got ", spatial_scale);
  return {"x", {x}, {spatial_scale}, {}};
}

Pyramid Pyramid::of_strides(std::vector<View> levels, const Dims& strides,
                            DistributeOptions assignment) {
  require_levels(strides.size(), "strides", levels.size(), "features");
  assignment.max_level = assignment.min_level;
  assignment.validate();  // before a sum that could overflow
  assignment.max_level += strides.size() - 1;
  std::vector<float> scales;
  for (const int64_t stride : strides) {
    require(stride > 0, "strides must be positive, got ", strides);
    scales.push_back(static_cast<float>(1 / static_cast<double>(stride)));
  }
  return {"features", std::move(levels), std::move(scales), assignment};
}

Dims pooled_shape(int64_t boxes, int64_t channels, const Dims& output_size) {
  require(output_size.size() == 2, "output_size must be one integer or two, got ", output_size);
  for (const int64_t size : output_size) {
    require(size >= 1 && size <= kMaxOutputSize, "output_size must lie in [1, ", kMaxOutputSize,
            "], got ", output_size);
  }
  return {boxes, channels, output_size[0], output_size[1]};
}

void roi_align(Device& device, const Pyramid& maps, const Rois& rois, Sampling sampling) {
  RoiCall call(device, maps, rois, sampling);
  call.plan.pooled = device.result(call.plan.dtype, call.shape).data;
  call.run(&Device::roi_align);
}

void roi_align_grad(Device& device, const Pyramid& maps, int level, const Rois& rois,
                    Sampling sampling, const View& grad) {
  RoiCall(device, maps, rois, sampling).pull_back(&Device::roi_align_grad, level, grad);
}

void roi_pool(Device& device, const Pyramid& map, const Rois& rois) {
  RoiCall call(device, map, rois);
  call.plan.pooled = device.result(call.plan.dtype, call.shape).data;
  call.run(&Device::roi_pool);
}

// The maxima are searched for again. Keeping their places would triple what the op writes, and
// what training holds until its backward pass.
void roi_pool_grad(Device& device, const Pyramid& map, const Rois& rois, const View& grad) {
  RoiCall call(device, map, rois);
  call.find_maxima();
  call.pull_back(&Device::add_at_argmax, 0, grad);
}

void roi_pool_tangent(Device& device, const Pyramid& map, const Rois& rois, const View& change) {
  RoiCall call(device, map, rois);
  const Dims& shape = map.levels[0].shape;
  require(change.shape == shape, "the gradient must have shape ", shape, ", got ", change.shape);
  call.find_maxima();
  call.produce_widely(call.shape, [&](const View& taken) {
    call.plan.pooled = taken.data;
    call.set_level(0, device.dense_as(change, taken.dtype));
    device.take_at_argmax(call.plan);
  });
}

void roi_pool_with_argmax(Device& device, const Pyramid& map, const Rois& rois) {
  RoiCall call(device, map, rois);
  call.plan.pooled = device.result(call.plan.dtype, call.shape).data;
  call.plan.argmax = reinterpret_cast<int64_t*>(device.result(DType::kInt64, call.shape).data);
  call.run(&Device::roi_pool);
}

void roi_pool_grad_from_argmax(Device& device, const Pyramid& map, const Rois& rois,
                               const View& argmax, const View& grad) {
  RoiCall call(device, map, rois);
  if (call.has_work()) {
    require(argmax.dtype == DType::kInt64 && argmax.shape == call.shape,
            "arg_max must be int64 of shape ", call.shape, ", got ", argmax.dtype, " of shape ",
            argmax.shape);
    call.plan.argmax = reinterpret_cast<int64_t*>(device.dense(argmax).data);
  }
  call.pull_back(&Device::add_at_argmax, 0, grad);
}

}  // namespace safeops
