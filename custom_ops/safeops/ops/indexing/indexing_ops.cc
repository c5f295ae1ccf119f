// The arguments and derivatives of x[index], x[index] = value and masked_select.
#include "safeops/ops/indexing/constant.h"
#include "safeops/ops/indexing/subscript_grad.h"
#include "safeops/ops/op.h"
#include "safeops/ops/strided/as_strided.h"

namespace safeops {
namespace {

void run_getitem(OpCall& call) {
  const View x = call.tensor("x");
  const Index index = call.index("index");
  if (index.arrays.empty()) {
    const Selection selection = select(x.layout(), index);
    if (selection.is_view()) return view_or_copy(call, x, selection.rest);
  }
  getitem(call.device(), x, index);
}

void getitem_gradient(OpCall& call, const View& grad) {
  const Dims shape = call.like("x").shape;
  const Index index = call.index("index");
  getitem_grad(call.device(), grad, index, shape);
}

void run_setitem(OpCall& call) {
  const View x = call.target("x");
  const View value = call.value("value", x.dtype);
  const Index index = call.index("index");
  setitem(call.device(), x, index, value);
}

// The derivatives of a write. With kThroughView, x is the base of the view that was written to, and
// the call has the further arguments of as_strided, which say where that view lies.
template <bool kThroughView>
struct Write {
  static void on_target(OpCall& call, const View& x, bool writes,
                        FunctionRef<void(const View&)> body) {
    if (!kThroughView) return body(x);
    ViewOfBase::read(call).with_view(call.device(), call.device().dense(x), writes, body);
  }

  // What was overwritten has no effect. This map is its own adjoint.
  static void clear(OpCall& call, const View& incoming) {
    const Index index = call.index("index");
    Device& device = call.device();
    const View zero = device.zeroed(device.scratch(incoming.dtype, {}));
    on_target(call, call.result_from(incoming), true,
              [&](const View& target) { setitem(device, target, index, zero); });
  }

  static void value_gradient(OpCall& call, const View& grad) {
    const View value = call.like("value");
    const Index index = call.index("index");
    on_target(call, grad, false, [&](const View& target) {
      setitem_value_grad(call.device(), target, index, value.dtype, value.shape);
    });
  }

  static void value_tangent(OpCall& call, const View& change) {
    const View x = call.like("x");
    const Index index = call.index("index");
    Device& device = call.device();
    on_target(call, device.zeroed(device.result(x.dtype, x.shape)), true,
              [&](const View& target) { setitem(device, target, index, change); });
  }

  static std::vector<Derivative> derivatives() {
    return {{"x", clear, clear}, {"value", value_gradient, value_tangent}};
  }
};

void run_masked_select(OpCall& call) {
  const View x = call.tensor("x"), mask = call.tensor("mask");
  masked_select(call.device(), x, mask);
}

void masked_select_gradient(OpCall& call, const View& grad) {
  const Dims shape = call.like("x").shape;
  const View mask = call.tensor("mask");
  masked_select_grad(call.device(), grad, mask, shape);
}

// A list, array or scalar inside a static graph, on the device of `like`. Paddle's own constants
// round float64 and lack some dtypes, depending on the version.
void run_constant(OpCall& call) {
  call.tensor("like");
  const std::string dtype = call.text("dtype");
  const Dims shape = call.integers("shape");
  const std::string hex = call.text("hex");
  constant(call.device(), dtype, shape, hex);
}

}  // namespace

std::vector<Op> indexing_ops() {
  return {
      {"getitem", run_getitem, {{"x", getitem_gradient}}},
      {"setitem", run_setitem, Write<false>::derivatives()},
      {"setitem_through_view", nullptr, Write<true>::derivatives()},
      {"masked_select", run_masked_select, {{"x", masked_select_gradient}}},
      {"constant", run_constant},
  };
}

}  // namespace safeops
