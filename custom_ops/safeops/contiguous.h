// Public header: safeops::contiguous, which makes a dense tensor from any view on every supported
// Paddle. It is for other people's custom ops and needs no library; see docs/writing-ops.md.
#pragma once

#include "paddle/phi/api/include/api.h"
#include "paddle/phi/core/dense_tensor.h"

namespace safeops {
namespace detail {

// Chosen where Tensor::contiguous exists. It takes the handle by value, because that method is not
// const on Paddle 3.0.
template <class Tensor>
auto dense_copy(Tensor view, int) -> decltype(view.contiguous()) {
  return view.contiguous();
}

// Chosen on Paddle 2.6, which has no such method. Paddle makes the inputs of its own ops dense, so
// `assign` gives a dense copy.
template <class Tensor>
Tensor dense_copy(Tensor view, long) {
  return paddle::experimental::assign(view);
}

}  // namespace detail

// Returns `x` if its elements lie in row-major order without gaps, and otherwise such a copy on the
// same device. Either way the data may be aligned to no more than one element.
inline paddle::Tensor contiguous(const paddle::Tensor& x) {
  if (!x.defined() || !x.is_dense_tensor() || x.numel() == 0) return x;
  const auto& dense = *static_cast<const phi::DenseTensor*>(x.impl().get());
  return dense.meta().is_contiguous() ? x : detail::dense_copy(x, 0);
}

}  // namespace safeops
