// The registered indexing ops. setitem works out of place, since an in-place op loses writes to
// views.
#include "safeops/glue/indexing_call.h"
#include "safeops/glue/registered/registration.h"
#include "safeops/ops/indexing/constant.h"
#include "safeops/ops/indexing/index_text.h"
#include "safeops/tensor/broadcast.h"

namespace safeops::glue {
namespace {

using phi::DataType;
using Text = const std::string&;
using Indices = const Tensors&;
using IndexShapes = const Shapes&;
using IndexTypes = const DataTypes&;

const AllowSecondCopy kOps{"safeops_getitem", "safeops_setitem", "safeops_masked_select",
                           "safeops_constant"};

// Runs body(call, index).
template <class Body>
Tensors run_indexed(const char* op, const Tensor& x, Indices tensors, Text index,
                    const Body& body) {
  return guarded(op, [&] {
    Operands arrays;
    for (const Tensor& tensor : tensors) arrays.push_back(Operand::of(tensor, "index"));
    IndexCall call(contiguous(x), arrays);
    body(call, parse_index(index, call.inputs(arrays, "index"), &call.device()));
    return call.take_results();
  });
}

Dims indexed_shape(const Shape& x, IndexShapes shapes, Text index) {
  std::vector<View> arrays;
  for (const Shape& shape : shapes) arrays.push_back({nullptr, {}, dims_of(shape), {}});
  return inferred_shape(dims_of(x), parse_index(index, arrays, nullptr));
}

Tensors get_kernel(const Tensor& x, Indices tensors, Text text) {
  return run_indexed("getitem", x, tensors, text, [](IndexCall& call, const Index& index) {
    getitem(call.device(), call.x(), index);
  });
}

Tensors get_grad_kernel(const Tensor& x, const Tensor& grad, Indices tensors, Text text) {
  return run_indexed("getitem", grad, tensors, text, [&](IndexCall& call, const Index& index) {
    getitem_grad(call.device(), call.x(), index, dims_of(x.shape()));
  });
}

Shapes get_shape(const Shape& x, IndexShapes shapes, Text index) {
  return inferred<Shapes>("getitem", 1,
                          [&] { return Shapes{shape_of(indexed_shape(x, shapes, index))}; });
}

DataTypes get_dtype(const DataType& x, IndexTypes) { return {x}; }

Tensors set_kernel(const Tensor& x, const Tensor& value, Indices tensors, Text text) {
  return run_indexed("setitem", x, tensors, text, [&](IndexCall& call, const Index& index) {
    setitem_copy(call.device(), call.x(), index, call.input(Operand::of(value, "value"), "value"));
  });
}

Tensors set_grad_kernel(const Tensor&, const Tensor& value, const Tensor& grad, Indices tensors,
                        Text text) {
  return run_indexed("setitem", grad, tensors, text, [&](IndexCall& call, const Index& index) {
    setitem_grad(call.device(), call.x(), index);
    setitem_value_grad(call.device(), call.x(), index, from_paddle(value.dtype(), "value"),
                       dims_of(value.shape()));
  });
}

Shapes set_shape(const Shape& x, const Shape& value, IndexShapes shapes, Text index) {
  return inferred<Shapes>("setitem", 1, [&] {
    assigned_shape(dims_of(value), indexed_shape(x, shapes, index));
    return Shapes{x};
  });
}

DataTypes set_dtype(const DataType& x, const DataType&, IndexTypes) { return {x}; }

Tensors select_kernel(const Tensor& x, const Tensor& mask) {
  return guarded("masked_select", [&] {
    return run_on_pair(masked_select, contiguous(x), "x", contiguous(mask), "mask");
  });
}

Tensors select_grad_kernel(const Tensor& x, const Tensor& grad, const Tensor& mask) {
  return guarded("masked_select", [&] {
    return run_masked_select_grad(contiguous(grad), mask, dims_of(x.shape()));
  });
}

Shapes select_shape(const Shape& x, const Shape& mask) {
  return inferred<Shapes>("masked_select", 1, [&] {
    common_shape(dims_of(x), dims_of(mask), "x and mask");
    return Shapes{{kUnknown}};
  });
}

DataTypes select_dtype(const DataType& x, const DataType& mask) {
  return inferred<DataTypes>("masked_select", 1, [&] {
    require_mask(from_paddle(mask, "mask"));
    return DataTypes{x};
  });
}

// A list, array or scalar inside a static graph, on the device of `like`. Paddle's own constants
// round float64 and lack some dtypes, depending on the version.
Tensors constant_kernel(const Tensor& like, Text dtype, Text shape, Text hex) {
  return guarded("constant", [&] {
    return run(
        [&](Device& device, const View&) {
          constant(device, dtype, IntegerLists::constants(shape, 0), hex);
        },
        like);
  });
}

Shapes constant_shape(const Shape&, Text, Text shape, Text) {
  return inferred<Shapes>("constant", 1,
                          [&] { return Shapes{shape_of(IntegerLists::constants(shape, 0))}; });
}

DataTypes constant_dtype(const DataType&, Text dtype, Text, Text) {
  return inferred<DataTypes>("constant", 1,
                             [&] { return DataTypes{to_paddle(parse_dtype(dtype))}; });
}

// Not optional, because Paddle drops an optional list that holds an empty tensor. An index without
// tensors brings one that it does not refer to.
const std::string kIndices = paddle::Vec("Indices");

Names index_attrs() { return {"index: std::string"}; }

}  // namespace
}  // namespace safeops::glue

using namespace safeops::glue;
using paddle::Grad;

PD_BUILD_OP(safeops_getitem)
    .Inputs({"X", kIndices})
    .Outputs({"Out"})
    .Attrs(index_attrs())
    .SetKernelFn(PD_KERNEL(get_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(get_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(get_dtype));

PD_BUILD_GRAD_OP(safeops_getitem)
    .Inputs({"X", Grad("Out"), kIndices})
    .Outputs({Grad("X")})
    .Attrs(index_attrs())
    .SetKernelFn(PD_KERNEL(get_grad_kernel));

PD_BUILD_OP(safeops_setitem)
    .Inputs({"X", "Value", kIndices})
    .Outputs({"Out"})
    .Attrs(index_attrs())
    .SetKernelFn(PD_KERNEL(set_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(set_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(set_dtype));

PD_BUILD_GRAD_OP(safeops_setitem)
    .Inputs({"X", "Value", Grad("Out"), kIndices})
    .Outputs({Grad("X"), Grad("Value")})
    .Attrs(index_attrs())
    .SetKernelFn(PD_KERNEL(set_grad_kernel));

PD_BUILD_OP(safeops_masked_select)
    .Inputs({"X", "Mask"})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(select_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(select_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(select_dtype));

PD_BUILD_GRAD_OP(safeops_masked_select)
    .Inputs({"X", Grad("Out"), "Mask"})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(select_grad_kernel));

PD_BUILD_OP(safeops_constant)
    .Inputs({"Like"})
    .Outputs({"Out"})
    .Attrs({"dtype: std::string", "shape: std::string", "hex: std::string"})
    .SetKernelFn(PD_KERNEL(constant_kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(constant_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(constant_dtype));

PD_BUILD_GRAD_OP(safeops_constant)
    .Inputs({"Like"})
    .Outputs({Grad("Like")})
    .SetKernelFn(PD_KERNEL(zero_gradients<Tensor>));
