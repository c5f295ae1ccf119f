// Paddle takes an optional input without elements for one that was not given. So every input here
// is required, and a has_ attribute says whether one is real or a stand-in.
#include "safeops/glue/detection_call.h"
#include "safeops/glue/registered/registration.h"

namespace safeops::glue {
namespace {

using phi::DataType;

const AllowSecondCopy kOps{"safeops_generate_proposals",
                           "safeops_generate_proposals_static",
                           "safeops_generate_fpn_proposals",
                           "safeops_generate_fpn_proposals_static",
                           "safeops_distribute_fpn_proposals",
                           "safeops_collect_fpn_proposals",
                           "safeops_nms",
                           "safeops_nms_static"};

Tensors all_contiguous(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = contiguous(tensor);
  return tensors;
}

// The dtype of the rois of an op that takes them as this.
DataType roi_dtype(const DataType& dtype, const char* argument) {
  return to_paddle(arithmetic_dtype(from_paddle(dtype, argument), argument));
}

int64_t first_size(const Shape& shape) { return shape.empty() ? 0 : shape[0]; }

constexpr const char* generate_name(bool fixed_shape) {
  return fixed_shape ? "generate_proposals_static" : "generate_proposals";
}

constexpr const char* pyramid_name(bool fixed_shape) {
  return fixed_shape ? "generate_fpn_proposals_static" : "generate_fpn_proposals";
}

Shapes proposal_shapes(const char* op, bool fixed_shape, int64_t images, int64_t post_nms_top_n) {
  if (!fixed_shape) return {{kUnknown, 4}, {kUnknown, 1}, {images}};
  return inferred<Shapes>(op, 3, [&] {
    validate_rows_per_image(post_nms_top_n);
    return Shapes{{images, post_nms_top_n, 4}, {images, post_nms_top_n, 1}, {images}};
  });
}

Names proposal_outputs() { return {"Rois", "RoiScores", "RoisNum"}; }

template <bool kFixedShape>
Tensors generate_kernel(const Tensor& scores, const Tensor& deltas, const Tensor& image_sizes,
                        const Tensor& anchors, const Tensor& variances, int64_t pre_nms_top_n,
                        int64_t post_nms_top_n, float nms_thresh, float min_size, float eta,
                        bool pixel_offset, bool pad_empty) {
  return guarded(generate_name(kFixedShape), [&] {
    return run_generate_proposals(contiguous(scores), contiguous(deltas), contiguous(image_sizes),
                                  contiguous(anchors), contiguous(variances),
                                  {pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta,
                                   pixel_offset, pad_empty, kFixedShape});
  });
}

// Shape inference may leave out the attributes after the last one that it needs.
template <bool kFixedShape>
Shapes generate_shapes(const Shape& scores, const Shape&, const Shape&, const Shape&, const Shape&,
                       int64_t, int64_t post_nms_top_n) {
  return proposal_shapes(generate_name(kFixedShape), kFixedShape, first_size(scores),
                         post_nms_top_n);
}

template <bool kFixedShape>
DataTypes generate_dtypes(const DataType& scores, const DataType& deltas,
                          const DataType& image_sizes, const DataType& anchors,
                          const DataType& variances) {
  return inferred<DataTypes>(generate_name(kFixedShape), 3, [&] {
    const DataType dtype = to_paddle(
        proposal_dtype(from_paddle(scores, "scores"), from_paddle(deltas, "bbox_deltas"),
                       from_paddle(image_sizes, "img_size"), from_paddle(anchors, "anchors"),
                       from_paddle(variances, "variances")));
    return DataTypes{dtype, dtype, DataType::INT32};
  });
}

constexpr auto& generate_grad_kernel = zero_gradients<Tensor, Tensor, Tensor, Tensor, Tensor>;

Names generate_inputs() { return {"Scores", "BboxDeltas", "ImgSize", "Anchors", "Variances"}; }

Names generate_attributes() {
  return {"pre_nms_top_n: int64_t",
          "post_nms_top_n: int64_t",
          "nms_thresh: float",
          "min_size: float",
          "eta: float",
          "pixel_offset: bool",
          "pad_empty: bool"};
}

template <bool kFixedShape>
Tensors pyramid_kernel(const Tensors& scores, const Tensors& deltas, const Tensor& image_sizes,
                       const Tensors& anchors, const Tensors& variances, int64_t pre_nms_top_n,
                       int64_t post_nms_top_n, float nms_thresh, float min_size, float eta,
                       bool pixel_offset, bool pad_empty, bool topk_after_collect,
                       bool has_variances) {
  return guarded(pyramid_name(kFixedShape), [&] {
    return run_generate_fpn_proposals(all_contiguous(scores), all_contiguous(deltas),
                                      contiguous(image_sizes), all_contiguous(anchors),
                                      has_variances ? all_contiguous(variances) : Tensors{},
                                      {pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta,
                                       pixel_offset, pad_empty, kFixedShape},
                                      topk_after_collect);
  });
}

// An empty level may have any shape, so it gives the batch only if there is no other.
int64_t batch_of(const Shapes& scores) {
  for (const Shape& level : scores) {
    if (std::find(level.begin(), level.end(), 0) == level.end()) return first_size(level);
  }
  return scores.empty() ? 0 : first_size(scores[0]);
}

template <bool kFixedShape>
Shapes pyramid_shapes(const Shapes& scores, const Shapes&, const Shape&, const Shapes&,
                      const Shapes&, int64_t, int64_t post_nms_top_n) {
  return proposal_shapes(pyramid_name(kFixedShape), kFixedShape, batch_of(scores), post_nms_top_n);
}

template <bool kFixedShape>
DataTypes pyramid_dtypes(const DataTypes& scores, const DataTypes&, const DataType&,
                         const DataTypes&, const DataTypes&) {
  return inferred<DataTypes>(pyramid_name(kFixedShape), 3, [&] {
    require_levels(scores.size(), "scores", scores.size(), "scores");
    const DataType dtype = roi_dtype(scores[0], "scores");
    return DataTypes{dtype, dtype, DataType::INT32};
  });
}

Names pyramid_inputs() {
  return {paddle::Vec("Scores"), paddle::Vec("BboxDeltas"), "ImgSize", paddle::Vec("Anchors"),
          paddle::Vec("Variances")};
}

Names pyramid_attributes() {
  Names attributes = generate_attributes();
  attributes.insert(attributes.end(), {"topk_after_collect: bool", "has_variances: bool"});
  return attributes;
}

Tensors distribute_kernel(const Tensor& rois, const Tensor& counts, int64_t min_level,
                          int64_t max_level, int64_t refer_level, float refer_scale,
                          bool pixel_offset, bool has_counts) {
  return guarded("distribute_fpn_proposals", [&] {
    return run_distribute(distribute_and_join, contiguous(rois), has_counts ? &counts : nullptr,
                          {min_level, max_level, refer_level, refer_scale, pixel_offset});
  });
}

Shapes distribute_shapes(const Shape& rois, const Shape& counts, int64_t min_level,
                         int64_t max_level, int64_t refer_level, float refer_scale,
                         bool pixel_offset, bool has_counts) {
  return inferred<Shapes>("distribute_fpn_proposals", 4, [&] {
    const DistributeOptions options{min_level, max_level, refer_level, refer_scale, pixel_offset};
    options.validate();
    const int64_t rows = first_size(rois), images = has_counts && !counts.empty() ? counts[0] : 1;
    return Shapes{{rows, 1}, {rows, 4}, {options.levels(), images}, {options.levels() + 1}};
  });
}

DataTypes distribute_dtypes(const DataType& rois, const DataType&) {
  return inferred<DataTypes>("distribute_fpn_proposals", 4, [&] {
    return DataTypes{DataType::INT32, roi_dtype(rois, "fpn_rois"), DataType::INT32,
                     DataType::INT32};
  });
}

Tensors collect_kernel(const Tensors& rois, const Tensors& scores, const Tensors& counts,
                       int64_t post_nms_top_n) {
  return guarded("collect_fpn_proposals", [&] {
    return run_collect(all_contiguous(rois), all_contiguous(scores), counts, post_nms_top_n);
  });
}

Shapes collect_shapes(const Shapes&, const Shapes&, const Shapes& counts) {
  return {{kUnknown, 4}, {counts.empty() || counts[0].empty() ? 1 : counts[0][0]}};
}

DataTypes collect_dtypes(const DataTypes& rois, const DataTypes&, const DataTypes&) {
  return inferred<DataTypes>("collect_fpn_proposals", 2, [&] {
    require_levels(rois.size(), "multi_rois", rois.size(), "multi_rois");
    return DataTypes{roi_dtype(rois[0], "multi_rois"), DataType::INT32};
  });
}

Tensors no_gradients(const Tensor&) { return {}; }

template <bool kFixedShape>
Tensors nms_kernel(const Tensor& boxes, const Tensor& scores, const Tensor& labels,
                   float iou_threshold, const std::vector<int64_t>& categories, int64_t top_k,
                   bool has_scores, bool has_labels, bool has_categories) {
  return guarded(kFixedShape ? "nms_static" : "nms", [&] {
    NmsOptions options{iou_threshold, std::nullopt, top_k, kFixedShape};
    if (has_categories) options.categories = categories;
    return run_nms(contiguous(boxes), has_scores ? &scores : nullptr,
                   has_labels ? &labels : nullptr, std::move(options));
  });
}

Shapes nms_shape(const Shape&, const Shape&, const Shape&) { return {{kUnknown}}; }

DataTypes nms_dtype(const DataType&, const DataType&, const DataType&) { return {DataType::INT64}; }

// `size` comes first, because shape inference cannot take or skip a vector<int64_t> to reach it.
Tensors nms_static_kernel(const Tensor& boxes, const Tensor& scores, const Tensor& labels,
                          int64_t size, float iou_threshold, const std::vector<int64_t>& categories,
                          bool has_scores, bool has_labels, bool has_categories) {
  return nms_kernel<kFixed>(boxes, scores, labels, iou_threshold, categories, size, has_scores,
                            has_labels, has_categories);
}

Shapes nms_static_shapes(const Shape&, const Shape&, const Shape&, int64_t size) {
  return inferred<Shapes>("nms_static", 2,
                          [&] { return Shapes{shape_of(nms_static_shape(size)), {1}}; });
}

DataTypes nms_static_dtypes(const DataType&, const DataType&, const DataType&) {
  return {DataType::INT64, DataType::INT32};
}

}  // namespace
}  // namespace safeops::glue

using namespace safeops::glue;

PD_BUILD_OP(safeops_generate_proposals)
    .Inputs(generate_inputs())
    .Outputs(proposal_outputs())
    .Attrs(generate_attributes())
    .SetKernelFn(PD_KERNEL(generate_kernel<kVariable>))
    .SetInferShapeFn(PD_INFER_SHAPE(generate_shapes<kVariable>))
    .SetInferDtypeFn(PD_INFER_DTYPE(generate_dtypes<kVariable>));

PD_BUILD_OP(safeops_generate_proposals_static)
    .Inputs(generate_inputs())
    .Outputs(proposal_outputs())
    .Attrs(generate_attributes())
    .SetKernelFn(PD_KERNEL(generate_kernel<kFixed>))
    .SetInferShapeFn(PD_INFER_SHAPE(generate_shapes<kFixed>))
    .SetInferDtypeFn(PD_INFER_DTYPE(generate_dtypes<kFixed>));

PD_BUILD_OP(safeops_generate_fpn_proposals)
    .Inputs(pyramid_inputs())
    .Outputs(proposal_outputs())
    .Attrs(pyramid_attributes())
    .SetKernelFn(PD_KERNEL(pyramid_kernel<kVariable>))
    .SetInferShapeFn(PD_INFER_SHAPE(pyramid_shapes<kVariable>))
    .SetInferDtypeFn(PD_INFER_DTYPE(pyramid_dtypes<kVariable>));

PD_BUILD_OP(safeops_generate_fpn_proposals_static)
    .Inputs(pyramid_inputs())
    .Outputs(proposal_outputs())
    .Attrs(pyramid_attributes())
    .SetKernelFn(PD_KERNEL(pyramid_kernel<kFixed>))
    .SetInferShapeFn(PD_INFER_SHAPE(pyramid_shapes<kFixed>))
    .SetInferDtypeFn(PD_INFER_DTYPE(pyramid_dtypes<kFixed>));

PD_BUILD_OP(safeops_distribute_fpn_proposals)
    .Inputs({"FpnRois", "RoisNum"})
    .Outputs({"RestoreIndex", "JoinedRois", "LevelRoisNum", "LevelBounds"})
    .Attrs({"min_level: int64_t", "max_level: int64_t", "refer_level: int64_t",
            "refer_scale: float", "pixel_offset: bool", "has_rois_num: bool"})
    .SetKernelFn(PD_KERNEL(distribute_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(distribute_shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(distribute_dtypes));

PD_BUILD_OP(safeops_collect_fpn_proposals)
    .Inputs({paddle::Vec("MultiRois"), paddle::Vec("MultiScores"), paddle::Vec("LevelRoisNum")})
    .Outputs({"Rois", "RoisNum"})
    .Attrs({"post_nms_top_n: int64_t"})
    .SetKernelFn(PD_KERNEL(collect_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(collect_shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(collect_dtypes));

PD_BUILD_OP(safeops_nms)
    .Inputs({"Boxes", "Scores", "CategoryIdxs"})
    .Outputs({"Indices"})
    .Attrs({"iou_threshold: float", "categories: std::vector<int64_t>", "top_k: int64_t",
            "has_scores: bool", "has_category_idxs: bool", "has_categories: bool"})
    .SetKernelFn(PD_KERNEL(nms_kernel<kVariable>))
    .SetInferShapeFn(PD_INFER_SHAPE(nms_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(nms_dtype));

PD_BUILD_OP(safeops_nms_static)
    .Inputs({"Boxes", "Scores", "CategoryIdxs"})
    .Outputs({"Indices", "Count"})
    .Attrs({"size: int64_t", "iou_threshold: float", "categories: std::vector<int64_t>",
            "has_scores: bool", "has_category_idxs: bool", "has_categories: bool"})
    .SetKernelFn(PD_KERNEL(nms_static_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(nms_static_shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(nms_static_dtypes));

// Nothing flows through these. Paddle 2.6 only needs each op to have one.

PD_BUILD_GRAD_OP(safeops_generate_proposals)
    .Inputs(generate_inputs())
    .Outputs(gradients_of(generate_inputs()))
    .SetKernelFn(PD_KERNEL(generate_grad_kernel));

PD_BUILD_GRAD_OP(safeops_generate_proposals_static)
    .Inputs(generate_inputs())
    .Outputs(gradients_of(generate_inputs()))
    .SetKernelFn(PD_KERNEL(generate_grad_kernel));

PD_BUILD_GRAD_OP(safeops_generate_fpn_proposals)
    .Inputs({"ImgSize"})
    .Outputs({paddle::Grad("ImgSize")})
    .SetKernelFn(PD_KERNEL(zero_gradients<Tensor>));

PD_BUILD_GRAD_OP(safeops_generate_fpn_proposals_static)
    .Inputs({"ImgSize"})
    .Outputs({paddle::Grad("ImgSize")})
    .SetKernelFn(PD_KERNEL(zero_gradients<Tensor>));

PD_BUILD_GRAD_OP(safeops_distribute_fpn_proposals)
    .Inputs({"FpnRois"})
    .Outputs({paddle::Grad("FpnRois")})
    .SetKernelFn(PD_KERNEL(zero_gradients<Tensor>));

// With an unused gradient for a list, 2.6 would keep this op and silently prune real ones.
PD_BUILD_GRAD_OP(safeops_collect_fpn_proposals)
    .Inputs({"Rois"})
    .Outputs({})
    .SetKernelFn(PD_KERNEL(no_gradients));

PD_BUILD_GRAD_OP(safeops_nms)
    .Inputs({"Boxes"})
    .Outputs({paddle::Grad("Boxes")})
    .SetKernelFn(PD_KERNEL(zero_gradients<Tensor>));

PD_BUILD_GRAD_OP(safeops_nms_static)
    .Inputs({"Boxes"})
    .Outputs({paddle::Grad("Boxes")})
    .SetKernelFn(PD_KERNEL(zero_gradients<Tensor>));
