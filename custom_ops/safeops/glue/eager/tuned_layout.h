// Layout autotuning. With it on, Paddle may store a 4-D tensor as NHWC while its `shape` goes on
// saying NCHW, or the other way round. Indices refer to the shape that the user sees.
#pragma once

#include "safeops/glue/eager/python.h"
#include "safeops/glue/gpu.h"

#include "paddle/common/ddim.h"

namespace safeops::glue {

// For each axis that Python shows, the axis that is stored. None if the two orders agree.
//
// The tuner's state is private, so this asks Python for the shape of a [1, 2, 3, 4] tensor that has
// the same tag.
inline std::optional<Dims> shown_axes(const Tensor& tensor) {
  if (!tensor.is_dense_tensor() || tensor.dims().size() != 4) return std::nullopt;
  // NCHW is also the tag of every ordinary tensor, and is spared the question where no tuner can
  // run.
  const bool is_nhwc = tensor.layout() == phi::DataLayout::NHWC;
  if (!is_nhwc && !(tensor.layout() == phi::DataLayout::NCHW && is_built_with_cuda())) {
    return std::nullopt;
  }
  static handle probes[2];
  handle& probe = probes[is_nhwc];
  if (!probe) {
    const Tensor tagged = allocate(DType::kUInt8, {1, 2, 3, 4}, phi::CPUPlace());
    set_data_format(tagged, tensor.layout());
    probe = to_python(tagged).release();
  }
  Dims axes = to_integers(probe.attr("shape"), "shape");
  for (int i = 0; i < axes.size(); ++i) --axes[i];
  return axes == Dims{0, 1, 2, 3} ? std::nullopt : std::optional(axes);
}

// Retags a new tensor if Python would otherwise show its axes in another order.
inline void show_as_stored(const Tensor& tensor) {
  if (!shown_axes(tensor)) return;
  const bool is_nhwc = tensor.layout() == phi::DataLayout::NHWC;
  set_data_format(tensor, is_nhwc ? phi::DataLayout::NCHW : phi::DataLayout::NHWC);
}

}  // namespace safeops::glue
