// The registered ops, `safeops_*`, which static graphs and saved models use. Saved models hold
// their names, inputs and attributes, so those never change.
//
// A signature follows from the op's record. Tensors become inputs, those with a derivative first,
// and are named after their roles: BboxDeltas for `bbox_deltas`. All else becomes an attribute.
//
// - An optional argument is a required one beside a `has_` attribute, because Paddle takes an
//   optional input without elements for an absent one.
// - A list of integers is a string such as "0,?2,-1", since shape inference cannot take a
//   vector<int64_t>. There "?n" stands for the n entries of the next tensor in the input Integers.
// - A subscript is a string in the format of ops/indexing/index_text.h, and the input Indices.
#pragma once

#include <string>
#include <vector>

#include "safeops/glue/tensors.h"

#include "paddle/phi/api/ext/op_meta_info.h"
#include "safeops/ops/op.h"

namespace safeops::glue {

using Shape = std::vector<int64_t>;
using Names = std::vector<std::string>;
using Shapes = std::vector<Shape>;
using DataTypes = std::vector<phi::DataType>;
using Attributes = std::vector<paddle::any>;

inline Dims dims_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
inline Shape shape_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

inline const std::string kIntegersInput = paddle::Optional(paddle::Vec("Integers"));
// Not optional, because Paddle drops an optional list that holds an empty tensor. A subscript
// without tensors brings one that it does not refer to.
inline const std::string kIndicesInput = paddle::Vec("Indices");

// The op itself, its gradient op, and the gradient op of that.
enum Order { kForward, kGradient, kSecond };

struct Signature {
  Signature(Names inputs, Names attributes, Names outputs);

  Names inputs, attributes, outputs;  // as Paddle spells them
  // The gradient that a gradient op receives has the role "grad".
  Names input_roles, attribute_roles;
};

class Inference;

struct RegisteredOp {
  // Serves the op of that name, or else `op`.
  explicit RegisteredOp(const char* name, const char* op = nullptr);

  // Serves all ops whose records name it, and has the attributes of them all after `op`, which says
  // which one is meant.
  static RegisteredOp shared(const char* name, Names inputs, Names attributes);

  // For where a signature that models hold is not the one that follows from the record.
  RegisteredOp& with_inputs(Names names) { return inputs = std::move(names), *this; }
  RegisteredOp& with_attributes(Names names) { return attributes = std::move(names), *this; }
  RegisteredOp& with_outputs(Names names) { return outputs = std::move(names), *this; }
  RegisteredOp& with_gradient_inputs(Names names) {
    return gradient_inputs = std::move(names), *this;
  }

  RegisteredOp& with_second_order() { return has_second_order = true, *this; }
  RegisteredOp& with_shapes(Shapes (*infer)(Inference&)) { return shapes = infer, *this; }
  RegisteredOp& with_dtypes(DataTypes (*infer)(Inference&)) { return dtypes = infer, *this; }

  // By Order.
  std::vector<Signature> signatures() const;

  // The op that a call runs, and its name in errors. Throws for one that this does not serve.
  std::pair<const Op&, const char*> served(const Attributes& given) const;

  const char* name;
  const Op* op;  // for a shared one, the first that it serves
  bool is_shared = false, has_second_order = false;
  Names inputs, attributes, outputs{"Out"}, gradient_inputs;
  // Without the one, the op itself runs as far as OpCall::give_shape. Without the other, the result
  // has the dtype of the first input.
  Shapes (*shapes)(Inference&) = nullptr;
  DataTypes (*dtypes)(Inference&) = nullptr;
};

const std::vector<RegisteredOp>& registered_ops();

// What a kernel and an inference have in common: they read attributes.
class AttributeReader : public OpCall {
 public:
  bool has(const char* name) override;
  int64_t integer(const char* name) override;
  float real(const char* name) override { return get<float>(name); }
  bool flag(const char* name) override { return get<bool>(name); }
  std::string text(const char* name) override { return get<std::string>(name); }
  std::vector<int64_t> labels(const char* name) override { return get<std::vector<int64_t>>(name); }

 protected:
  AttributeReader(const Signature& signature, const Attributes& attributes)
      : signature_(signature), attributes_(attributes) {}
  ~AttributeReader() = default;

  size_t input_position(std::string_view role) const;

  // Calls entry(is_tensor, number) for each entry of a list of integers.
  void parse_list(const char* name, FunctionRef<void(bool, int64_t)> entry);

  const Signature& signature_;

 private:
  const paddle::any& attribute(std::string_view role) const;

  template <class T>
  T get(const char* role) const {
    return paddle::any_cast<T>(attribute(role));
  }

  const Attributes& attributes_;
};

// The kernel of one of its signatures.
void run_kernel(const RegisteredOp& op, const Signature& signature, Order order,
                paddle::CustomOpKernelContext& context);

}  // namespace safeops::glue
