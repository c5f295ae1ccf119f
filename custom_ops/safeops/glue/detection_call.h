// The proposal ops on tensors, for both doors.
#pragma once

#include "safeops/glue/call.h"
#include "safeops/ops/detection/fpn.h"
#include "safeops/ops/detection/generate_proposals.h"
#include "safeops/ops/detection/nms.h"

namespace safeops::glue {

// The two forms of an op, as the template argument of what they share in each door.
constexpr bool kVariable = false, kFixed = true;

// The tensor that decides a list's device. An empty one may have none.
inline const Tensor& leader_of(const Tensors& tensors, const char* argument) {
  require_levels(tensors.size(), argument, tensors.size(), argument);
  for (const Tensor& tensor : tensors) {
    if (!view_of(tensor, argument).empty()) return tensor;
  }
  return tensors[0];
}

inline std::vector<View> inputs_of(const Call& call, const Tensors& tensors, const char* argument) {
  std::vector<View> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) views.push_back(call.input(tensor, argument));
  return views;
}

// Counts may be on another device than their rois.
inline std::vector<Counts> counts_of(const Tensors& tensors, const char* argument) {
  Call call(leader_of(tensors, argument), argument);
  return read_counts(call.device(), inputs_of(call, tensors, argument), argument);
}

inline Tensors run_generate_proposals(const Tensor& scores, const Tensor& deltas,
                                      const Tensor& image_sizes, const Tensor& anchors,
                                      const Tensor& variances, const ProposalOptions& options) {
  Call call(scores, "scores");
  generate_proposals(call.device(),
                     {call.first(), call.input(deltas, "bbox_deltas"),
                      call.input_or_upload(image_sizes, "img_size"), call.input(anchors, "anchors"),
                      call.input(variances, "variances")},
                     options);
  return call.take_results();
}

inline Tensors run_generate_fpn_proposals(const Tensors& scores, const Tensors& deltas,
                                          const Tensor& image_sizes, const Tensors& anchors,
                                          const Tensors& variances, const ProposalOptions& options,
                                          bool topk_after_collect) {
  Call call(leader_of(scores, "scores"), "scores");
  generate_fpn_proposals(
      call.device(),
      {inputs_of(call, scores, "scores"), inputs_of(call, deltas, "bbox_deltas"),
       call.input_or_upload(image_sizes, "img_size"), inputs_of(call, anchors, "anchors"),
       inputs_of(call, variances, "variances")},
      options, topk_after_collect);
  return call.take_results();
}

// `op` is distribute_fpn_proposals or distribute_and_join. Optional tensors may be null.
inline Tensors run_distribute(decltype(distribute_and_join)* op, const Tensor& rois,
                              const Tensor* rois_num, const DistributeOptions& options) {
  Call call(rois, "fpn_rois");
  std::optional<Counts> counts;
  if (rois_num) counts = std::move(counts_of({*rois_num}, "rois_num")[0]);
  op(call.device(), call.first(), counts, options);
  return call.take_results();
}

inline Tensors run_collect(const Tensors& rois, const Tensors& scores, const Tensors& counts,
                           int64_t post_nms_top_n) {
  Call call(leader_of(rois, "multi_rois"), "multi_rois");
  collect_fpn_proposals(call.device(), inputs_of(call, rois, "multi_rois"),
                        inputs_of(call, scores, "multi_scores"),
                        counts_of(counts, "rois_num_per_level"), post_nms_top_n);
  return call.take_results();
}

inline Tensors run_nms(const Tensor& boxes, const Tensor* scores, const Tensor* labels,
                       NmsOptions options) {
  Call call(boxes, "boxes");
  NmsInputs inputs{call.first(), {}, {}};
  if (scores) inputs.scores = call.input(*scores, "scores");
  if (labels) inputs.labels = call.input(*labels, "category_idxs");
  nms(call.device(), inputs, std::move(options));
  return call.take_results();
}

}  // namespace safeops::glue
