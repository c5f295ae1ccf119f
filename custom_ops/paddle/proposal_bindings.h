// The eager door of the proposal ops.
#pragma once

#include "paddle/proposals.h"
#include "paddle/python.h"

namespace safeops::glue {

inline void define_proposals(py::module_& module) {
  define(
      module, "generate_proposals",
      +[](handle scores, handle deltas, handle image_sizes, handle anchors, handle variances,
          int64_t pre_nms_top_n, int64_t post_nms_top_n, float nms_thresh, float min_size,
          float eta, bool pixel_offset, bool pad_empty) {
        const Tensor in[] = {to_tensor(scores, "scores"), to_tensor(deltas, "bbox_deltas"),
                             to_tensor(image_sizes, "img_size"), to_tensor(anchors, "anchors"),
                             to_tensor(variances, "variances")};
        return without_gil([&] {
          return run_generate_proposals(
              in[0], in[1], in[2], in[3], in[4],
              {pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty});
        });
      });
}

}  // namespace safeops::glue
