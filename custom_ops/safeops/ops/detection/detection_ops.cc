// The records of the proposal ops, the FPN ops and the NMS ops. None of them has a gradient.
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
  using namespace arg;
  const auto with_options = [](Arguments inputs, Arguments further) {
    inputs.insert(inputs.end(),
                  {integer("pre_nms_top_n"), integer("post_nms_top_n"), real("nms_thresh"),
                   real("min_size"), real("eta"), flag("pixel_offset"), flag("pad_empty")});
    inputs.insert(inputs.end(), further.begin(), further.end());
    return inputs;
  };
  const Arguments of_level =
      with_options({tensor("scores", kRanked), tensor("bbox_deltas"), tensor("img_size"),
                    tensor("anchors", kThresholded), tensor("variances")},
                   {});
  const Arguments of_levels =
      with_options({tensors("scores"), tensors("bbox_deltas"), tensor("img_size"),
                    tensors("anchors"), tensors("variances", kOptional)},
                   {flag("topk_after_collect")});
  const Arguments to_levels{
      tensor("fpn_rois", kThresholded), integer("min_level"), integer("max_level"),
      integer("refer_level"),           real("refer_scale"),  flag("pixel_offset"),
      tensor("rois_num", kOptional)};
  const Arguments by_class{tensor("bboxes"),
                           tensor("scores"),
                           real("score_threshold"),
                           integer("nms_top_k"),
                           integer("keep_top_k"),
                           real("nms_threshold"),
                           flag("normalized"),
                           real("nms_eta"),
                           integer("background_label"),
                           tensor("rois_num", kOptional)};
  const Argument boxes = tensor("boxes", kThresholded), threshold = real("iou_threshold"),
                 scores = tensor("scores", kOptional | kRanked),
                 classes = tensor("category_idxs", kOptional),
                 wanted = labels("categories", kOptional);
  return {
      {"generate_proposals", kProposals, of_level, run_proposals<kVariable>, {}, Op::kRounds},
      {"generate_proposals_static", kNoFamily, of_level, run_proposals<kFixed>, {}, Op::kRounds},
      {"generate_fpn_proposals",
       kNoFamily,
       of_levels,
       run_fpn_proposals<kVariable>,
       {},
       Op::kRounds},
      {"generate_fpn_proposals_static",
       kNoFamily,
       of_levels,
       run_fpn_proposals<kFixed>,
       {},
       Op::kRounds},
      {"distribute_fpn_proposals", kProposals, to_levels, run_distribute<distribute_fpn_proposals>},
      {"distribute_and_join", kNoFamily, to_levels, run_distribute<distribute_and_join>},
      {"collect_fpn_proposals",
       kProposals,
       {tensors("multi_rois"), tensors("multi_scores", kRanked), tensors("rois_num_per_level"),
        integer("post_nms_top_n")},
       run_collect},
      {"nms",
       kProposals,
       {boxes, threshold, scores, classes, wanted, integer("top_k")},
       run_nms<kVariable>},
      {"nms_static",
       kNoFamily,
       {boxes, integer("size"), threshold, scores, classes, wanted},
       run_nms<kFixed>},
      {"multiclass_nms", kHeads, by_class, run_multiclass_nms<kVariable>},
      {"multiclass_nms_static", kNoFamily, by_class, run_multiclass_nms<kFixed>},
  };
}

}  // namespace safeops
