#include "safeops/glue/registered/inference.h"

#include "safeops/glue/registered/inference_error.h"
#include "safeops/ops/indexing/index_text.h"

namespace safeops::glue {

// Paddle 3 aborts when an inference throws anything at all. So these two set an error aside for
// Python, and give placeholders. Should the op ever run, its kernel throws.

Shapes Inference::shapes_of(const RegisteredOp& op, const Signature& signature,
                            const InferenceInputs<Shape>& inputs, const Attributes& attributes) {
  Inference call(signature, attributes);
  call.shapes_ = &inputs;
  call.op_ = op.op;
  const char* name = op.name;
  try {
    const auto served = op.served(attributes);
    call.op_ = &served.first, name = served.second;
    if (op.shapes) return op.shapes(call);
    call.op_->run(call);
    return {shape_of(call.result_)};
  } catch (const Error& error) {
    inference_error.emplace(name, Error(error.kind(), call.op_->with_public_names(error.what())));
    return Shapes(signature.outputs.size(), {kUnknown});
  }
}

DataTypes Inference::dtypes_of(const RegisteredOp& op, const Signature& signature,
                               const InferenceInputs<phi::DataType>& inputs,
                               const Attributes& attributes) {
  Inference call(signature, attributes);
  call.dtypes_ = &inputs;
  try {
    if (op.dtypes) return op.dtypes(call);
    const DataTypes first = call.dtypes(signature.input_roles[0].c_str());
    return {first.empty() ? phi::DataType::FLOAT32 : first[0]};
  } catch (const Error& error) {
    inference_error.emplace(op.name, error);
    return DataTypes(signature.outputs.size(), phi::DataType::FLOAT32);
  }
}

Dims Inference::integers(const char* name, int64_t stand_in) {
  Dims values;
  parse_list(name, [&](bool is_tensor, int64_t number) {
    if (!is_tensor) return values.push_back(number);
    for (int64_t i = 0; i < number; ++i) values.push_back(stand_in);
  });
  return values;
}

View Inference::tensor(const char* name) {
  const bool is_mask = op_->arguments[op_->position_of(name)].kind == Argument::Kind::kMask;
  const Dims sizes = shape(name);
  return {nullptr, is_mask ? DType::kBool : DType::kInt64, sizes, Dims::filled(sizes.size(), 0)};
}

Index Inference::index(const char* name) {
  std::vector<View> arrays;
  for (const Shape& each : shapes("indices")) arrays.push_back({nullptr, {}, dims_of(each), {}});
  return parse_index(text(name), arrays, nullptr);
}

}  // namespace safeops::glue
