// The arguments of the proposal ops, the FPN ops and the NMS ops. None of them has a gradient.
#include "safeops/ops/detection/fpn.h"
#include "safeops/ops/detection/generate_proposals.h"
#include "safeops/ops/detection/multiclass_nms.h"
#include "safeops/ops/detection/nms.h"
#include "safeops/ops/op.h"

namespace safeops {
namespace {

// The two forms of an op: with results as long as the data makes them, or padded to a fixed shape.
constexpr bool kVariable = false, kFixed = true;

ProposalOptions read_proposal_options(OpCall& call, bool fixed_shape) {
  return {call.integer("pre_nms_top_n"),
          call.integer("post_nms_top_n"),
          call.real("nms_thresh"),
          call.real("min_size"),
          call.real("eta"),
          call.flag("pixel_offset"),
          call.flag("pad_empty"),
          fixed_shape};
}

template <bool kFixedShape>
void run_proposals(OpCall& call) {
  const ProposalInputs inputs{call.tensor("scores"), call.tensor("bbox_deltas"),
                              call.tensor("img_size"), call.tensor("anchors"),
                              call.tensor("variances")};
  const ProposalOptions options = read_proposal_options(call, kFixedShape);
  generate_proposals(call.device(), inputs, options);
}

template <bool kFixedShape>
void run_fpn_proposals(OpCall& call) {
  FpnInputs inputs{call.tensors("scores"),
                   call.tensors("bbox_deltas"),
                   call.tensor("img_size"),
                   call.tensors("anchors"),
                   {}};
  if (call.has("variances")) {
    inputs.variances = call.tensors("variances");
    require_levels(inputs.variances.size(), "variances", inputs.scores.size(), "scores");
  }
  const ProposalOptions options = read_proposal_options(call, kFixedShape);
  const bool topk_after_collect = call.flag("topk_after_collect");
  generate_fpn_proposals(call.device(), inputs, options, topk_after_collect);
}

template <decltype(distribute_fpn_proposals) Distribute>
void run_distribute(OpCall& call) {
  const View rois = call.tensor("fpn_rois");
  std::optional<Counts> counts;
  if (call.has("rois_num")) counts = std::move(call.counts("rois_num", false)[0]);
  const DistributeOptions options{call.integer("min_level"), call.integer("max_level"),
                                  call.integer("refer_level"), call.real("refer_scale"),
                                  call.flag("pixel_offset")};
  Distribute(call.device(), rois, counts, options);
}

void run_collect(OpCall& call) {
  const std::vector<View> rois = call.tensors("multi_rois"), scores = call.tensors("multi_scores");
  const std::vector<Counts> counts = call.counts("rois_num_per_level", true);
  const int64_t wanted = call.integer("post_nms_top_n");
  collect_fpn_proposals(call.device(), rois, scores, counts, wanted);
}

template <bool kFixedShape>
void run_nms(OpCall& call) {
  NmsInputs inputs{call.tensor("boxes"), {}, {}};
  if (call.has("scores")) inputs.scores = call.tensor("scores");
  if (call.has("category_idxs")) inputs.labels = call.tensor("category_idxs");
  NmsOptions options{call.real("iou_threshold"), std::nullopt,
                     call.integer(kFixedShape ? "size" : "top_k"), kFixedShape};
  if (call.has("categories")) options.categories = call.labels("categories");
  nms(call.device(), inputs, std::move(options));
}

template <bool kFixedShape>
void run_multiclass_nms(OpCall& call) {
  MulticlassInputs inputs{call.tensor("bboxes"), call.tensor("scores"), {}};
  if (call.has("rois_num")) inputs.counts = std::move(call.counts("rois_num", false)[0]);
  const MulticlassOptions options{call.real("score_threshold"),     call.integer("nms_top_k"),
                                  call.integer("keep_top_k"),       call.real("nms_threshold"),
                                  call.flag("normalized"),          call.real("nms_eta"),
                                  call.integer("background_label"), kFixedShape};
  multiclass_nms(call.device(), inputs, options);
}

}  // namespace

std::vector<Op> detection_ops() {
  return {
      {"generate_proposals", run_proposals<kVariable>},
      {"generate_proposals_static", run_proposals<kFixed>},
      {"generate_fpn_proposals", run_fpn_proposals<kVariable>},
      {"generate_fpn_proposals_static", run_fpn_proposals<kFixed>},
      {"distribute_fpn_proposals", run_distribute<distribute_fpn_proposals>},
      {"distribute_and_join", run_distribute<distribute_and_join>},
      {"collect_fpn_proposals", run_collect},
      {"nms", run_nms<kVariable>},
      {"nms_static", run_nms<kFixed>},
      {"multiclass_nms", run_multiclass_nms<kVariable>},
      {"multiclass_nms_static", run_multiclass_nms<kFixed>},
  };
}

}  // namespace safeops
