// The records of slices, as_strided and the strided reads.
#include "safeops/ops/op.h"
#include "safeops/ops/strided/as_strided.h"
#include "safeops/ops/strided/reads_grad.h"

namespace safeops {
namespace {

void run_contiguous(OpCall& call) {
  const View x = call.tensor("x");
  contiguous(call.device(), x);
}

void contiguous_gradient(OpCall& call, const View& grad) { call.result_from(grad); }

template <bool kStrided>
Slices read_slices(OpCall& call) {
  Slices slices{call.integers("axes"), call.integers("starts"), call.integers("ends"), {}};
  slices.steps = kStrided ? call.integers("strides") : Dims::filled(slices.axes.size(), 1);
  return slices;
}

template <bool kStrided>
Op slice_op(const char* name, Arguments arguments) {
  const auto run = [](OpCall& call) {
    const View x = call.tensor("x");
    view_or_copy(call, x, slice_layout(x.layout(), read_slices<kStrided>(call)));
  };
  const auto gradient = [](OpCall& call, const View& grad) {
    const Dims shape = call.like("x").shape;
    const Slices slices = read_slices<kStrided>(call);
    slice_grad(call.device(), grad, shape, slices);
  };
  return {name, kSlices, std::move(arguments), run, {{"x", gradient}}};
}

void run_as_strided(OpCall& call) {
  const View x = call.tensor("x");
  const Layout given = read_as_strided(call);
  const Placement storage = call.placement("x");
  const Layout layout = as_strided_layout(given, x.empty() ? 0 : storage.capacity, x.width());
  const int64_t shift = layout.shape.contains(0) ? 0 : layout.offset - storage.offset;
  view_or_copy(call, x, {layout.shape, layout.strides}, shift);
}

template <decltype(as_strided_grad) Map>
void as_strided_derivative(OpCall& call, const View& incoming) {
  const ViewOfBase layouts = ViewOfBase::read(call);
  Map(call.device(), incoming, layouts);
}

Layout read_layout(OpCall& call) {
  return {call.integers("shape"), call.integers("strides"), call.integer("offset")};
}

void run_strided_read(OpCall& call) {
  const View x = call.tensor("x");
  const Layout layout = read_layout(call);
  strided_read(call.device(), x, layout);
}

void strided_read_gradient(OpCall& call, const View& grad) {
  const Dims shape = call.like("x").shape;
  const Layout layout = read_layout(call);
  strided_read_grad(call.device(), grad, shape, layout);
}

void run_broadcast_read(OpCall& call) {
  const View x = call.tensor("x");
  const Dims shape = call.integers("shape");
  broadcast_read(call.device(), x, shape);
}

void broadcast_read_gradient(OpCall& call, const View& grad) {
  const Dims shape = call.like("x").shape;
  broadcast_read_grad(call.device(), grad, shape);
}

// Without `axis`, every axis is reduced.
Reduction read_reduction(OpCall& call, int rank) {
  Dims axes;
  if (call.has("axis")) {
    axes = call.integers("axis");
  } else {
    while (axes.size() < rank) axes.push_back(axes.size());
  }
  return {axes, parse_reduce_op(call.text("op")), call.flag("keepdim")};
}

void run_reduce_read(OpCall& call) {
  const View x = call.tensor("x");
  const Reduction reduction = read_reduction(call, x.rank());
  if (reduction.op != ReduceOp::kSum) call.keep("x");
  reduce_read(call.device(), x, reduction);
}

template <decltype(reduce_read_grad) Map>
void reduce_read_derivative(OpCall& call, const View& incoming) {
  const View x = call.like("x");
  const Reduction reduction = read_reduction(call, x.rank());
  Map(call.device(), incoming, x, reduction);
}

}  // namespace

std::vector<Op> strided_ops() {
  using namespace arg;
  const Argument axes = integers("axes"), starts = integers("starts", kDynamic),
                 ends = integers("ends", kDynamic), strides = integers("strides", kDynamic),
                 shape = integers("shape", kDynamic);
  return {
      {"contiguous", kSlices, {x()}, run_contiguous, {{"x", contiguous_gradient}}},
      slice_op<false>("slice", {x("input"), axes, starts, ends}),
      slice_op<true>("strided_slice", {x(), axes, starts, ends, strides}),
      {"as_strided",
       kSlices,
       {x(), shape, integers("stride", kDynamic), integer("offset")},
       run_as_strided,
       {{"x", as_strided_derivative<as_strided_grad>, as_strided_derivative<as_strided_tangent>}},
       0,
       "strided_read"},
      {"strided_read",
       kNoFamily,
       {x(), shape, strides, integer("offset", kDynamic)},
       run_strided_read,
       {{"x", strided_read_gradient}}},
      {"broadcast_read",
       kNoFamily,
       {x(), shape},
       run_broadcast_read,
       {{"x", broadcast_read_gradient}}},
      {"reduce_read",
       kNoFamily,
       {x(), integers("axis", kOptional), text("op"), flag("keepdim")},
       run_reduce_read,
       {{"x", reduce_read_derivative<reduce_read_grad>,
         reduce_read_derivative<reduce_read_tangent>}},
       Op::kRounds},
  };
}

}  // namespace safeops
