// The eager door of the proposal ops.
#pragma once

#include "safeops/glue/detection_call.h"
#include "safeops/glue/eager/python.h"

namespace safeops::glue {

inline Tensors to_tensors(handle value, const char* argument) {
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) {
    fail_type(argument, "a list of Tensors", value);
  }
  Tensors tensors;
  for (handle entry : value) tensors.push_back(to_tensor(entry, argument));
  return tensors;
}

// A tensor or None.
class OptionalTensor {
 public:
  OptionalTensor(handle value, const char* argument) {
    if (!value.is_none()) tensor_ = to_tensor(value, argument);
  }
  const Tensor* get() const { return tensor_ ? &*tensor_ : nullptr; }

 private:
  std::optional<Tensor> tensor_;
};

inline std::vector<int64_t> to_categories(handle value) {
  std::vector<int64_t> labels;
  for (handle entry : value) labels.push_back(to_integer(entry, "categories"));
  return labels;
}

template <bool kFixedShape>
Tensors eager_proposals(handle scores, handle deltas, handle image_sizes, handle anchors,
                        handle variances, int64_t pre_nms_top_n, int64_t post_nms_top_n,
                        float nms_thresh, float min_size, float eta, bool pixel_offset,
                        bool pad_empty) {
  const Tensor in[] = {to_tensor(scores, "scores"), to_tensor(deltas, "bbox_deltas"),
                       to_tensor(image_sizes, "img_size"), to_tensor(anchors, "anchors"),
                       to_tensor(variances, "variances")};
  return without_gil([&] {
    return run_generate_proposals(in[0], in[1], in[2], in[3], in[4],
                                  {pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta,
                                   pixel_offset, pad_empty, kFixedShape});
  });
}

template <bool kFixedShape>
Tensors eager_fpn_proposals(handle scores, handle deltas, handle image_sizes, handle anchors,
                            handle variances, int64_t pre_nms_top_n, int64_t post_nms_top_n,
                            float nms_thresh, float min_size, float eta, bool pixel_offset,
                            bool pad_empty, bool topk_after_collect) {
  const Tensors in[] = {to_tensors(scores, "scores"), to_tensors(deltas, "bbox_deltas"),
                        to_tensors(anchors, "anchors"),
                        variances.is_none() ? Tensors{} : to_tensors(variances, "variances")};
  if (!variances.is_none()) require_levels(in[3].size(), "variances", in[0].size(), "scores");
  const Tensor sizes = to_tensor(image_sizes, "img_size");
  return without_gil([&] {
    return run_generate_fpn_proposals(in[0], in[1], sizes, in[2], in[3],
                                      {pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta,
                                       pixel_offset, pad_empty, kFixedShape},
                                      topk_after_collect);
  });
}

template <bool kFixedShape>
Tensors eager_nms(handle boxes, handle scores, handle labels, handle iou_threshold,
                  handle categories, handle limit) {
  const Tensor first = to_tensor(boxes, "boxes");
  const OptionalTensor in[] = {{scores, "scores"}, {labels, "category_idxs"}};
  NmsOptions options{to_float(iou_threshold, "iou_threshold"), std::nullopt,
                     to_integer(limit, kFixedShape ? "size" : "top_k"), kFixedShape};
  if (!categories.is_none()) options.categories = to_categories(categories);
  return without_gil([&] { return run_nms(first, in[0].get(), in[1].get(), std::move(options)); });
}

inline void define_proposals(py::module_& module) {
  define(module, "generate_proposals", eager_proposals<kVariable>);
  define(module, "generate_proposals_static", eager_proposals<kFixed>);
  define(module, "generate_fpn_proposals", eager_fpn_proposals<kVariable>);
  define(module, "generate_fpn_proposals_static", eager_fpn_proposals<kFixed>);
  define(module, "nms", eager_nms<kVariable>);
  define(module, "nms_static", eager_nms<kFixed>);
  define(
      module, "distribute_fpn_proposals",
      +[](handle fpn_rois, handle rois_num, handle min_level, handle max_level, handle refer_level,
          handle refer_scale, bool pixel_offset) {
        const Tensor rois = to_tensor(fpn_rois, "fpn_rois");
        const OptionalTensor counts(rois_num, "rois_num");
        const DistributeOptions options{to_integer(min_level, "min_level"),
                                        to_integer(max_level, "max_level"),
                                        to_integer(refer_level, "refer_level"),
                                        to_float(refer_scale, "refer_scale"), pixel_offset};
        return without_gil(
            [&] { return run_distribute(distribute_fpn_proposals, rois, counts.get(), options); });
      });
  define(
      module, "collect_fpn_proposals",
      +[](handle rois, handle scores, handle counts, handle post_nms_top_n) {
        const Tensors in[] = {to_tensors(rois, "multi_rois"), to_tensors(scores, "multi_scores"),
                              to_tensors(counts, "rois_num_per_level")};
        const int64_t wanted = to_integer(post_nms_top_n, "post_nms_top_n");
        return without_gil([&] { return run_collect(in[0], in[1], in[2], wanted); });
      });
}

}  // namespace safeops::glue
