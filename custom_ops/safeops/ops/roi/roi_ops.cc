// The records of roi_align, fpn_roi_align and roi_pool. Boxes have no gradient.
#include "safeops/ops/op.h"
#include "safeops/ops/roi/roi.h"

namespace safeops {
namespace {

Rois read_rois(OpCall& call) {
  return {call.tensor("boxes"), std::move(call.counts("boxes_num", false)[0]),
          call.integers("output_size")};
}

Sampling read_sampling(OpCall& call) {
  return {call.integer("sampling_ratio"), call.flag("aligned")};
}

// The arguments that follow x.
struct OnOneMap {
  Rois rois;
  Pyramid map;

  OnOneMap(OpCall& call, const View& x)
      : rois(read_rois(call)), map(Pyramid::of_one(x, call.real("spatial_scale"))) {}
};

void run_align(OpCall& call) {
  const OnOneMap given(call, call.tensor("x"));
  const Sampling sampling = read_sampling(call);
  roi_align(call.device(), given.map, given.rois, sampling);
}

void align_gradient(OpCall& call, const View& grad) {
  const OnOneMap given(call, call.like("x"));
  const Sampling sampling = read_sampling(call);
  roi_align_grad(call.device(), given.map, 0, given.rois, sampling, grad);
}

void run_pool(OpCall& call) {
  const OnOneMap given(call, call.tensor("x"));
  call.keep("x");
  roi_pool(call.device(), given.map, given.rois);
}

template <decltype(roi_pool_grad) Map>
void pool_derivative(OpCall& call, const View& incoming) {
  const OnOneMap given(call, call.like("x"));
  Map(call.device(), given.map, given.rois, incoming);
}

// The arguments that follow the features.
struct OnPyramid {
  Rois rois;
  Dims strides;
  DistributeOptions assignment;
  Sampling sampling;

  explicit OnPyramid(OpCall& call)
      : rois(read_rois(call)),
        strides(call.integers("strides")),
        assignment{call.integer("min_level"), 0, call.integer("refer_level"),
                   call.real("refer_scale"), call.flag("pixel_offset")},
        sampling(read_sampling(call)) {}

  // For a derivative by one level: the pyramid in which all others have no pixels.
  Pyramid with_only(int64_t level, const View& map) const {
    require(level < strides.size() && map.rank() == 4, "features must match strides ", strides);
    const View blank = View::dense(nullptr, map.dtype, {map.shape[0], map.shape[1], 0, 0});
    std::vector<View> levels(strides.size(), blank);
    levels[level] = map;
    return Pyramid::of_strides(std::move(levels), strides, assignment);
  }
};

void run_fpn_align(OpCall& call) {
  std::vector<View> features = call.tensors("features");
  const OnPyramid given(call);
  const Pyramid maps = Pyramid::of_strides(std::move(features), given.strides, given.assignment);
  roi_align(call.device(), maps, given.rois, given.sampling);
}

void fpn_align_gradient(OpCall& call, const View& grad) {
  const int64_t level = call.integer(Derivative::kEntry);
  const View like = call.like("features");
  const OnPyramid given(call);
  roi_align_grad(call.device(), given.with_only(level, like), static_cast<int>(level), given.rois,
                 given.sampling, grad);
}

void fpn_align_tangent(OpCall& call, const View& change) {
  const int64_t level = call.integer(Derivative::kEntry);
  const OnPyramid given(call);
  roi_align(call.device(), given.with_only(level, change), given.rois, given.sampling);
}

}  // namespace

std::vector<Op> roi_ops() {
  using namespace arg;
  const Argument boxes = tensor("boxes"), counts = tensor("boxes_num"),
                 size = integers("output_size"), scale = real("spatial_scale"),
                 ratio = integer("sampling_ratio"), aligned = flag("aligned");
  return {
      {"roi_align",
       kHeads,
       {x(), boxes, counts, size, scale, ratio, aligned},
       run_align,
       {{"x", align_gradient}},
       Op::kRounds},
      {"fpn_roi_align",
       kNoFamily,
       {tensors("features"), boxes, counts, size, integers("strides"), integer("min_level"),
        integer("refer_level"), real("refer_scale"), flag("pixel_offset"), ratio, aligned},
       run_fpn_align,
       {{"features", fpn_align_gradient, fpn_align_tangent, /*is_list=*/true}},
       Op::kRounds},
      {"roi_pool",
       kHeads,
       {x(), boxes, counts, size, scale},
       run_pool,
       {{"x", pool_derivative<roi_pool_grad>, pool_derivative<roi_pool_tangent>}}},
  };
}

}  // namespace safeops
