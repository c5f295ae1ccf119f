// A registered op's call as shape or dtype inference sees it. Paddle gives the one or the other, so
// the kernel checks whatever needs both.
#pragma once

#include "safeops/glue/registered/registered_op.h"

namespace safeops::glue {

// The plain inputs, and those that are lists.
template <class T>
struct InferenceInputs {
  const std::vector<T>& plain;
  const std::vector<std::vector<T>>& lists;
};

// The older kind of graph leaves a vector<int64_t> out of the attributes that it passes here, so
// those after one must not be read.
class Inference final : public AttributeReader {
 public:
  static Shapes shapes_of(const RegisteredOp& op, const Signature& signature,
                          const InferenceInputs<Shape>& inputs, const Attributes& attributes);
  static DataTypes dtypes_of(const RegisteredOp& op, const Signature& signature,
                             const InferenceInputs<phi::DataType>& inputs,
                             const Attributes& attributes);

  // Sizes may be kUnknown. A plain input counts as a list of one.
  Shapes shapes(const char* role) const { return entries_of(role, *shapes_); }
  Dims shape(const char* role) const { return dims_of(shapes(role).at(0)); }
  DataTypes dtypes(const char* role) const { return entries_of(role, *dtypes_); }
  DType dtype(const char* role) const { return from_paddle(dtypes(role).at(0), role); }

  // Each entry that comes from a tensor is `stand_in`.
  Dims integers(const char* name, int64_t stand_in);
  Dims integers(const char* name) override { return integers(name, 0); }

  View tensor(const char* name) override;
  Index index(const char* name) override;
  bool give_shape(FunctionRef<Dims()> shape) override { return result_ = shape(), true; }
  Device& device() override { fail(ErrorKind::kValue, "has no shape inference"); }

 private:
  using AttributeReader::AttributeReader;

  template <class T>
  std::vector<T> entries_of(const char* role, const InferenceInputs<T>& inputs) const {
    const auto is_list = [](const std::string& input) {
      return input.find(paddle::kTensorVectorSuffix) != input.npos;
    };
    const auto first = signature_.inputs.begin(), input = first + input_position(role);
    const size_t lists_before = std::count_if(first, input, is_list);
    if (is_list(*input)) return inputs.lists.at(lists_before);
    return {inputs.plain.at(input - first - lists_before)};
  }

  const Op* op_ = nullptr;
  const InferenceInputs<Shape>* shapes_ = nullptr;
  const InferenceInputs<phi::DataType>* dtypes_ = nullptr;
  Dims result_;
};

}  // namespace safeops::glue
