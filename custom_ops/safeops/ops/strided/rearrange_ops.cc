// The arguments and derivatives of unfold, diagonal, flip and roll. Each takes its integers as
// lists, so that one registered op serves them all.
#include "safeops/ops/op.h"
#include "safeops/ops/strided/reads_grad.h"
#include "safeops/ops/strided/rearrange.h"

namespace safeops {
namespace {

// Those of unfold are axis, size and step, and those of diagonal offset, axis1 and axis2.
Dims read_three(OpCall& call) {
  const Dims arguments = call.integers("arguments");
  require(arguments.size() == 3, "expected 3 integers, got ", arguments);
  return arguments;
}

template <decltype(unfolded) kLayout>
void run_view(OpCall& call) {
  const View x = call.tensor("x");
  const Dims given = read_three(call);
  const Layout layout = kLayout(x.layout(), given[0], given[1], given[2]);
  if (call.give_shape([&] { return layout.shape; })) return;
  element_count(layout.shape);  // checks the size
  view_or_copy(call, x, layout);
}

void unfold_gradient(OpCall& call, const View& grad) {
  const Dims shape = call.like("x").shape, given = read_three(call);
  unfold_grad(call.device(), grad, shape, given[0], given[1], given[2]);
}

void diagonal_gradient(OpCall& call, const View& grad) {
  const Dims shape = call.like("x").shape, given = read_three(call);
  const Layout layout = diagonal_of(Layout::dense(shape), given[0], given[1], given[2]);
  require_gradient(grad, layout.shape);
  Device& device = call.device();
  device.copy(grad, device.zeroed(device.result(grad.dtype, shape)).at(layout));
}

void flip_into_result(OpCall& call, const View& x) {
  const Layout layout = flipped(x.layout(), call.integers("axis"));
  if (call.give_shape([&] { return x.shape; })) return;
  contiguous(call.device(), x.at(layout));
}

void run_flip(OpCall& call) { flip_into_result(call, call.tensor("x")); }

void flip_gradient(OpCall& call, const View& grad) { flip_into_result(call, grad); }

void roll_into_result(OpCall& call, const View& x, bool backwards) {
  const Dims shifts = call.integers("arguments"), axes = call.integers("axis");
  if (call.give_shape([&] { return check_roll(x.rank(), shifts, axes), x.shape; })) return;
  roll(call.device(), x, shifts, axes, backwards);
}

void run_roll(OpCall& call) { roll_into_result(call, call.tensor("x"), false); }

void roll_gradient(OpCall& call, const View& grad) { roll_into_result(call, grad, true); }

}  // namespace

std::vector<Op> rearrange_ops() {
  return {
      {"unfold", run_view<unfolded>, {{"x", unfold_gradient}}},
      {"diagonal", run_view<diagonal_of>, {{"x", diagonal_gradient}}},
      {"flip", run_flip, {{"x", flip_gradient}}},
      {"roll", run_roll, {{"x", roll_gradient}}},
  };
}

}  // namespace safeops
