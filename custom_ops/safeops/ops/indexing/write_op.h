// What the ops that write in place have in common: they come with a second set of derivatives, for
// the base of the view that was written to.
#pragma once

#include <cstring>

#include "safeops/ops/strided/as_strided.h"

namespace safeops {

// `Write` is made from the saved call, whose arguments it reads. It has the member `x`, and
// three methods that take a view in the target's shape:
//
//   by_x(device, grad)                    turns the result's gradient into that of x, in place
//   value_gradient(device, grad)          produces the value's gradient
//   value_tangent(device, change, zeros)  writes how the result changes with the value
//
// With kThroughView, x is the base, and the call has the further arguments of as_strided, which say
// where the target lies.
template <class Write, bool kThroughView = false>
class WriteDerivatives {
 public:
  static std::vector<Derivative> list() {
    return {{"x", by_x, by_x}, {"value", value_gradient, value_tangent}};
  }

 private:
  static void on_target(OpCall& call, const View& x, bool writes,
                        FunctionRef<void(const View&)> body) {
    if (!kThroughView) return body(x);
    ViewOfBase::read(call).with_view(call.device(), call.device().dense(x), writes, body);
  }

  // This map is its own adjoint.
  static void by_x(OpCall& call, const View& incoming) {
    const Write write(call);
    on_target(call, call.result_from(incoming), true,
              [&](const View& target) { write.by_x(call.device(), target); });
  }

  static void value_gradient(OpCall& call, const View& grad) {
    const Write write(call);
    on_target(call, grad, false,
              [&](const View& target) { write.value_gradient(call.device(), target); });
  }

  static void value_tangent(OpCall& call, const View& change) {
    const Write write(call);
    Device& device = call.device();
    on_target(call, device.zeroed(device.result(write.x.dtype, write.x.shape)), true,
              [&](const View& target) { write.value_tangent(device, change, target); });
  }
};

// Gives the record of a write in place both sets of derivatives.
template <class Write>
Op with_write_derivatives(Op op) {
  op.derivatives = WriteDerivatives<Write>::list();
  op.through_view = std::make_shared<Op>(
      Op{op.name, op.family, {}, nullptr, WriteDerivatives<Write, true>::list()});
  return op;
}

// Adds the form of `op` that `run` does in place.
template <class Write>
Op with_in_place_form(Op op, void (*run)(OpCall&)) {
  Op form = op;
  form.name = strdup((op.name + std::string("_")).c_str());  // records are never freed
  form.run = run;
  op.in_place = std::make_shared<Op>(with_write_derivatives<Write>(std::move(form)));
  return op;
}

}  // namespace safeops
