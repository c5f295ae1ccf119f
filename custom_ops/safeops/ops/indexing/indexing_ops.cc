// The records of x[index], x[index] = value, masked_select and the in-place writes.
#include "safeops/ops/indexing/constant.h"
#include "safeops/ops/indexing/subscript_grad.h"
#include "safeops/ops/indexing/write_op.h"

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

struct Setitem {
  View x, value;
  Index index;

  explicit Setitem(OpCall& call)
      : x(call.like("x")), value(call.like_value("value")), index(call.index("index")) {}

  // What was overwritten has no effect.
  void by_x(Device& device, const View& grad) const {
    setitem(device, grad, index, device.zeroed(device.scratch(grad.dtype, {})));
  }

  void value_gradient(Device& device, const View& grad) const {
    setitem_value_grad(device, grad, index, value.dtype, value.shape);
  }

  void value_tangent(Device& device, const View& change, const View& zeros) const {
    setitem(device, zeros, index, change);
  }
};

// x op= value. It has no derivatives, so a call that needs one fails with kNeedsCopy.
void run_update(OpCall& call) {
  const View x = call.target("x");
  const View value = call.value("value", x.dtype);
  const std::string op = call.text("op");
  update(call.device(), parse_binary_op(op), x, value);
}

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
  using namespace arg;
  const auto arithmetic = [](const char* name) {
    return composite_op(name, kIndexing, {x(), value("y")}, "update", Op::kRounds);
  };
  return {
      {"getitem", kIndexing, {x(), subscript("index")}, run_getitem, {{"x", getitem_gradient}}},
      with_write_derivatives<Setitem>({"setitem",
                                       kIndexing,
                                       {x(), subscript("index"), value("value")},
                                       run_setitem,
                                       {},
                                       Op::kRaces}),
      {"masked_select",
       kIndexing,
       {x(), tensor("mask")},
       run_masked_select,
       {{"x", masked_select_gradient}}},
      {"constant",
       kNoFamily,
       {tensor("like"), text("dtype"), integers("shape"), text("hex")},
       run_constant},
      {"update",
       kNoFamily,
       {x(), value("value"), text("op")},
       run_update,
       {{"x", nullptr}, {"value", nullptr}}},
      composite_op("fill_", kIndexing, {x(), value("value")}, "setitem"),
      composite_op("zero_", kIndexing, {x()}, "setitem"),
      composite_op("copy_", kIndexing, {x(), value("src")}, "setitem"),
      composite_op("set_value", kIndexing, {x(), value("value")}, "setitem"),
      composite_op("scale_", kIndexing, {x(), value("scale")}, "update", Op::kRounds),
      arithmetic("add_"),
      arithmetic("subtract_"),
      arithmetic("multiply_"),
      arithmetic("divide_"),
  };
}

}  // namespace safeops
