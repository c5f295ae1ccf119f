// The registered slices and strided reads. All are linear in X, or piecewise so, which makes each
// op's second-order gradient the op itself.
#include "safeops/glue/registered/registration.h"
#include "safeops/ops/strided/reads_grad.h"
#include "safeops/tensor/broadcast.h"

namespace safeops::glue {
namespace {

using Text = const std::string&;
using Integers = const IntegerLists::OptionalTensors&;
using IntegerShapes = const IntegerLists::OptionalShapes&;

const AllowSecondCopy kOps{"safeops_contiguous",     "safeops_slice",
                           "safeops_strided_slice",  "safeops_strided_read",
                           "safeops_broadcast_read", "safeops_reduce_read"};

Dims shape_of_tensor(const Tensor& tensor) { return dims_of(tensor.shape()); }

DataTypes dtype_of_x(const phi::DataType& x, const IntegerLists::OptionalDataTypes&) { return {x}; }

// A shape attribute, with kUnknown for the sizes that tensors give.
Dims static_shape(Text shape) {
  element_count(IntegerLists::constants(shape, 1));
  return IntegerLists::constants(shape, kUnknown);
}

// Always copies, because a registered op's output must not share storage with its input.
Tensors contiguous_kernel(const Tensor& x) {
  return guarded("contiguous", [&] { return run(safeops::contiguous, contiguous(x)); });
}

// slice is strided_slice with steps of 1, under its own name.
template <bool kStrided>
struct SliceOp {
  static constexpr const char* kName = kStrided ? "strided_slice" : "slice";

  static Slices slices(Integers integers, Text axes, Text starts, Text ends, Text strides) {
    IntegerLists lists(integers);
    return {lists.read(axes, "axes"), lists.read(starts, "starts"), lists.read(ends, "ends"),
            lists.read(strides, "strides")};
  }

  static Tensors kernel(const Tensor& x, Integers integers, Text axes, Text starts, Text ends,
                        Text strides) {
    return guarded(kName, [&] {
      return run(read_slices, contiguous(x), slices(integers, axes, starts, ends, strides));
    });
  }

  static Tensors grad_kernel(const Tensor& x, const Tensor& grad, Integers integers, Text axes,
                             Text starts, Text ends, Text strides) {
    return guarded(kName, [&] {
      return run(slice_grad, contiguous(grad), shape_of_tensor(x),
                 slices(integers, axes, starts, ends, strides));
    });
  }

  static Shapes shape(const Shape& x, IntegerShapes, Text axes, Text starts, Text ends,
                      Text strides) {
    return inferred<Shapes>(kName, 1, [&] {
      const Slices known{IntegerLists::constants(axes, 0), IntegerLists::constants(starts, 0),
                         IntegerLists::constants(ends, 0), IntegerLists::constants(strides, 1)};
      Layout input{dims_of(x), Dims::filled(static_cast<int>(x.size()), 0)};
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (x[axis] < 0) input.shape[axis] = 0;
      }
      Dims result = slice_layout(input, known).shape;
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (x[axis] < 0) result[axis] = kUnknown;
      }
      const Dims sliced = normalize_axes(known.axes, input.rank(), "axes");
      for (Text bounds : {starts, ends, strides}) {
        const Dims from_tensors = IntegerLists::from_tensors(bounds);
        for (int i = 0; i < sliced.size(); ++i) {
          if (from_tensors[i]) result[static_cast<int>(sliced[i])] = kUnknown;
        }
      }
      return Shapes{shape_of(result)};
    });
  }
};

Layout window_of(Integers integers, Text shape, Text strides, Text offset) {
  IntegerLists lists(integers);
  Layout window{lists.read(shape, "shape"), lists.read(strides, "strides")};
  const Dims offsets = lists.read(offset, "offset");
  require(offsets.size() == 1, "offset must be one integer, got ", offsets);
  window.offset = offsets[0];
  return window;
}

Tensors strided_kernel(const Tensor& x, Integers integers, Text shape, Text strides, Text offset) {
  return guarded("strided_read", [&] {
    return run(strided_read, contiguous(x), window_of(integers, shape, strides, offset));
  });
}

Tensors strided_grad_kernel(const Tensor& x, const Tensor& grad, Integers integers, Text shape,
                            Text strides, Text offset) {
  return guarded("strided_read", [&] {
    return run(strided_read_grad, contiguous(grad), shape_of_tensor(x),
               window_of(integers, shape, strides, offset));
  });
}

Shapes strided_shape(const Shape&, IntegerShapes, Text shape, Text, Text) {
  return inferred<Shapes>("strided_read", 1, [&] { return Shapes{shape_of(static_shape(shape))}; });
}

Tensors broadcast_kernel(const Tensor& x, Integers integers, Text shape) {
  return guarded("broadcast_read", [&] {
    return run(broadcast_read, contiguous(x), IntegerLists(integers).read(shape, "shape"));
  });
}

Tensors broadcast_grad_kernel(const Tensor& x, const Tensor& grad, Integers, Text) {
  return guarded("broadcast_read",
                 [&] { return run(broadcast_read_grad, contiguous(grad), shape_of_tensor(x)); });
}

Shapes broadcast_shape(const Shape& x, IntegerShapes, Text shape) {
  return inferred<Shapes>("broadcast_read", 1, [&] {
    const Dims result = static_shape(shape);
    require_broadcastable(dims_of(x), result, "x");
    return Shapes{shape_of(result)};
  });
}

Reduction reduction_of(Text axis, Text op, bool keepdim) {
  return {IntegerLists::constants(axis, 0), parse_reduce_op(op), keepdim};
}

Tensors reduce_kernel(const Tensor& x, Text axis, Text op, bool keepdim) {
  return guarded("reduce_read",
                 [&] { return run(reduce_read, contiguous(x), reduction_of(axis, op, keepdim)); });
}

template <decltype(reduce_read_grad) Derivative>
Tensors reduce_derivative_kernel(const Tensor& x, const Tensor& grad, Text axis, Text op,
                                 bool keepdim) {
  return guarded("reduce_read", [&] {
    return run_on_pair(Derivative, contiguous(grad), "the gradient", contiguous(x), "x",
                       reduction_of(axis, op, keepdim));
  });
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

Tensors reduce_second_order_kernel(const Tensor& x, const Tensor& change, Text axis, Text op,
                                   bool keepdim) {
  return {zero_gradient(x),
          reduce_derivative_kernel<reduce_read_tangent>(x, change, axis, op, keepdim)[0]};
}

const std::string kOutGrad = paddle::Grad("Out"), kXGrad = paddle::Grad("X");
const std::string kOutGradGrad = paddle::Grad(kOutGrad), kXGradGrad = paddle::Grad(kXGrad);

Names slice_attrs() {
  return {"axes: std::string", "starts: std::string", "ends: std::string", "strides: std::string"};
}
Names window_attrs() {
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
    .SetKernelFn(PD_KERNEL(contiguous_kernel));

PD_BUILD_GRAD_OP(safeops_contiguous)
    .Inputs({kOutGrad})
    .Outputs({kXGrad})
    .SetKernelFn(PD_KERNEL(contiguous_kernel));

PD_BUILD_DOUBLE_GRAD_OP(safeops_contiguous)
    .Inputs({kXGradGrad})
    .Outputs({kOutGradGrad})
    .SetKernelFn(PD_KERNEL(contiguous_kernel));

PD_BUILD_OP(safeops_slice)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(slice_attrs())
    .SetKernelFn(PD_KERNEL(SliceOp<false>::kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(SliceOp<false>::shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(dtype_of_x));

PD_BUILD_GRAD_OP(safeops_slice)
    .Inputs({"X", kOutGrad, kIntegers})
    .Outputs({kXGrad})
    .Attrs(slice_attrs())
    .SetKernelFn(PD_KERNEL(SliceOp<false>::grad_kernel));

PD_BUILD_DOUBLE_GRAD_OP(safeops_slice)
    .Inputs({"X", kXGradGrad, kIntegers})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(slice_attrs())
    .SetKernelFn(PD_KERNEL(SecondOrder<SliceOp<false>::kernel>::kernel));

PD_BUILD_OP(safeops_strided_slice)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(slice_attrs())
    .SetKernelFn(PD_KERNEL(SliceOp<true>::kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(SliceOp<true>::shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(dtype_of_x));

PD_BUILD_GRAD_OP(safeops_strided_slice)
    .Inputs({"X", kOutGrad, kIntegers})
    .Outputs({kXGrad})
    .Attrs(slice_attrs())
    .SetKernelFn(PD_KERNEL(SliceOp<true>::grad_kernel));

PD_BUILD_DOUBLE_GRAD_OP(safeops_strided_slice)
    .Inputs({"X", kXGradGrad, kIntegers})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(slice_attrs())
    .SetKernelFn(PD_KERNEL(SecondOrder<SliceOp<true>::kernel>::kernel));

PD_BUILD_OP(safeops_strided_read)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(window_attrs())
    .SetKernelFn(PD_KERNEL(strided_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(strided_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(dtype_of_x));

PD_BUILD_GRAD_OP(safeops_strided_read)
    .Inputs({"X", kOutGrad, kIntegers})
    .Outputs({kXGrad})
    .Attrs(window_attrs())
    .SetKernelFn(PD_KERNEL(strided_grad_kernel));

PD_BUILD_DOUBLE_GRAD_OP(safeops_strided_read)
    .Inputs({"X", kXGradGrad, kIntegers})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(window_attrs())
    .SetKernelFn(PD_KERNEL(SecondOrder<strided_kernel>::kernel));

PD_BUILD_OP(safeops_broadcast_read)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(broadcast_attrs())
    .SetKernelFn(PD_KERNEL(broadcast_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(broadcast_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(dtype_of_x));

PD_BUILD_GRAD_OP(safeops_broadcast_read)
    .Inputs({"X", kOutGrad, kIntegers})
    .Outputs({kXGrad})
    .Attrs(broadcast_attrs())
    .SetKernelFn(PD_KERNEL(broadcast_grad_kernel));

PD_BUILD_DOUBLE_GRAD_OP(safeops_broadcast_read)
    .Inputs({"X", kXGradGrad, kIntegers})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(broadcast_attrs())
    .SetKernelFn(PD_KERNEL(SecondOrder<broadcast_kernel>::kernel));

PD_BUILD_OP(safeops_reduce_read)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs(reduce_attrs())
    .SetKernelFn(PD_KERNEL(reduce_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(reduce_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(reduce_dtype));

PD_BUILD_GRAD_OP(safeops_reduce_read)
    .Inputs({"X", kOutGrad})
    .Outputs({kXGrad})
    .Attrs(reduce_attrs())
    .SetKernelFn(PD_KERNEL(reduce_derivative_kernel<safeops::reduce_read_grad>));

PD_BUILD_DOUBLE_GRAD_OP(safeops_reduce_read)
    .Inputs({"X", kXGradGrad})
    .Outputs({kXGrad, kOutGradGrad})
    .Attrs(reduce_attrs())
    .SetKernelFn(PD_KERNEL(reduce_second_order_kernel));
