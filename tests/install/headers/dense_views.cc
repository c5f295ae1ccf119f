// An op that makes a view in C++, where Paddle does not copy it first.
#include "safeops/contiguous.h"

#include <cstring>

#include "paddle/extension.h"

std::vector<paddle::Tensor> reversed_transpose(const paddle::Tensor& x) {
  PD_CHECK(safeops::contiguous(x).data() == x.data(), "a dense tensor was copied");
  const paddle::Tensor view = paddle::experimental::strided_slice(
      paddle::experimental::transpose(x, {2, 0, 1}), {0}, {3}, {0}, {-1});
  const paddle::Tensor dense = safeops::contiguous(view);
  const auto& meta = static_cast<const phi::DenseTensor*>(view.impl().get())->meta();
  PD_CHECK(!meta.is_contiguous(), "the view must stay a view");

  paddle::Tensor bytes = paddle::experimental::empty(dense.shape(), x.dtype(), x.place());
  std::memcpy(bytes.data(), dense.data(), dense.numel() * phi::SizeOf(x.dtype()));
  return {bytes};
}

PD_BUILD_OP(reversed_transpose)
    .Inputs({"X"})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(reversed_transpose));
