#include "paddle/proposals.h"
#include "paddle/registration.h"

namespace safeops::glue {
namespace {

using phi::DataType;

const AllowSecondCopy kOps{"safeops_generate_proposals"};

Tensors generate_kernel(const Tensor& scores, const Tensor& deltas, const Tensor& image_sizes,
                        const Tensor& anchors, const Tensor& variances, int64_t pre_nms_top_n,
                        int64_t post_nms_top_n, float nms_thresh, float min_size, float eta,
                        bool pixel_offset, bool pad_empty) {
  return guarded("generate_proposals", [&] {
    return run_generate_proposals(
        contiguous(scores), contiguous(deltas), contiguous(image_sizes), contiguous(anchors),
        contiguous(variances),
        {pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty});
  });
}

Shapes generate_shapes(const Shape& scores, const Shape&, const Shape&, const Shape&,
                       const Shape&) {
  return {{kUnknown, 4}, {kUnknown, 1}, {scores.empty() ? 0 : scores[0]}};
}

DataTypes generate_dtypes(const DataType& scores, const DataType& deltas,
                          const DataType& image_sizes, const DataType& anchors,
                          const DataType& variances) {
  return inferred<DataTypes>("generate_proposals", 3, [&] {
    const DataType dtype = to_paddle(
        proposal_dtype(from_paddle(scores, "scores"), from_paddle(deltas, "bbox_deltas"),
                       from_paddle(image_sizes, "img_size"), from_paddle(anchors, "anchors"),
                       from_paddle(variances, "variances")));
    return DataTypes{dtype, dtype, DataType::INT32};
  });
}

constexpr auto& generate_grad_kernel = zero_gradients<Tensor, Tensor, Tensor, Tensor, Tensor>;

Names generate_inputs() { return {"Scores", "BboxDeltas", "ImgSize", "Anchors", "Variances"}; }

}  // namespace
}  // namespace safeops::glue

using namespace safeops::glue;

PD_BUILD_OP(safeops_generate_proposals)
    .Inputs(generate_inputs())
    .Outputs({"Rois", "RoiScores", "RoisNum"})
    .Attrs({"pre_nms_top_n: int64_t", "post_nms_top_n: int64_t", "nms_thresh: float",
            "min_size: float", "eta: float", "pixel_offset: bool", "pad_empty: bool"})
    .SetKernelFn(PD_KERNEL(generate_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(generate_shapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(generate_dtypes));

PD_BUILD_GRAD_OP(safeops_generate_proposals)
    .Inputs(generate_inputs())
    .Outputs(gradients_of(generate_inputs()))
    .SetKernelFn(PD_KERNEL(generate_grad_kernel));
