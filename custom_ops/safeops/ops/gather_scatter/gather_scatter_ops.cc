// The records of the gathers and scatters. Each has a function that reads its further arguments
// into an Addressing or a Scatter, and a row of the table at the end.
#include "safeops/ops/gather_scatter/gather_scatter.h"
#include "safeops/ops/gather_scatter/masked_fill.h"
#include "safeops/ops/indexing/write_op.h"

namespace safeops {
namespace {

using Fit = Addressing::Fit;

Addressing read_slices(OpCall& call) {
  const View index = call.tensor("index");
  return Addressing::slices(index, call.integer("axis"));
}

// Unlike gather, this keeps the axis for a 0-D index.
Addressing read_index_select(OpCall& call) {
  Addressing addressing = read_slices(call);
  if (addressing.array.rank() == 0) addressing.array = addressing.array.at({{1}, {1}});
  return addressing;
}

Addressing read_coordinates(OpCall& call) { return Addressing::coordinates(call.tensor("index")); }

Addressing read_index_sample(OpCall& call) {
  const View index = call.tensor("index");
  require(index.rank() == 2, "index must have 2 axes, got shape ", index.shape);
  return Addressing::elements(index, 1, Fit::kSame);
}

Addressing read_take(OpCall& call) {
  const View index = call.tensor("index");
  return Addressing::flat(index, call.text("mode"));
}

Addressing read_take_along_axis(OpCall& call) {
  const View index = call.tensor("index");
  const int64_t axis = call.integer("axis");
  return Addressing::elements(index, axis,
                              call.flag("broadcast") ? Fit::kBroadcastBoth : Fit::kPrefix);
}

template <Addressing kRead(OpCall&)>
Op gather_op(const char* name, Arguments arguments) {
  const auto run = [](OpCall& call) {
    const View x = call.tensor("x");
    const Addressing addressing = kRead(call);
    if (call.give_shape([&] { return addressing.shape_in(x.shape); })) return;
    gather(call.device(), x, addressing);
  };
  const auto gradient = [](OpCall& call, const View& grad) {
    const Dims shape = call.like("x").shape;
    const Addressing addressing = kRead(call);
    gather_grad(call.device(), grad, shape, addressing);
  };
  return {name, kGatherScatter, std::move(arguments), run, {{"x", gradient}}, 0, "gather"};
}

Scatter read_scatter(OpCall& call) {
  const View index = call.tensor("index");
  return {Addressing::slices(index, 0), {parse_scatter_op(call.text("reduce")), false}, true};
}

Scatter read_scatter_nd_add(OpCall& call) { return {read_coordinates(call), {ScatterOp::kAdd}}; }
Scatter read_index_add(OpCall& call) { return {read_index_select(call), {ScatterOp::kAdd}}; }
Scatter read_index_fill(OpCall& call) { return {read_slices(call)}; }
Scatter read_masked_scatter(OpCall& call) { return {Addressing::mask(call.tensor("index"))}; }

Scatter read_index_put(OpCall& call) {
  Index index = call.index("index");
  return {Addressing::of_index(std::move(index)), {parse_scatter_op(call.text("reduce"))}};
}

Scatter read_put_along_axis(OpCall& call) {
  const View index = call.tensor("index");
  const int64_t axis = call.integer("axis");
  const ScatterReduction reduction{parse_scatter_op(call.text("reduce")),
                                   call.flag("include_self")};
  const Fit fit = call.flag("broadcast") ? Fit::kBroadcastArray : Fit::kPrefix;
  return {Addressing::elements(index, axis, fit), reduction, fit == Fit::kPrefix};
}

template <Scatter kRead(OpCall&)>
struct ScatterWrite {
  View x, value;
  Scatter scatter;

  explicit ScatterWrite(OpCall& call)
      : x(call.like("x")), value(call.like_value("value")), scatter(kRead(call)) {}

  template <bool kInPlace>
  static void run(OpCall& call) {
    const View x = kInPlace ? call.target("x") : call.tensor("x");
    const View value = call.value("value", x.dtype);
    Scatter scatter = kRead(call);
    scatter.is_disposable = !kInPlace;
    if (call.give_shape([&] { return scatter.addressing.shape_in(x.shape), x.shape; })) return;
    if (scatter.is_nonlinear()) call.keep("x"), call.keep("value");
    Device& device = call.device();
    scatter.run(device, kInPlace ? x : call.result_from(x), value);
  }

  // Through a view, x is the base. Only a linear write is recorded that way, and needs no more than
  // the target's shape and dtype.
  Scatter::Inputs inputs(const View& target) const {
    return {scatter.is_nonlinear() ? x : target, value};
  }

  void by_x(Device& device, const View& grad) const {
    scatter.scale_by_x(device, grad, inputs(grad));
  }
  void value_gradient(Device& device, const View& grad) const {
    scatter.value_grad(device, grad, inputs(grad));
  }
  void value_tangent(Device& device, const View& change, const View& zeros) const {
    scatter.value_tangent(device, change, zeros, inputs(zeros));
  }
};

constexpr bool kHasInPlaceForm = true;

template <Scatter kRead(OpCall&), bool kInPlaceToo = false>
Op scatter_op(const char* name, Arguments arguments, int traits = 0,
              const char* registered = "scatter") {
  using Write = ScatterWrite<kRead>;
  const Op op{name,
              kGatherScatter,
              std::move(arguments),
              Write::template run<false>,
              WriteDerivatives<Write>::list(),
              traits,
              registered};
  if constexpr (kInPlaceToo) return with_in_place_form<Write>(op, Write::template run<true>);
  return op;
}

struct MaskedFill {
  View x, value, mask;

  explicit MaskedFill(OpCall& call)
      : x(call.like("x")), value(call.like_value("value")), mask(call.tensor("index")) {}

  static void run(OpCall& call) {
    const View x = call.tensor("x"), value = call.value("value", x.dtype);
    const View mask = call.tensor("index");
    const Dims shape = masked_fill_shape(x.shape, mask.shape, value.shape);
    if (call.give_shape([&] { return shape; })) return;
    masked_fill(call.device(), x, mask, value, call.device().result(x.dtype, shape));
  }

  static void run_in_place(OpCall& call) {
    const View x = call.target("x"), value = call.value("value", x.dtype);
    const View mask = call.tensor("index");
    masked_fill(call.device(), x, mask, value, x);
  }

  void by_x(Device& device, const View& grad) const {
    masked_fill(device, grad, mask, device.zeroed(device.scratch(grad.dtype, {})), grad);
  }
  void value_gradient(Device& device, const View& grad) const {
    masked_fill_grad(device, grad, mask, value, true);
  }
  void value_tangent(Device& device, const View& change, const View& zeros) const {
    masked_fill(device, zeros, mask, change, zeros);
  }

  // Out of place, x may be broadcast too, so the result need not have its shape.
  template <bool kByValue>
  static Derivative derivative() {
    const auto gradient = [](OpCall& call, const View& grad) {
      const MaskedFill fill(call);
      masked_fill_grad(call.device(), grad, fill.mask, kByValue ? fill.value : fill.x, kByValue);
    };
    const auto tangent = [](OpCall& call, const View& change) {
      const MaskedFill fill(call);
      Device& device = call.device();
      const Dims shape = masked_fill_shape(fill.x.shape, fill.mask.shape, fill.value.shape);
      const View zero = device.zeroed(device.scratch(fill.x.dtype, {}));
      masked_fill(device, kByValue ? zero : change, fill.mask, kByValue ? change : zero,
                  device.result(zero.dtype, shape));
    };
    return {kByValue ? "value" : "x", gradient, tangent};
  }
};

}  // namespace

std::vector<Op> gather_scatter_ops() {
  using namespace arg;
  const Argument index = positions("index"), axis = integer("axis");
  const Argument reduce = text("reduce", kDerived);
  constexpr int kRoundsAndRaces = Op::kRounds | Op::kRaces;
  return {
      gather_op<read_slices>("gather", {x(), index, axis}),
      gather_op<read_coordinates>("gather_nd", {x(), index}),
      gather_op<read_index_select>("index_select", {x(), index, axis}),
      gather_op<read_index_sample>("index_sample", {x(), index}),
      gather_op<read_take>("take", {x(), index, text("mode")}),
      gather_op<read_take_along_axis>("take_along_axis",
                                      {x("arr"), positions("indices"), axis, flag("broadcast")}),
      scatter_op<read_scatter, kHasInPlaceForm>("scatter", {x(), index, value("updates"), reduce},
                                                kRoundsAndRaces),
      scatter_op<read_scatter_nd_add>("scatter_nd_add", {x(), index, value("updates")},
                                      Op::kRounds),
      scatter_op<read_index_put, kHasInPlaceForm>(
          "index_put", {x(), subscript("indices"), value("value"), reduce}, kRoundsAndRaces,
          "index_put"),
      scatter_op<read_index_add, kHasInPlaceForm>("index_add", {x(), index, axis, value("value")},
                                                  Op::kRounds),
      scatter_op<read_index_fill, kHasInPlaceForm>("index_fill",
                                                   {x(), index, axis, value("value")}),
      scatter_op<read_put_along_axis, kHasInPlaceForm>(
          "put_along_axis",
          {x("arr"), positions("indices"), value("values"), axis, text("reduce"),
           flag("include_self"), flag("broadcast")},
          kRoundsAndRaces),
      scatter_op<read_masked_scatter, kHasInPlaceForm>("masked_scatter",
                                                       {x(), mask("mask"), value("value")}),
      with_in_place_form<MaskedFill>(
          {"masked_fill",
           kGatherScatter,
           {x(), mask("mask"), value("value")},
           MaskedFill::run,
           {MaskedFill::derivative<false>(), MaskedFill::derivative<true>()},
           0,
           "scatter"},
          MaskedFill::run_in_place),
      composite_op("slice_scatter", kGatherScatter, {x(), value("value")}, "index_put"),
      composite_op("select_scatter", kGatherScatter,
                   {x(), value("values"), subscript("index").as("indices")}, "index_put"),
  };
}

}  // namespace safeops
