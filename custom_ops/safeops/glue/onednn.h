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
// Any NHWC graph turns that on for its thread, and may leave it on for the next model.
void keep_order_of_axes();

// Whether such a tensor lies in row-major order all the same, as does any that a plain op has made.
// False where that cannot be learnt.
bool is_row_major(const Tensor& tensor);

// Such a tensor in row-major order, which is a copy unless it lies so already. Throws if this
// Paddle has no function that makes one.
Tensor unblocked(const Tensor& tensor, const char* argument);

}  // namespace safeops::glue
