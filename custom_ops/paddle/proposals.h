// The proposal ops on tensors, for both doors.
#pragma once

#include "core/proposals.h"
#include "paddle/call.h"

namespace safeops::glue {

inline Tensors run_generate_proposals(const Tensor& scores, const Tensor& deltas,
                                      const Tensor& image_sizes, const Tensor& anchors,
                                      const Tensor& variances, const ProposalOptions& options) {
  Call call(scores, "scores");
  generate_proposals(
      call.device(),
      {call.first(), call.input(deltas, "bbox_deltas"), call.input(image_sizes, "img_size"),
       call.input(anchors, "anchors"), call.input(variances, "variances")},
      options);
  return call.take_results();
}

}  // namespace safeops::glue
