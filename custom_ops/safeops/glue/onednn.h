// Tensors in oneDNN's blocked layouts. The default CPU Predictor of Paddle 3 hands a convolution's
// result to a registered op in such a layout, which no strides describe.
#pragma once

#include "safeops/glue/tensors.h"

namespace safeops::glue {

inline bool is_blocked(const Tensor& tensor) {
  return tensor.defined() && tensor.is_dense_tensor() && tensor.layout() == phi::DataLayout::ONEDNN;
}

// Whether oneDNN's tensors list their axes in another order than the running model does, as they do
// in a model with NHWC convolutions.
bool onednn_reorders_axes();

// A row-major copy of such a tensor. Throws if this Paddle has no function that makes one.
Tensor unblocked(const Tensor& tensor, const char* argument);

}  // namespace safeops::glue
