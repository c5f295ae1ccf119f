// What the registered ops share. Saved models hold their names, inputs and attributes, so those
// never change.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "paddle/phi/api/ext/op_meta_info.h"
#include "safeops/glue/call.h"
#include "safeops/glue/inference_error.h"

namespace safeops::glue {

using Shape = std::vector<int64_t>;
using Names = std::vector<std::string>;
using Shapes = std::vector<Shape>;
using DataTypes = std::vector<phi::DataType>;

inline Dims dims_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
inline Shape shape_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

// Call from a catch block. Paddle aborts on most exceptions that are not its own.
[[noreturn]] void rethrow_for_paddle(const char* op);

template <class Body>
auto guarded(const char* op, const Body& body) {
  try {
    return body();
  } catch (...) {
    rethrow_for_paddle(op);
  }
}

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

Tensor zero_gradient(const Tensor& input);
Names gradients_of(Names inputs);

// The gradient kernel of an op whose results are indices or selections. Paddle 2.6 cannot build a
// backward pass around an op that has none, even where nothing would flow through it.
template <class... Inputs>
Tensors zero_gradients(const Inputs&... inputs) {
  return {zero_gradient(inputs)...};
}

// The second-order kernel of an op that is linear in X: the op itself, on the change. Paddle also
// wants a gradient for X, or it silently abandons everything upstream.
template <auto& Forward, class = std::remove_reference_t<decltype(Forward)>>
struct SecondOrder;

template <auto& Forward, class... Rest>
struct SecondOrder<Forward, Tensors(const Tensor&, Rest...)> {
  static Tensors kernel(const Tensor& x, const Tensor& change, Rest... rest) {
    return {zero_gradient(x), Forward(change, rest...)[0]};
  }
};

// Paddle aborts when an op name is registered twice, as it would be by a second copy of this
// library. Define one of these ahead of a file's PD_BUILD_OPs, with their names.
struct AllowSecondCopy {
  AllowSecondCopy(std::initializer_list<const char*> ops);
};

// Lists of integers whose entries may be tensors. A list is a string attribute such as "0,?2,-1",
// where "?n" stands for the n entries of the op's next integer tensor. Text, because shape
// inference cannot take a vector<int64_t>.
class IntegerLists {
 public:
  using OptionalTensors = paddle::optional<Tensors>;
  using OptionalShapes = paddle::optional<Shapes>;
  using OptionalDataTypes = paddle::optional<DataTypes>;

  explicit IntegerLists(const OptionalTensors& tensors) : tensors_(tensors.get_ptr()) {}

  // Lists must be read in the order of the op's attributes.
  Dims read(const std::string& text, const char* argument);

  // For shape inference: entries that come from tensors become `stand_in`.
  static Dims constants(const std::string& text, int64_t stand_in);
  // 1 for each entry that comes from a tensor, else 0.
  static Dims from_tensors(const std::string& text);

 private:
  const Tensors* tensors_;
  size_t next_ = 0;
};

inline const std::string kIntegers = paddle::Optional(paddle::Vec("Integers"));

}  // namespace safeops::glue
