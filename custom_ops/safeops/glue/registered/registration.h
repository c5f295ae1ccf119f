// The registered ops, `safeops_*`, which static graphs and saved models use. Saved models hold
// their names, inputs and attributes, so those never change.
//
// Each register_*.cc gives its ops' signatures and infers their results. The kernels come from
// here: they hand an op of ops/op.h the inputs and attributes that bear its arguments' names, so
// that `bbox_deltas` is the input BboxDeltas. An optional argument is a required input or attribute
// beside a `has_` attribute, because Paddle takes an optional input without elements for an absent
// one.
#pragma once

#include <string>
#include <vector>

#include "safeops/glue/tensors.h"

#include "paddle/phi/api/ext/op_meta_info.h"
#include "safeops/glue/registered/inference_error.h"

namespace safeops::glue {

using Shape = std::vector<int64_t>;
using Names = std::vector<std::string>;
using Shapes = std::vector<Shape>;
using DataTypes = std::vector<phi::DataType>;

inline Dims dims_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
inline Shape shape_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

// The op itself, its gradient op, and the gradient op of that.
enum class Order { kForward, kGradient, kSecond };

class Kernel {
 public:
  // Serves `safeops_<name>` with the op called `op`, by default its namesake. With kNamedOp, its
  // attribute `op` says which.
  static constexpr const char* kNamedOp = "";
  Kernel(Order order, const char* name, const char* op = nullptr);

  void run(paddle::CustomOpKernelContext& context) const;

 private:
  friend class RegisteredCall;

  Order order_;
  const char* name_;
  const Op* op_;  // null for kNamedOp
  Names inputs_, attributes_;
};

// Paddle takes a plain function, so each kernel is a lambda of its own.
#define SAFEOPS_KERNEL(order, ...)                         \
  [](paddle::CustomOpKernelContext* context) {             \
    static const Kernel kernel(Order::order, __VA_ARGS__); \
    kernel.run(*context);                                  \
  }

// The gradient kernel of an op whose results are indices or selections: zeros like each input.
// Paddle 2.6 cannot build a backward pass around an op that has none, even where nothing flows
// through it.
void zero_gradients(paddle::CustomOpKernelContext* context);

// The op that the attribute `op` of a registered op names. Throws unless it is one that it serves.
const Op& find_graph_op(std::string_view registered, const std::string& name);

Names gradients_of(Names inputs);

// Paddle 3 aborts when shape or dtype inference throws anything at all. So an error is set aside
// for Python, and the op gets placeholders; should it ever run, its kernel throws.
template <class Results, class Body>
Results inferred(const char* op, int outputs, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    inference_error.emplace(op, error);
    if constexpr (std::is_same_v<Results, Shapes>) {
      return Shapes(outputs, {kUnknown});
    } else {
      return DataTypes(outputs, phi::DataType::FLOAT32);
    }
  }
}

// A list of integers is a string attribute such as "0,?2,-1", where "?n" stands for the n entries
// of the next tensor in this input. It is text because shape inference cannot take a
// vector<int64_t>.
inline const std::string kIntegers = paddle::Optional(paddle::Vec("Integers"));

// Such a list for shape inference, in which each entry that comes from a tensor is `stand_in`.
Dims constant_integers(const std::string& text, int64_t stand_in);

}  // namespace safeops::glue
