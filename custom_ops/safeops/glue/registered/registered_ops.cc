// The table of the registered ops, with what their records do not say: how their results are named
// and inferred. All of them copy, since a result must not share storage with an input.
#include "safeops/glue/registered/inference.h"
#include "safeops/ops/detection/fpn.h"
#include "safeops/ops/detection/generate_proposals.h"
#include "safeops/ops/detection/multiclass_nms.h"
#include "safeops/ops/detection/nms.h"
#include "safeops/ops/indexing/constant.h"
#include "safeops/ops/indexing/subscript.h"
#include "safeops/ops/nonzero/nonzero.h"
#include "safeops/ops/roi/roi.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/slice_rules.h"

namespace safeops::glue {
namespace {

using phi::DataType;

// The two forms of an op: with results as long as the data makes them, or padded to a fixed shape.
constexpr bool kVariable = false, kFixed = true;

Shapes one(const Dims& shape) { return Shapes(1, shape_of(shape)); }
int64_t first_size(const Dims& shape) { return shape.size() ? shape[0] : 0; }

template <DataType... kDTypes>
DataTypes fixed_dtypes(Inference&) {
  return {kDTypes...};
}

Shapes shape_of_x(Inference& call) { return call.shapes("x"); }
Shapes nonzero_shape(Inference& call) { return one({kUnknown, call.shape("x").size()}); }

Shapes padded_nonzero_shape(Inference& call) {
  return one(nonzero_static_shape(call.shape("x").size(), call.integer("size")));
}

template <bool kStrided>
Shapes slice_shape(Inference& call) {
  const auto slices_with = [&](int64_t stand_in) {
    Slices slices{call.integers("axes"),
                  call.integers("starts", stand_in),
                  call.integers("ends", stand_in),
                  {}};
    slices.steps =
        kStrided ? call.integers("strides", stand_in) : Dims::filled(slices.axes.size(), 1);
    return slices;
  };
  const Slices known = slices_with(1), other = slices_with(2);
  const Dims x = call.shape("x");
  Layout input{x, Dims::filled(x.size(), 0)};
  for (int axis = 0; axis < x.size(); ++axis) {
    if (x[axis] < 0) input.shape[axis] = 0;
  }
  Dims result = slice_layout(input, known).shape;
  for (int axis = 0; axis < x.size(); ++axis) {
    if (x[axis] < 0) result[axis] = kUnknown;
  }
  // A bound comes from a tensor if it follows its stand-in.
  const Dims sliced = normalize_axes(known.axes, x.size(), "axes");
  for (int i = 0; i < sliced.size(); ++i) {
    if (known.starts[i] != other.starts[i] || known.ends[i] != other.ends[i] ||
        known.steps[i] != other.steps[i]) {
      result[static_cast<int>(sliced[i])] = kUnknown;
    }
  }
  return one(result);
}

Shapes given_shape(Inference& call) {
  element_count(call.integers("shape", 1));  // checks the sizes
  return one(call.integers("shape", kUnknown));
}

Shapes broadcast_shape(Inference& call) {
  const Shapes result = given_shape(call);
  require_broadcastable(call.shape("x"), dims_of(result[0]), "x");
  return result;
}

Reduction reduction_of(Inference& call) {
  return {call.integers("axis"), parse_reduce_op(call.text("op")), call.flag("keepdim")};
}
Shapes reduce_shape(Inference& call) {
  return one(reduction_of(call).result_shape(call.shape("x")));
}
DataTypes reduce_dtype(Inference& call) {
  return {to_paddle(reduction_of(call).result_dtype(call.dtype("x")))};
}

Shapes getitem_shape(Inference& call) {
  return one(inferred_shape(call.shape("x"), call.index("index")));
}

Shapes setitem_shape(Inference& call) {
  assigned_shape(call.shape("value"), inferred_shape(call.shape("x"), call.index("index")));
  return call.shapes("x");
}

Shapes selection_shape(Inference& call) {
  common_shape(call.shape("x"), call.shape("mask"), "x and mask");
  return one({kUnknown});
}

DataTypes selection_dtype(Inference& call) {
  return require_mask(call.dtype("mask")), call.dtypes("x");
}

DataTypes constant_dtype(Inference& call) { return {to_paddle(parse_dtype(call.text("dtype")))}; }

// The dtype of the boxes of an op that takes them, or their first level, as this input.
DataType box_dtype(Inference& call, const char* role) {
  require_levels(call.dtypes(role).size(), role, call.dtypes(role).size(), role);
  return to_paddle(arithmetic_dtype(call.dtype(role), role));
}

template <bool kFixedShape>
Shapes proposal_shapes(Inference& call) {
  // An empty level may have any shape, so it gives the batch only if there is no other.
  const Shapes levels = call.shapes("scores");
  const auto full = std::find_if(levels.begin(), levels.end(),
                                 [](const Shape& s) { return !dims_of(s).contains(0); });
  const int64_t images =
      levels.empty() ? 0 : first_size(dims_of(full == levels.end() ? levels[0] : *full));
  if (!kFixedShape) return {{kUnknown, 4}, {kUnknown, 1}, {images}};
  const int64_t rows = call.integer("post_nms_top_n");
  validate_rows_per_image(rows);
  return {{images, rows, 4}, {images, rows, 1}, {images}};
}

DataTypes proposal_dtypes(Inference& call) {
  const DataType dtype = to_paddle(proposal_dtype(call.dtype("scores"), call.dtype("bbox_deltas"),
                                                  call.dtype("img_size"), call.dtype("anchors"),
                                                  call.dtype("variances")));
  return {dtype, dtype, DataType::INT32};
}

DataTypes fpn_proposal_dtypes(Inference& call) {
  return {box_dtype(call, "scores"), box_dtype(call, "scores"), DataType::INT32};
}

int64_t counted_images(Inference& call) {
  return call.has("rois_num") && call.shape("rois_num").size() ? call.shape("rois_num")[0] : 1;
}

Shapes distribute_shapes(Inference& call) {
  const DistributeOptions options{call.integer("min_level"), call.integer("max_level"),
                                  call.integer("refer_level"), call.real("refer_scale"),
                                  call.flag("pixel_offset")};
  options.validate();
  const int64_t rows = first_size(call.shape("fpn_rois"));
  return {{rows, 1}, {rows, 4}, {options.levels(), counted_images(call)}, {options.levels() + 1}};
}

DataTypes distribute_dtypes(Inference& call) {
  return {DataType::INT32, box_dtype(call, "fpn_rois"), DataType::INT32, DataType::INT32};
}

Shapes collect_shapes(Inference& call) {
  const Shapes counts = call.shapes("rois_num_per_level");
  return {{kUnknown, 4}, {counts.empty() || counts[0].empty() ? 1 : counts[0][0]}};
}

DataTypes collect_dtypes(Inference& call) {
  return {box_dtype(call, "multi_rois"), DataType::INT32};
}

Shapes nms_shape(Inference&) { return one({kUnknown}); }
Shapes padded_nms_shapes(Inference& call) {
  return {shape_of(nms_static_shape(call.integer("size"))), {1}};
}

template <bool kFixedShape>
Shapes multiclass_shapes(Inference& call) {
  constexpr int64_t kColumns = MulticlassResults::kColumns;
  const Dims scores = call.shape("scores");
  const int64_t images = scores.size() == 3 ? scores[0] : counted_images(call);
  if (!kFixedShape) return {{kUnknown, kColumns}, {kUnknown, 1}, {images}};
  const int64_t rows = call.integer("keep_top_k");
  validate_fixed_keep_top_k(rows);
  return {{images, rows, kColumns}, {images, rows, 1}, {images}};
}

DataTypes multiclass_dtypes(Inference& call) {
  return {box_dtype(call, "bboxes"), DataType::INT32, DataType::INT32};
}

template <bool kHasLevels>
Shapes bins_shape(Inference& call) {
  const Shapes maps = call.shapes(kHasLevels ? "features" : "x");
  const int64_t channels = !maps.empty() && maps[0].size() == 4 ? maps[0][1] : kUnknown;
  return one(pooled_shape(first_size(call.shape("boxes")), channels, call.integers("output_size")));
}

RegisteredOp read_op(const char* name, Shapes (*shapes)(Inference&)) {
  return RegisteredOp(name).with_shapes(shapes).with_second_order();
}

RegisteredOp constant_op(const char* name) {
  return RegisteredOp(name, "constant").with_shapes(given_shape).with_dtypes(constant_dtype);
}

RegisteredOp proposal_op(const char* name, Shapes (*shapes)(Inference&), bool has_levels) {
  RegisteredOp op(name);
  return op.with_outputs({"Rois", "RoiScores", "RoisNum"})
      .with_shapes(shapes)
      .with_dtypes(has_levels ? fpn_proposal_dtypes : proposal_dtypes)
      .with_gradient_inputs(has_levels ? Names{"ImgSize"} : op.inputs);
}

RegisteredOp multiclass_op(const char* name, Shapes (*shapes)(Inference&)) {
  return RegisteredOp(name)
      .with_outputs({"Out", "Index", "NmsRoisNum"})
      .with_shapes(shapes)
      .with_dtypes(multiclass_dtypes);
}

RegisteredOp roi_op(const char* name, Shapes (*shapes)(Inference&)) {
  RegisteredOp op(name);
  return op.with_shapes(shapes).with_gradient_inputs(
      {op.inputs[0], "Boxes", "BoxesNum", paddle::Grad("Out")});
}

// Built once, so it is compiled for size.
[[gnu::cold]] std::vector<RegisteredOp> table() {
  using R = RegisteredOp;
  using paddle::Vec;
  constexpr auto positions = fixed_dtypes<DataType::INT64>;
  return {
      R("nonzero").with_shapes(nonzero_shape).with_dtypes(positions),
      R("nonzero_static").with_shapes(padded_nonzero_shape).with_dtypes(positions),

      read_op("contiguous", shape_of_x).with_gradient_inputs({paddle::Grad("Out")}),
      read_op("slice", slice_shape<false>).with_attributes(R("strided_slice").attributes),
      read_op("strided_slice", slice_shape<true>),
      read_op("strided_read", given_shape),
      read_op("broadcast_read", broadcast_shape),
      read_op("reduce_read", reduce_shape)
          .with_dtypes(reduce_dtype)
          .with_attributes({"axis: std::string", "op: std::string", "keepdim: bool"}),

      R("getitem").with_shapes(getitem_shape),
      R("setitem").with_shapes(setitem_shape),
      R("masked_select").with_shapes(selection_shape).with_dtypes(selection_dtype),
      // Paddle's pass for mixed precision takes any attribute named `dtype` for an integer.
      constant_op("literal").with_attributes(
          {"element_type: std::string", "shape: std::string", "hex: std::string"}),
      constant_op("constant"),  // the same, as models of formats 0.1.0 and 0.2.0 hold it

      R::shared("gather", {"X", "Index"},
                {"axis: std::string", "broadcast: bool", "mode: std::string"}),
      R::shared(
          "scatter", {"X", "Value", "Index"},
          {"axis: std::string", "broadcast: bool", "reduce: std::string", "include_self: bool"}),
      R::shared("index_put", {"X", "Value", kIndicesInput},
                {"subscript: std::string", "reduce: std::string"}),
      R::shared("rearrange", {"X", kIntegersInput},
                {"arguments: std::string", "axis: std::string"}),

      proposal_op("generate_proposals", proposal_shapes<kVariable>, false),
      proposal_op("generate_proposals_static", proposal_shapes<kFixed>, false),
      proposal_op("generate_fpn_proposals", proposal_shapes<kVariable>, true),
      proposal_op("generate_fpn_proposals_static", proposal_shapes<kFixed>, true),
      R("distribute_fpn_proposals", "distribute_and_join")
          .with_outputs({"RestoreIndex", "JoinedRois", "LevelRoisNum", "LevelBounds"})
          .with_shapes(distribute_shapes)
          .with_dtypes(distribute_dtypes),
      // With an unused gradient for a list, Paddle 2.6 would silently prune real ones.
      R("collect_fpn_proposals")
          .with_inputs({Vec("MultiRois"), Vec("MultiScores"), Vec("LevelRoisNum")})
          .with_outputs({"Rois", "RoisNum"})
          .with_shapes(collect_shapes)
          .with_dtypes(collect_dtypes)
          .with_gradient_inputs({"Rois"}),
      R("nms").with_outputs({"Indices"}).with_shapes(nms_shape).with_dtypes(positions),
      R("nms_static")
          .with_outputs({"Indices", "Count"})
          .with_shapes(padded_nms_shapes)
          .with_dtypes(fixed_dtypes<DataType::INT64, DataType::INT32>),
      multiclass_op("multiclass_nms", multiclass_shapes<kVariable>),
      multiclass_op("multiclass_nms_static", multiclass_shapes<kFixed>),

      roi_op("roi_align", bins_shape<false>),
      roi_op("roi_pool", bins_shape<false>),
      roi_op("fpn_roi_align", bins_shape<true>),
  };
}

}  // namespace

const std::vector<RegisteredOp>& registered_ops() {
  static const auto& ops = *new std::vector<RegisteredOp>(table());  // kernels may run at exit
  return ops;
}

}  // namespace safeops::glue
