// The records of unfold, diagonal, flip, roll and split. One registered op serves the first four,
// and their roles are its two lists of integers: "axis", and "arguments" or an entry of that.
#include "safeops/ops/op.h"
#include "safeops/ops/strided/reads_grad.h"
#include "safeops/ops/strided/rearrange.h"

namespace safeops {
namespace {

Dims read_three(OpCall& call) {
  return {call.integer("arguments.0"), call.integer("arguments.1"), call.integer("arguments.2")};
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
  using namespace arg;
  const auto op = [](const char* name, Arguments arguments, void (*run)(OpCall&),
                     Derivative::Map gradient) {
    return Op{name, kGatherScatter, std::move(arguments), run, {{"x", gradient}}, 0, "rearrange"};
  };
  const auto x_and = [](const char* first, const char* second, const char* third) {
    return Arguments{x(), integer(first).as("arguments.0"), integer(second).as("arguments.1"),
                     integer(third).as("arguments.2")};
  };
  return {
      op("unfold", x_and("axis", "size", "step"), run_view<unfolded>, unfold_gradient),
      op("diagonal", x_and("offset", "axis1", "axis2"), run_view<diagonal_of>, diagonal_gradient),
      op("flip", {x(), integers("axis")}, run_flip, flip_gradient),
      op("roll", {x(), integers("shifts", kDynamic).as("arguments"), integers("axis")}, run_roll,
         roll_gradient),
      composite_op("split", kGatherScatter, {x().as("input")}, "slice"),
  };
}

}  // namespace safeops
