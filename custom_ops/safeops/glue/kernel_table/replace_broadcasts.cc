// Arithmetic in which an operand is broadcast, its gradients, and that of a sum, for speed. Stock
// finds the broadcast element anew for each of the result's. The bits are the same, except that a
// broadcast operand's gradient is added up in float64.
#include "safeops/base/cast.h"
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/kernels/elementwise/combine_cpu.h"
#include "safeops/ops/strided/reads_grad.h"
#include "safeops/tensor/broadcast.h"

namespace safeops::glue::kernel_table {
namespace {

// With fewer, or with shorter runs, setting the loops up costs what they gain.
constexpr int64_t kFewestElements = 1024, kShortestRun = 16;

// Whether `whole` is what the two broadcast to, and is worth our while.
bool is_long_broadcast(Input x, Input y, Input whole) {
  const int64_t count = borrowed(whole).numel();
  if (count < kFewestElements || (borrowed(x).numel() == count && borrowed(y).numel() == count) ||
      borrowed(x).dtype() != borrowed(whole).dtype() ||
      borrowed(y).dtype() != borrowed(whole).dtype()) {
    return false;
  }
  const Dims left = shape_of(x), right = shape_of(y), shape = shape_of(whole);
  if (max_of(left.size(), right.size()) != shape.size()) return false;
  for (int back = 1; back <= shape.size(); ++back) {
    const auto size_in = [&](const Dims& dims) {
      return back <= dims.size() ? dims[dims.size() - back] : 1;
    };
    const int64_t a = size_in(left), b = size_in(right), full = size_in(shape);
    if ((a != 1 && a != full) || (b != 1 && b != full) || max_of(a, b) != full) return false;
  }
  const auto spread = [&](const Dims& dims) {
    return broadcast(View::dense(nullptr, DType::kUInt8, dims), shape);
  };
  return walk_over(spread(left), spread(right)).innermost().size >= kShortestRun;
}

// Whether an output that lies in an input is that very tensor, and stays where it is when it is
// made a result.
bool is_exactly(Output output, Input input) {
  return shape_of(*output) == shape_of(input) && placement_of(borrowed(*output)).offset == 0 &&
         placement_of(borrowed(input)).offset == 0;
}

template <BinaryOp kOp>
void broadcasting(KernelCall& call, Input x, Input y, Output out) {
  if (!is_long_broadcast(x, y, *out) || lies_in(out, y)) return call.pass();
  const Dims shape = shape_of(*out);
  const View left = call.input(x, "x"), right = call.input(y, "y");
  const bool is_in_place = lies_in(out, x);
  if (!left.is_aligned() || !right.is_aligned() ||
      (is_in_place && (left.shape != shape || borrowed(*out).data() != left.data))) {
    return call.pass();
  }
  cpu::combine(kOp, broadcast(left, shape), broadcast(right, shape),
               is_in_place ? left : call.into(out).result(left.dtype, shape));
}

void arithmetic_grad(BinaryOp op, KernelCall& call, Input x, Input y, Input out_grad, int axis,
                     Output x_grad, Output y_grad) {
  if (axis != -1 || !is_long_broadcast(x, y, out_grad)) return call.pass();
  const bool multiplies = op == BinaryOp::kMultiply;
  // Paddle may offer the memory of `grad` for a gradient that cannot use it.
  const auto must_move = [&](Output output) {
    return lies_in(output, out_grad) && (multiplies || !is_exactly(output, out_grad));
  };
  for (const Output output : {x_grad, y_grad}) {
    if (lies_in(output, x) || lies_in(output, y) || (output == &out_grad && must_move(output))) {
      return call.pass();
    }
  }
  Device& device = call.device();
  const View grad = device.aligned(call.input(out_grad, "the gradient"));
  double minus_one;
  const double exact = -1;
  cast_element(DType::kFloat64, &exact, grad.dtype, &minus_one);
  const View negation = View::dense(reinterpret_cast<char*>(&minus_one), grad.dtype, {});

  // An operand's gradient is the sum over its repeats of `grad`, times a factor if it has one.
  struct Side {
    Output output;
    Dims shape;
    std::optional<View> factor;
    View result = {};
  } sides[] = {{x_grad, shape_of(x), {}}, {y_grad, shape_of(y), {}}};
  if (op == BinaryOp::kSubtract) sides[1].factor = negation;
  if (multiplies && x_grad) sides[0].factor = device.aligned(call.input(y, "y"));
  if (multiplies && y_grad) sides[1].factor = device.aligned(call.input(x, "x"));

  // A gradient of the whole's size comes last. It may take the place of `grad`, or else lends its
  // memory to the other's products.
  if (element_count(sides[0].shape) == grad.count()) std::swap(sides[0], sides[1]);
  std::optional<View> products;
  for (Side& side : sides) {
    if (must_move(side.output)) {
      take_storage(borrowed(*side.output), allocate(grad.dtype, side.shape, phi::CPUPlace()));
    }
    if (side.output) side.result = call.into(side.output).result(grad.dtype, side.shape);
  }
  if (sides[1].output && sides[1].result.count() == grad.count()) {
    products = sides[1].result.at(Layout::dense(grad.shape));
  }
  for (const auto& [output, shape, factor, result] : sides) {
    if (!output) continue;
    const auto scale = [&, &factor = factor](const View& values, const View& into) {
      cpu::combine(BinaryOp::kMultiply, values, broadcast(*factor, values.shape), into);
    };
    if (result.count() == grad.count()) {
      if (factor) scale(grad, *products);
      if (!factor && result.data != grad.data) device.copy(grad, *products);
    } else if (multiplies) {
      if (!products) products = device.scratch(grad.dtype, grad.shape);
      scale(grad, *products);
      sum_repeats(device, *products, result);
    } else {
      sum_repeats(device, grad, result);
      if (factor) scale(result, result);
    }
  }
}

template <BinaryOp kOp>
void broadcasting_grad(KernelCall& call, Input x, Input y, Input out_grad, int axis, Output x_grad,
                       Output y_grad) {
  arithmetic_grad(kOp, call, x, y, out_grad, axis, x_grad, y_grad);
}

void sum_grad(KernelCall& call, Input x, Input out_grad, const phi::IntArray& axes,
              bool /* keepdim */, bool reduces_all, Output x_grad) {
  const Dims shape = shape_of(x);
  if (borrowed(x).numel() < kFewestElements || lies_in(x_grad, out_grad) ||
      borrowed(x).dtype() != borrowed(out_grad).dtype()) {
    return call.pass();
  }
  Dims kept = shape;
  for (int i = 0; (reduces_all || axes.size() == 0) && i < kept.size(); ++i) kept[i] = 1;
  for (const int64_t axis : axes.GetData()) {
    if (axis < -shape.size() || axis >= shape.size()) return call.pass();
    kept[int(axis < 0 ? axis + shape.size() : axis)] = 1;
  }
  const View grad = call.input(out_grad, "the gradient");
  if (grad.count() != element_count(kept)) return call.pass();
  Device& device = call.into(x_grad);
  device.copy(broadcast(grad.at(Layout::dense(kept)), shape), device.result(grad.dtype, shape));
}

}  // namespace

std::vector<Replacement*> broadcast_replacements() {
  constexpr DTypes kFloats = DTypes::kSingleAndDouble;
  return {
      speed_up<broadcasting<BinaryOp::kAdd>>("add", kFloats),
      speed_up<broadcasting<BinaryOp::kSubtract>>("subtract", kFloats),
      speed_up<broadcasting<BinaryOp::kMultiply>>("multiply", kFloats),
      speed_up<broadcasting<BinaryOp::kDivide>>("divide", kFloats),
      speed_up<broadcasting_grad<BinaryOp::kAdd>>("add_grad", kFloats),
      speed_up<broadcasting_grad<BinaryOp::kSubtract>>("subtract_grad", kFloats),
      speed_up<broadcasting_grad<BinaryOp::kMultiply>>("multiply_grad", kFloats),
      speed_up<sum_grad>("sum_grad", kFloats),
  };
}

}  // namespace safeops::glue::kernel_table
