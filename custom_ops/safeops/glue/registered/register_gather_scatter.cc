// The registered ops behind the gathers, the scatters, unfold, diagonal, flip and roll. Ops with
// the same kinds of input share one, whose first attribute names the op, and which has the
// attributes of them all. Shape inference runs the op itself, as far as OpCall::give_shape.
#include "safeops/glue/registered/registration.h"
#include "safeops/ops/indexing/index_text.h"

namespace safeops::glue {
namespace {

using phi::DataType;
using Text = const std::string&;

class InferenceCall final : public OpCall {
 public:
  Shape x, value_shape, index_shape;
  Shapes subscript_shapes;
  int64_t axis = 0;
  bool broadcast = false, is_masked = false;
  std::vector<std::pair<std::string_view, std::string>> texts;

  Shapes infer(const char* registered, Text name) {
    const Op* op = nullptr;
    const Shapes unknown = inferred<Shapes>(registered, 1, [&] {
      op = &find_graph_op(registered, name);
      return Shapes();
    });
    if (!op) return unknown;
    is_masked = name.rfind("masked_", 0) == 0;
    return inferred<Shapes>(op->name, 1, [&] { return op->run(*this), Shapes{shape_of(result_)}; });
  }

  // Inference is not told dtypes together with shapes, so the kernel checks those.
  View tensor(const char* name) override {
    const std::string_view which = name;
    const Dims shape = dims_of(which == "x" ? x : which == "value" ? value_shape : index_shape);
    return {nullptr, is_masked ? DType::kBool : DType::kInt64, shape,
            Dims::filled(shape.size(), 0)};
  }

  std::string text(const char* name) override {
    return std::find_if(texts.begin(), texts.end(), [&](auto& t) { return t.first == name; })
        ->second;
  }

  Index index(const char* name) override {
    std::vector<View> arrays;
    for (const Shape& shape : subscript_shapes) arrays.push_back({nullptr, {}, dims_of(shape), {}});
    return parse_index(text(name), arrays, nullptr);
  }

  bool has(const char*) override { return true; }
  int64_t integer(const char*) override { return axis; }
  float real(const char*) override { return 0; }
  bool flag(const char*) override { return broadcast; }  // no other changes a shape
  Dims integers(const char* name) override { return constant_integers(text(name), 0); }
  bool give_shape(FunctionRef<Dims()> shape) override { return result_ = shape(), true; }
  Device& device() override { fail(ErrorKind::kValue, "has no shape inference"); }

 private:
  Dims result_;
};

int64_t one_integer(Text text) { return std::atoll(text.c_str()); }

Shapes gather_shape(const Shape& x, const Shape& index, Text op, Text axis, bool broadcast,
                    Text mode) {
  InferenceCall call;
  call.x = x, call.index_shape = index, call.axis = one_integer(axis), call.broadcast = broadcast;
  call.texts = {{"mode", mode}};
  return call.infer("gather", op);
}

Shapes scatter_shape(const Shape& x, const Shape& value, const Shape& index, Text op, Text axis,
                     bool broadcast, Text reduce, bool) {
  InferenceCall call;
  call.x = x, call.value_shape = value, call.index_shape = index;
  call.axis = one_integer(axis), call.broadcast = broadcast;
  call.texts = {{"reduce", reduce}};
  return call.infer("scatter", op);
}

Shapes put_shape(const Shape& x, const Shape& value, const Shapes& indices, Text op, Text subscript,
                 Text reduce) {
  InferenceCall call;
  call.x = x, call.value_shape = value, call.subscript_shapes = indices;
  call.texts = {{"subscript", subscript}, {"reduce", reduce}};
  return call.infer("index_put", op);
}

Shapes rearrange_shape(const Shape& x, const paddle::optional<Shapes>&, Text op, Text arguments,
                       Text axis) {
  InferenceCall call;
  call.x = x;
  call.texts = {{"arguments", arguments}, {"axis", axis}};
  return call.infer("rearrange", op);
}

DataTypes gather_dtype(const DataType& x, const DataType&) { return {x}; }
DataTypes scatter_dtype(const DataType& x, const DataType&, const DataType&) { return {x}; }
DataTypes put_dtype(const DataType& x, const DataType&, const DataTypes&) { return {x}; }
DataTypes rearrange_dtype(const DataType& x, const paddle::optional<DataTypes>&) { return {x}; }

Names gather_attrs() {
  return {"op: std::string", "axis: std::string", "broadcast: bool", "mode: std::string"};
}
Names scatter_attrs() {
  return {"op: std::string", "axis: std::string", "broadcast: bool", "reduce: std::string",
          "include_self: bool"};
}
Names put_attrs() { return {"op: std::string", "subscript: std::string", "reduce: std::string"}; }
Names rearrange_attrs() {
  return {"op: std::string", "arguments: std::string", "axis: std::string"};
}

}  // namespace

const Op& find_graph_op(std::string_view registered, const std::string& name) {
  constexpr std::pair<std::string_view, std::string_view> kServed[] = {
      {"gather", " gather gather_nd index_select index_sample take take_along_axis "},
      {"scatter",
       " scatter scatter_nd_add index_add index_fill put_along_axis masked_fill masked_scatter "},
      {"index_put", " index_put "},
      {"rearrange", " unfold diagonal flip roll "}};
  for (const auto& [family, names] : kServed) {
    if (family == registered && names.find(' ' + name + ' ') != names.npos) return find_op(name);
  }
  fail(ErrorKind::kValue, "does not serve an op named '", name, "'");
}

}  // namespace safeops::glue

using namespace safeops::glue;
using paddle::Grad;

#define SAFEOPS_NAMED_KERNEL(order, name) SAFEOPS_KERNEL(order, name, Kernel::kNamedOp)

PD_BUILD_OP(safeops_gather)
    .Inputs({"X", "Index"})
    .Outputs({"Out"})
    .Attrs(gather_attrs())
    .SetKernelFn(SAFEOPS_NAMED_KERNEL(kForward, "gather"))
    .SetInferShapeFn(PD_INFER_SHAPE(gather_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(gather_dtype));

PD_BUILD_GRAD_OP(safeops_gather)
    .Inputs({"X", Grad("Out"), "Index"})
    .Outputs({Grad("X")})
    .Attrs(gather_attrs())
    .SetKernelFn(SAFEOPS_NAMED_KERNEL(kGradient, "gather"));

PD_BUILD_OP(safeops_scatter)
    .Inputs({"X", "Value", "Index"})
    .Outputs({"Out"})
    .Attrs(scatter_attrs())
    .SetKernelFn(SAFEOPS_NAMED_KERNEL(kForward, "scatter"))
    .SetInferShapeFn(PD_INFER_SHAPE(scatter_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(scatter_dtype));

PD_BUILD_GRAD_OP(safeops_scatter)
    .Inputs({"X", "Value", Grad("Out"), "Index"})
    .Outputs({Grad("X"), Grad("Value")})
    .Attrs(scatter_attrs())
    .SetKernelFn(SAFEOPS_NAMED_KERNEL(kGradient, "scatter"));

PD_BUILD_OP(safeops_index_put)
    .Inputs({"X", "Value", paddle::Vec("Indices")})
    .Outputs({"Out"})
    .Attrs(put_attrs())
    .SetKernelFn(SAFEOPS_NAMED_KERNEL(kForward, "index_put"))
    .SetInferShapeFn(PD_INFER_SHAPE(put_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(put_dtype));

PD_BUILD_GRAD_OP(safeops_index_put)
    .Inputs({"X", "Value", Grad("Out"), paddle::Vec("Indices")})
    .Outputs({Grad("X"), Grad("Value")})
    .Attrs(put_attrs())
    .SetKernelFn(SAFEOPS_NAMED_KERNEL(kGradient, "index_put"));

PD_BUILD_OP(safeops_rearrange)
    .Inputs({"X", kIntegers})
    .Outputs({"Out"})
    .Attrs(rearrange_attrs())
    .SetKernelFn(SAFEOPS_NAMED_KERNEL(kForward, "rearrange"))
    .SetInferShapeFn(PD_INFER_SHAPE(rearrange_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(rearrange_dtype));

PD_BUILD_GRAD_OP(safeops_rearrange)
    .Inputs({"X", Grad("Out"), kIntegers})
    .Outputs({Grad("X")})
    .Attrs(rearrange_attrs())
    .SetKernelFn(SAFEOPS_NAMED_KERNEL(kGradient, "rearrange"));
