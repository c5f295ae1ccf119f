// The registered detection ops, from proposals to RoI align and multiclass NMS.
#include "safeops/glue/registered/registration.h"
#include "safeops/ops/detection/fpn.h"
#include "safeops/ops/detection/generate_proposals.h"
#include "safeops/ops/detection/multiclass_nms.h"
#include "safeops/ops/detection/nms.h"
#include "safeops/ops/roi/roi.h"

namespace safeops::glue {
namespace {

using phi::DataType;

// The two forms of an op: with results as long as the data makes them, or padded to a fixed shape.
constexpr bool kVariable = false, kFixed = true;

// The dtype of the rois of an op that takes them as this.
DataType roi_dtype(const DataType& dtype, const char* argument) {
  return to_paddle(arithmetic_dtype(from_paddle(dtype, argument), argument));
}

int64_t first_size(const Shape& shape) { return shape.empty() ? 0 : shape[0]; }

constexpr const char* generate_name(bool fixed_shape) {
  return fixed_shape ? "generate_proposals_static" : "generate_proposals";
}

constexpr const char* fpn_name(bool fixed_shape) {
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

// An empty level may have any shape, so it gives the batch only if there is no other.
int64_t batch_of(const Shapes& scores) {
  for (const Shape& level : scores) {
    if (std::find(level.begin(), level.end(), 0) == level.end()) return first_size(level);
  }
  return scores.empty() ? 0 : first_size(scores[0]);
}

template <bool kFixedShape>
Shapes fpn_shapes(const Shapes& scores, const Shapes&, const Shape&, const Shapes&, const Shapes&,
                  int64_t, int64_t post_nms_top_n) {
  return proposal_shapes(fpn_name(kFixedShape), kFixedShape, batch_of(scores), post_nms_top_n);
}

template <bool kFixedShape>
DataTypes fpn_dtypes(const DataTypes& scores, const DataTypes&, const DataType&, const DataTypes&,
                     const DataTypes&) {
  return inferred<DataTypes>(fpn_name(kFixedShape), 3, [&] {
    require_levels(scores.size(), "scores", scores.size(), "scores");
    const DataType dtype = roi_dtype(scores[0], "scores");
    return DataTypes{dtype, dtype, DataType::INT32};
  });
}

Names fpn_inputs() {
  return {paddle::Vec("Scores"), paddle::Vec("BboxDeltas"), "ImgSize", paddle::Vec("Anchors"),
          paddle::Vec("Variances")};
}

Names fpn_attributes() {
  Names attributes = generate_attributes();
  attributes.insert(attributes.end(), {"topk_after_collect: bool", "has_variances: bool"});
  return attributes;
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

Shapes collect_shapes(const Shapes&, const Shapes&, const Shapes& counts) {
  return {{kUnknown, 4}, {counts.empty() || counts[0].empty() ? 1 : counts[0][0]}};
}

DataTypes collect_dtypes(const DataTypes& rois, const DataTypes&, const DataTypes&) {
  return inferred<DataTypes>("collect_fpn_proposals", 2, [&] {
    require_levels(rois.size(), "multi_rois", rois.size(), "multi_rois");
    return DataTypes{roi_dtype(rois[0], "multi_rois"), DataType::INT32};
  });
}

Shapes nms_shape(const Shape&, const Shape&, const Shape&) { return {{kUnknown}}; }

DataTypes nms_dtype(const DataType&, const DataType&, const DataType&) { return {DataType::INT64}; }

Shapes nms_static_shapes(const Shape&, const Shape&, const Shape&, int64_t size) {
  return inferred<Shapes>("nms_static", 2,
                          [&] { return Shapes{shape_of(nms_static_shape(size)), {1}}; });
}

DataTypes nms_static_dtypes(const DataType&, const DataType&, const DataType&) {
  return {DataType::INT64, DataType::INT32};
}

constexpr const char* multiclass_name(bool fixed_shape) {
  return fixed_shape ? "multiclass_nms_static" : "multiclass_nms";
}

template <bool kFixedShape>
Shapes multiclass_shapes(const Shape&, const Shape& scores, const Shape& counts, float, int64_t,
                         int64_t keep_top_k, float, bool, float, int64_t, bool has_counts) {
  constexpr int64_t kColumns = MulticlassResults::kColumns;
  const int64_t images = scores.size() == 3              ? scores[0]
                         : has_counts && !counts.empty() ? counts[0]
                                                         : 1;
  if (!kFixedShape) return {{kUnknown, kColumns}, {kUnknown, 1}, {images}};
  return inferred<Shapes>(multiclass_name(kFixedShape), 3, [&] {
    validate_fixed_keep_top_k(keep_top_k);
    return Shapes{{images, keep_top_k, kColumns}, {images, keep_top_k, 1}, {images}};
  });
}

template <bool kFixedShape>
DataTypes multiclass_dtypes(const DataType& bboxes, const DataType&, const DataType&) {
  return inferred<DataTypes>(multiclass_name(kFixedShape), 3, [&] {
    return DataTypes{roi_dtype(bboxes, "bboxes"), DataType::INT32, DataType::INT32};
  });
}

Names multiclass_inputs() { return {"Bboxes", "Scores", "RoisNum"}; }
Names multiclass_outputs() { return {"Out", "Index", "NmsRoisNum"}; }

Names multiclass_attributes() {
  return {"score_threshold: float",    "nms_top_k: int64_t", "keep_top_k: int64_t",
          "nms_threshold: float",      "normalized: bool",   "nms_eta: float",
          "background_label: int64_t", "has_rois_num: bool"};
}

Shapes bins_shape(const char* op, const Shape& map, const Shape& boxes, const std::string& size) {
  return inferred<Shapes>(op, 1, [&] {
    const int64_t channels = map.size() == 4 ? map[1] : kUnknown;
    return Shapes{shape_of(pooled_shape(first_size(boxes), channels, constant_integers(size, 0)))};
  });
}

Shapes align_shape(const Shape& x, const Shape& boxes, const Shape&, const std::string& size) {
  return bins_shape("roi_align", x, boxes, size);
}

Shapes pool_shape(const Shape& x, const Shape& boxes, const Shape&, const std::string& size) {
  return bins_shape("roi_pool", x, boxes, size);
}

Shapes fpn_align_shape(const Shapes& features, const Shape& boxes, const Shape&,
                       const std::string& size) {
  return bins_shape("fpn_roi_align", features.empty() ? Shape{} : features[0], boxes, size);
}

DataTypes bins_dtype(const DataType& x, const DataType&, const DataType&) { return {x}; }

DataTypes fpn_align_dtype(const DataTypes& features, const DataType&, const DataType&) {
  return {features.empty() ? DataType::FLOAT32 : features[0]};
}

Names pool_attributes() { return {"output_size: std::string", "spatial_scale: float"}; }

Names align_attributes() {
  return {"output_size: std::string", "spatial_scale: float", "sampling_ratio: int64_t",
          "aligned: bool"};
}

Names fpn_align_attributes() {
  return {"output_size: std::string", "strides: std::string", "min_level: int64_t",
          "refer_level: int64_t",     "refer_scale: float",   "pixel_offset: bool",
          "sampling_ratio: int64_t",  "aligned: bool"};
}

}  // namespace
}  // namespace safeops::glue

using namespace safeops::glue;

PD_BUILD_OP(safeops_generate_proposals)
    .Inputs(generate_inputs())
    .Outputs(proposal_outputs())
    .Attrs(generate_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "generate_proposals"))
    .SetInferShapeFn(PD_INFER_SHAPE(generate_shapes<kVariable>))
    .SetInferDtypeFn(PD_INFER_DTYPE(generate_dtypes<kVariable>));

PD_BUILD_OP(safeops_generate_proposals_static)
    .Inputs(generate_inputs())
    .Outputs(proposal_outputs())
    .Attrs(generate_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "generate_proposals_static"))
    .SetInferShapeFn(PD_INFER_SHAPE(generate_shapes<kFixed>))
    .SetInferDtypeFn(PD_INFER_DTYPE(generate_dtypes<kFixed>));

PD_BUILD_OP(safeops_generate_fpn_proposals)
    .Inputs(fpn_inputs())
    .Outputs(proposal_outputs())
    .Attrs(fpn_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "generate_fpn_proposals"))
    .SetInferShapeFn(PD_INFER_SHAPE(fpn_shapes<kVariable>))
    .SetInferDtypeFn(PD_INFER_DTYPE(fpn_dtypes<kVariable>));

PD_BUILD_OP(safeops_generate_fpn_proposals_static)
    .Inputs(fpn_inputs())
    .Outputs(proposal_outputs())
    .Attrs(fpn_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "generate_fpn_proposals_static"))
    .SetInferShapeFn(PD_INFER_SHAPE(fpn_shapes<kFixed>))
    .SetInferDtypeFn(PD_INFER_DTYPE(fpn_dtypes<kFixed>));

PD_BUILD_OP(safeops_distribute_fpn_proposals)
    .Inputs({"FpnRois", "RoisNum"})
    .Outputs({"RestoreIndex", "JoinedRois", "LevelRoisNum", "LevelBounds"})
    .Attrs({"min_level: int64_t", "max_level: int64_t", "refer_level: int64_t",
            "refer_scale: float", "pixel_offset: bool", "has_rois_num: bool"})
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "distribute_fpn_proposals", "distribute_and_join"))
    .SetInferShapeFn(PD_INFER_SHAPE(distribute_shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(distribute_dtypes));

PD_BUILD_OP(safeops_collect_fpn_proposals)
    .Inputs({paddle::Vec("MultiRois"), paddle::Vec("MultiScores"), paddle::Vec("LevelRoisNum")})
    .Outputs({"Rois", "RoisNum"})
    .Attrs({"post_nms_top_n: int64_t"})
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "collect_fpn_proposals"))
    .SetInferShapeFn(PD_INFER_SHAPE(collect_shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(collect_dtypes));

PD_BUILD_OP(safeops_nms)
    .Inputs({"Boxes", "Scores", "CategoryIdxs"})
    .Outputs({"Indices"})
    .Attrs({"iou_threshold: float", "categories: std::vector<int64_t>", "top_k: int64_t",
            "has_scores: bool", "has_category_idxs: bool", "has_categories: bool"})
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "nms"))
    .SetInferShapeFn(PD_INFER_SHAPE(nms_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(nms_dtype));

// `size` comes first, because shape inference cannot take or skip a vector<int64_t> to reach it.
PD_BUILD_OP(safeops_nms_static)
    .Inputs({"Boxes", "Scores", "CategoryIdxs"})
    .Outputs({"Indices", "Count"})
    .Attrs({"size: int64_t", "iou_threshold: float", "categories: std::vector<int64_t>",
            "has_scores: bool", "has_category_idxs: bool", "has_categories: bool"})
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "nms_static"))
    .SetInferShapeFn(PD_INFER_SHAPE(nms_static_shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(nms_static_dtypes));

PD_BUILD_OP(safeops_multiclass_nms)
    .Inputs(multiclass_inputs())
    .Outputs(multiclass_outputs())
    .Attrs(multiclass_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "multiclass_nms"))
    .SetInferShapeFn(PD_INFER_SHAPE(multiclass_shapes<kVariable>))
    .SetInferDtypeFn(PD_INFER_DTYPE(multiclass_dtypes<kVariable>));

PD_BUILD_OP(safeops_multiclass_nms_static)
    .Inputs(multiclass_inputs())
    .Outputs(multiclass_outputs())
    .Attrs(multiclass_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "multiclass_nms_static"))
    .SetInferShapeFn(PD_INFER_SHAPE(multiclass_shapes<kFixed>))
    .SetInferDtypeFn(PD_INFER_DTYPE(multiclass_dtypes<kFixed>));

PD_BUILD_OP(safeops_roi_align)
    .Inputs({"X", "Boxes", "BoxesNum"})
    .Outputs({"Out"})
    .Attrs(align_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "roi_align"))
    .SetInferShapeFn(PD_INFER_SHAPE(align_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(bins_dtype));

PD_BUILD_GRAD_OP(safeops_roi_align)
    .Inputs({"X", "Boxes", "BoxesNum", paddle::Grad("Out")})
    .Outputs({paddle::Grad("X")})
    .Attrs(align_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "roi_align"));

PD_BUILD_OP(safeops_roi_pool)
    .Inputs({"X", "Boxes", "BoxesNum"})
    .Outputs({"Out"})
    .Attrs(pool_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "roi_pool"))
    .SetInferShapeFn(PD_INFER_SHAPE(pool_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(bins_dtype));

PD_BUILD_GRAD_OP(safeops_roi_pool)
    .Inputs({"X", "Boxes", "BoxesNum", paddle::Grad("Out")})
    .Outputs({paddle::Grad("X")})
    .Attrs(pool_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "roi_pool"));

PD_BUILD_OP(safeops_fpn_roi_align)
    .Inputs({paddle::Vec("Features"), "Boxes", "BoxesNum"})
    .Outputs({"Out"})
    .Attrs(fpn_align_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "fpn_roi_align"))
    .SetInferShapeFn(PD_INFER_SHAPE(fpn_align_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(fpn_align_dtype));

PD_BUILD_GRAD_OP(safeops_fpn_roi_align)
    .Inputs({paddle::Vec("Features"), "Boxes", "BoxesNum", paddle::Grad("Out")})
    .Outputs({paddle::Grad(paddle::Vec("Features"))})
    .Attrs(fpn_align_attributes())
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "fpn_roi_align"));

// Nothing flows through these. Paddle 2.6 only needs each op to have one.

PD_BUILD_GRAD_OP(safeops_generate_proposals)
    .Inputs(generate_inputs())
    .Outputs(gradients_of(generate_inputs()))
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_generate_proposals_static)
    .Inputs(generate_inputs())
    .Outputs(gradients_of(generate_inputs()))
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_generate_fpn_proposals)
    .Inputs({"ImgSize"})
    .Outputs({paddle::Grad("ImgSize")})
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_generate_fpn_proposals_static)
    .Inputs({"ImgSize"})
    .Outputs({paddle::Grad("ImgSize")})
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_distribute_fpn_proposals)
    .Inputs({"FpnRois"})
    .Outputs({paddle::Grad("FpnRois")})
    .SetKernelFn(zero_gradients);

// With an unused gradient for a list, 2.6 would keep this op and silently prune real ones.
PD_BUILD_GRAD_OP(safeops_collect_fpn_proposals)
    .Inputs({"Rois"})
    .Outputs({})
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_nms)
    .Inputs({"Boxes"})
    .Outputs({paddle::Grad("Boxes")})
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_nms_static)
    .Inputs({"Boxes"})
    .Outputs({paddle::Grad("Boxes")})
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_multiclass_nms)
    .Inputs({"Bboxes"})
    .Outputs({paddle::Grad("Bboxes")})
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_multiclass_nms_static)
    .Inputs({"Bboxes"})
    .Outputs({paddle::Grad("Bboxes")})
    .SetKernelFn(zero_gradients);
