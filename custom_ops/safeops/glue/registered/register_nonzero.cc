// The registered nonzero ops.
#include "safeops/glue/registered/registration.h"
#include "safeops/ops/nonzero/nonzero.h"

namespace safeops::glue {
namespace {

Shapes nonzero_shape(const Shape& x) { return {{kUnknown, static_cast<int64_t>(x.size())}}; }

Shapes static_shape(const Shape& x, int64_t size, int64_t) {
  return inferred<Shapes>("nonzero_static", 1, [&] {
    return Shapes{shape_of(nonzero_static_shape(static_cast<int>(x.size()), size))};
  });
}

DataTypes index_dtype(const phi::DataType&) { return {phi::DataType::INT64}; }

}  // namespace
}  // namespace safeops::glue

using namespace safeops::glue;

PD_BUILD_OP(safeops_nonzero)
    .Inputs({"X"})
    .Outputs({"Out"})
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "nonzero"))
    .SetInferShapeFn(PD_INFER_SHAPE(nonzero_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(index_dtype));

PD_BUILD_OP(safeops_nonzero_static)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"size: int64_t", "fill_value: int64_t"})
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "nonzero_static"))
    .SetInferShapeFn(PD_INFER_SHAPE(static_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(index_dtype));

PD_BUILD_GRAD_OP(safeops_nonzero)
    .Inputs({"X"})
    .Outputs({paddle::Grad("X")})
    .SetKernelFn(zero_gradients);

PD_BUILD_GRAD_OP(safeops_nonzero_static)
    .Inputs({"X"})
    .Outputs({paddle::Grad("X")})
    .SetKernelFn(zero_gradients);
