#pragma once

#include "safeops/glue/call.h"
#include "safeops/ops/indexing/subscript_grad.h"

namespace safeops::glue {

// An index array or a value: a tensor, or dense host memory.
struct Operand {
  View view;
  Tensor tensor;  // undefined for host memory

  static Operand of(const Tensor& tensor, const char* argument) {
    return {view_of(tensor, argument), tensor};
  }

  bool on_host() const {
    return view.empty() || !tensor.defined() || tensor.is_cpu() || tensor.is_gpu_pinned();
  }
};

using Operands = std::vector<Operand>;

// A run of an indexing op. Operands may be on the device of x or on the host, as in stock.
class IndexCall {
 public:
  IndexCall(const Tensor& x, const Operands& arrays, const char* argument = "x")
      : x_(Operand::of(x, argument)), call_(leader(x_, arrays).tensor, argument) {}

  Device& device() { return call_.device(); }
  const View& x() const { return x_.view; }
  Tensors take_results() { return call_.take_results(); }

  View input(const Operand& operand, const char* argument) {
    if (!operand.tensor.defined()) return device().upload(operand.view);
    return call_.input_or_upload(operand.tensor, argument);
  }

  std::vector<View> inputs(const Operands& operands, const char* argument) {
    std::vector<View> views;
    for (const Operand& operand : operands) views.push_back(input(operand, argument));
    return views;
  }

 private:
  // An empty x may have no place, and its index must still be checked where that lies.
  static const Operand& leader(const Operand& x, const Operands& arrays) {
    for (const Operand& array : arrays) {
      if (x.view.empty() && !array.on_host()) return array;
    }
    return x;
  }

  const Operand x_;
  Call call_;
};

// The mask leads, because an empty gradient may have no place.
inline Tensors run_masked_select_grad(const Tensor& grad, const Tensor& mask, const Dims& x_shape) {
  Call call(mask, "mask");
  masked_select_grad(call.device(), call.input(grad, "the gradient"), call.first(), x_shape);
  return call.take_results();
}

}  // namespace safeops::glue
