// The registered slices and strided reads. All of them copy, because the result of a registered op
// must not share storage with its input.
#include "safeops/glue/registered/registration.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/slice_rules.h"

namespace safeops::glue {
namespace {

using Text = const std::string&;
using IntegerShapes = const paddle::optional<Shapes>&;

DataTypes dtype_of_x(const phi::DataType& x, const paddle::optional<DataTypes>&) { return {x}; }

// A shape attribute, with kUnknown for the sizes that tensors give.
Dims static_shape(Text shape) {
  element_count(constant_integers(shape, 1));
  return constant_integers(shape, kUnknown);
}

// Both slice ops have the attributes of strided_slice.
template <bool kStrided>
Shapes slice_shape(const Shape& x, IntegerShapes, Text axes, Text starts, Text ends, Text strides) {
  return inferred<Shapes>(kStrided ? "strided_slice" : "slice", 1, [&] {
    const Slices known{constant_integers(axes, 0), constant_integers(starts, 0),
                       constant_integers(ends, 0), constant_integers(strides, 1)};
    Layout input{dims_of(x), Dims::filled(static_cast<int>(x.size()), 0)};
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (x[axis] < 0) input.shape[axis] = 0;
    }
    Dims result = slice_layout(input, known).shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (x[axis] < 0) result[axis] = kUnknown;
    }
    // A bound comes from a tensor if it follows its stand-in.
    const Dims sliced = normalize_axes(known.axes, input.rank(), "axes");
    for (Text bounds : {starts, ends, strides}) {
      const Dims with_zeros = constant_integers(bounds, 0),
                 with_ones = constant_integers(bounds, 1);
      for (int i = 0; i < sliced.size(); ++i) {
        if (with_zeros[i] != with_ones[i]) result[static_cast<int>(sliced[i])] = kUnknown;
      }
    }
    return Shapes{shape_of(result)};
  });
}

Shapes strided_shape(const Shape&, IntegerShapes, Text shape, Text, Text) {
  return inferred<Shapes>("strided_read", 1, [&] { return Shapes{shape_of(static_shape(shape))}; });
}

Shapes broadcast_shape(const Shape& x, IntegerShapes, Text shape) {
  return inferred<Shapes>("broadcast_read", 1, [&] {
    const Dims result = static_shape(shape);
    require_broadcastable(dims_of(x), result, "x");
    return Shapes{shape_of(result)};
  });
}

Reduction reduction_of(Text axis, Text op, bool keepdim) {
  return {constant_integers(axis, 0), parse_reduce_op(op), keepdim};
}

Shapes reduce_shape(const Shape& x, Text axis, Text op, bool keepdim) {
  return inferred<Shapes>("reduce_read", 1, [&] {
    return Shapes{shape_of(reduction_of(axis, op, keepdim).result_shape(dims_of(x)))};
  });
}

DataTypes reduce_dtype(const phi::DataType& x, Text axis, Text op, bool keepdim) {
  return inferred<DataTypes>("reduce_read", 1, [&] {
    return DataTypes{to_paddle(reduction_of(axis, op, keepdim).result_dtype(from_paddle(x, "x")))};
  });
}

const std::string kOutGrad = paddle::Grad("Out"), kXGrad = paddle::Grad("X");
const std::string kOutGradGrad = paddle::Grad(kOutGrad), kXGradGrad = paddle::Grad(kXGrad);

Names slice_attrs() {
  return {"axes: std::string", "starts: std::string", "ends: std::string", "strides: std::string"};
}
Names layout_attrs() {
  return {"shape: std::string", "strides: std::string", "offset: std::string"};
}
Names broadcast_attrs() { return {"shape: std::string"}; }
Names reduce_attrs() { return {"axis: std::string", "op: std::string", "keepdim: bool"}; }

}  // namespace
}  // namespace safeops::glue

using namespace safeops::glue;

PD_BUILD_OP(safeops_contiguous)
    .Inputs({"X"})
    .Outputs({"Out"})
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "contiguous"));

PD_BUILD_GRAD_OP(safeops_contiguous)
    .Inputs({kOutGrad})
    .Outputs({kXGrad})
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "contiguous"));

PD_BUILD_DOUBLE_GRAD_OP(safeops_contiguous)
    .Inputs({kXGradGrad})
    .Outputs({kOutGradGrad})
    .SetKernelFn(SAFEOPS_KERNEL(kSecond, "contiguous"));

PD_BUILD_OP(safeops_slice)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(slice_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "slice", "strided_slice"))
    .SetInferShapeFn(PD_INFER_SHAPE(slice_shape<false>))
    .SetInferDtypeFn(PD_INFER_DTYPE(dtype_of_x));

PD_BUILD_GRAD_OP(safeops_slice)
    .Inputs({"X", kOutGrad, kIntegers})
    .Outputs({kXGrad})
    .Attrs(slice_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "slice", "strided_slice"));

PD_BUILD_DOUBLE_GRAD_OP(safeops_slice)
    .Inputs({"X", kXGradGrad, kIntegers})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(slice_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kSecond, "slice", "strided_slice"));

PD_BUILD_OP(safeops_strided_slice)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(slice_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "strided_slice"))
    .SetInferShapeFn(PD_INFER_SHAPE(slice_shape<true>))
    .SetInferDtypeFn(PD_INFER_DTYPE(dtype_of_x));

PD_BUILD_GRAD_OP(safeops_strided_slice)
    .Inputs({"X", kOutGrad, kIntegers})
    .Outputs({kXGrad})
    .Attrs(slice_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "strided_slice"));

PD_BUILD_DOUBLE_GRAD_OP(safeops_strided_slice)
    .Inputs({"X", kXGradGrad, kIntegers})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(slice_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kSecond, "strided_slice"));

PD_BUILD_OP(safeops_strided_read)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(layout_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "strided_read"))
    .SetInferShapeFn(PD_INFER_SHAPE(strided_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(dtype_of_x));

PD_BUILD_GRAD_OP(safeops_strided_read)
    .Inputs({"X", kOutGrad, kIntegers})
    .Outputs({kXGrad})
    .Attrs(layout_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "strided_read"));

PD_BUILD_DOUBLE_GRAD_OP(safeops_strided_read)
    .Inputs({"X", kXGradGrad, kIntegers})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(layout_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kSecond, "strided_read"));

PD_BUILD_OP(safeops_broadcast_read)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(broadcast_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "broadcast_read"))
    .SetInferShapeFn(PD_INFER_SHAPE(broadcast_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(dtype_of_x));

PD_BUILD_GRAD_OP(safeops_broadcast_read)
    .Inputs({"X", kOutGrad, kIntegers})
    .Outputs({kXGrad})
    .Attrs(broadcast_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "broadcast_read"));

PD_BUILD_DOUBLE_GRAD_OP(safeops_broadcast_read)
    .Inputs({"X", kXGradGrad, kIntegers})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(broadcast_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kSecond, "broadcast_read"));

PD_BUILD_OP(safeops_reduce_read)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs(reduce_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kForward, "reduce_read"))
    .SetInferShapeFn(PD_INFER_SHAPE(reduce_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(reduce_dtype));

PD_BUILD_GRAD_OP(safeops_reduce_read)
    .Inputs({"X", kOutGrad})
    .Outputs({kXGrad})
    .Attrs(reduce_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kGradient, "reduce_read"));

PD_BUILD_DOUBLE_GRAD_OP(safeops_reduce_read)
    .Inputs({"X", kXGradGrad})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(reduce_attrs())
    .SetKernelFn(SAFEOPS_KERNEL(kSecond, "reduce_read"));
