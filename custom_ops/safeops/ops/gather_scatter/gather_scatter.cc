#include "safeops/ops/gather_scatter/gather_scatter.h"

#include "safeops/base/function_ref.h"
#include "safeops/ops/indexing/advanced_index.h"
#include "safeops/ops/indexing/subscript_grad.h"
#include "safeops/ops/strided/reads_grad.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/repeats.h"

namespace safeops {
namespace {

// The addressed part of one tensor, ready for any number of gathers and scatters.
class Places {
 public:
  Places(Device& device, const View& x, const Addressing& addressing,
         const ScatterReduction& reduction = {})
      : Places(device, addressing.resolve(device, x), reduction) {}

  void allow_partial_writes() { index_.allow_partial_writes(); }
  Dims shape() { return index_.shape(); }

  // Spares a derivative the wait for a mask's count. masked_scatter reads a prefix of its value.
  void expect_value(const Addressing& addressing, const View& value) {
    if (addressing.form == Addressing::Form::kMask) return index_.expect_entries(value.count());
    index_.expect_value(value.shape);
  }

  void move(Direction direction, const View& values) { index_.move(direction, values); }
  void fill(const View& element) { index_.fill(element); }
  void clear() { fill(device_.zeroed(device_.scratch(x_.dtype, {}))); }
  void clear_overwritten(const View& values) { index_.clear_overwritten(values); }

 private:
  Places(Device& device, const Addressing::Resolved& resolved, const ScatterReduction& reduction)
      : device_(device),
        x_(resolved.x),
        selection_(as_advanced(select(x_.layout(), resolved.index))),
        index_(device, x_, selection_, reduction) {}

  // A view is an index of one entry, which adds no axis.
  static Selection as_advanced(Selection selection) {
    if (selection.is_view()) selection.outer_rank = 0;
    return selection;
  }

  Device& device_;
  const View x_;
  const Selection selection_;
  AdvancedIndex index_;
};

bool has_atomic_add(DType dtype) {
  return can_add_at(dtype) || (is_integer(dtype) && width_of(dtype) >= 4);
}

void require_reducible(const View& x, ScatterOp op) {
  if (is_float8(x.dtype) || (is_complex(x.dtype) && op >= ScatterOp::kMin)) {
    fail(ErrorKind::kType, "this reduction is not defined for ", x.dtype);
  }
  require(x.empty() || !x.layout().may_overlap_itself(),
          "x must not overlap itself in a write that reduces; write to a clone");
}

// Combines into the aligned x what `values_for` gives for the addressed shape.
void reduce_at(Device& device, const View& x, bool is_disposable, const Addressing& addressing,
               const ScatterReduction& reduction, FunctionRef<View(const Dims&)> values_for) {
  Places places(device, x, addressing, reduction);
  if (is_disposable) places.allow_partial_writes();
  const View values = values_for(places.shape());
  if (!values.empty()) require_few_repeats(values);
  if (reduction.op != ScatterOp::kAdd || !has_atomic_add(x.dtype)) {
    return places.move(Direction::kReduce, values);
  }
  // Clearing drops the entries that repeat by broadcasting, so it needs places of its own.
  if (!reduction.includes_self) Places(device, x, addressing).clear();
  places.move(Direction::kAdd, values);
}

// The part of a value that a scatter reads, which has still to be broadcast to `shape`.
View used_part(Device& device, const Scatter& scatter, View value, const Dims& shape) {
  if (scatter.addressing.form == Addressing::Form::kMask) {
    require(value.count() >= shape[0], "value must have at least the ", shape[0],
            " elements that mask selects, got ", value.count());
    return (value.is_dense() ? value : device.scratch_copy(value)).at(Layout::dense(shape));
  }
  // Of whole slices there may be too many, but each must fit.
  const bool is_by_slices = scatter.addressing.form == Addressing::Form::kSlices;
  const int cut_axes = is_by_slices ? scatter.addressing.array.rank() : shape.size();
  for (int i = 0; scatter.takes_prefix && value.rank() == shape.size() && i < cut_axes; ++i) {
    value.shape[i] = min_of(value.shape[i], shape[i]);
  }
  return value.axes(value.rank() - assigned_shape(value.shape, shape).size(), value.rank());
}

// That part as it is written to x: aligned, in its dtype, apart from it, and in the given shape.
View values_for(Device& device, const Scatter& scatter, const View& value, const Dims& shape,
                const View& x) {
  const View part = used_part(device, scatter, value, shape);
  const bool is_usable = part.dtype == x.dtype && part.is_aligned() && !may_share_memory(part, x);
  return broadcast(is_usable ? part : device.staged(part, x.dtype), shape, "value");
}

// As in slice_scatter. Such a write is a copy, and its derivatives must not need more than that:
// on a GPU, a backward pass has no way out of a kernel that failed its self-test.
bool assigns_to_view(const Scatter& scatter) {
  return scatter.reduction.op == ScatterOp::kAssign &&
         scatter.addressing.form == Addressing::Form::kSubscript &&
         scatter.addressing.subscript.arrays.empty();
}

enum class Operand { kPlaces, kValues };

// Multiplies `target` by the partial derivatives of a reduction other than a sum. It has the shape
// of x for the places, and the addressed shape for the values.
void scale_by_derivatives(Device& device, const Scatter& scatter, const Scatter::Inputs& inputs,
                          Operand operand, const View& target) {
  if (scatter.is_nonlinear() && !is_float(inputs.x.dtype)) {
    fail(ErrorKind::kType, "this reduction has no gradient for ", inputs.x.dtype, " here");
  }
  const DType dtype = target.width() < 4 ? DType::kFloat32 : target.dtype;
  const View factors = device.dense_as(target, dtype);
  ScatterReduction scaling = scatter.reduction;
  scaling.factors = factors.data;
  scaling.scales_places = operand == Operand::kPlaces;

  // A mean reads no elements, so any memory in the right shape serves.
  const View x = scatter.is_nonlinear()  ? device.dense_as(inputs.x, dtype)
                 : scaling.scales_places ? factors
                                         : device.scratch(dtype, inputs.x.shape);
  Places places(device, x, scatter.addressing, scaling);
  const Dims shape = places.shape();
  const View values =
      scatter.is_nonlinear()
          ? device.dense_as(values_for(device, scatter, inputs.value, shape, inputs.x), dtype)
      : scaling.scales_places ? broadcast(device.scratch(dtype, {}), shape)
                              : factors;
  places.move(Direction::kReduce, values);
  if (factors.data != target.data) device.cast(factors, target);
}

}  // namespace

void gather(Device& device, const View& x, const Addressing& addressing) {
  Places places(device, x, addressing);
  places.move(Direction::kGather, device.result(x.dtype, places.shape()));
}

void gather_grad(Device& device, const View& grad, const Dims& x_shape,
                 const Addressing& addressing) {
  require_float(grad);
  const View sums = device.zeroed(device.result(grad.dtype, x_shape));
  reduce_at(device, sums, true, addressing, {ScatterOp::kAdd}, [&](const Dims& shape) {
    require_gradient(grad, shape);
    return device.aligned(grad);
  });
}

ScatterOp parse_scatter_op(const std::string& name) {
  if (name == "assign") return ScatterOp::kAssign;
  if (name == "add") return ScatterOp::kAdd;
  if (name == "mean") return ScatterOp::kMean;
  if (name == "mul" || name == "multiply") return ScatterOp::kMultiply;
  if (name == "amin") return ScatterOp::kMin;
  require(name == "amax", "reduce must be 'assign', 'add', 'mul', 'multiply', 'mean', 'amin' or ",
          "'amax', got '", name, "'");
  return ScatterOp::kMax;
}

void Scatter::run(Device& device, const View& x, const View& value) const {
  const auto values = [&](const Dims& shape) { return values_for(device, *this, value, shape, x); };
  if (reduction.op == ScatterOp::kAssign) {
    if (addressing.form == Addressing::Form::kSubscript) {
      return setitem(device, x, addressing.subscript, value);
    }
    Places places(device, x, addressing);
    if (is_disposable) places.allow_partial_writes();
    places.expect_value(addressing, value);
    const View source = values(places.shape());
    if (source.empty() || value.count() > 1) return places.move(Direction::kScatter, source);
    return places.fill(source.axes(0, 0));
  }
  require_reducible(x, reduction.op);
  const View target = device.aligned(x);
  reduce_at(device, target, is_disposable, addressing, reduction, values);
  if (target.data != x.data) device.copy(target, x);
}

void Scatter::scale_by_x(Device& device, const View& grad, const Inputs& inputs) const {
  if (assigns_to_view(*this))
    return run(device, grad, device.zeroed(device.scratch(grad.dtype, {})));
  const bool is_kept = reduction.op != ScatterOp::kAssign && reduction.includes_self;
  if (!is_kept) return Places(device, grad, addressing).clear();
  if (reduction.op == ScatterOp::kAdd) return;
  scale_by_derivatives(device, *this, inputs, Operand::kPlaces, grad);
}

void Scatter::value_grad(Device& device, const View& grad, const Inputs& inputs) const {
  if (assigns_to_view(*this)) {
    return setitem_value_grad(device, grad, addressing.subscript, inputs.value.dtype,
                              inputs.value.shape);
  }
  // Repeats are found by offset, so different places must have different ones.
  const bool finds_repeats = reduction.op == ScatterOp::kAssign;
  const bool shares = finds_repeats && grad.layout().may_overlap_itself();
  Places places(device, shares ? device.scratch_copy(grad) : grad, addressing);
  // The factors of the other reductions are laid out for the true number of entries.
  if (reduction.op <= ScatterOp::kAdd) places.expect_value(addressing, inputs.value);
  const Dims shape = places.shape();
  const View result = device.result(inputs.value.dtype, inputs.value.shape);
  const View part = used_part(device, *this, result, shape);
  if (part.count() != result.count()) device.zeroed(result);

  const bool is_direct = part.shape == shape && part.is_dense() && part.dtype == grad.dtype;
  View reached = is_direct ? part : device.scratch(grad.dtype, shape);
  places.move(Direction::kGather, reached);
  if (finds_repeats) places.clear_overwritten(reached);
  if (reduction.op > ScatterOp::kAdd)
    scale_by_derivatives(device, *this, inputs, Operand::kValues, reached);
  if (is_direct) return;
  if (part.shape != shape) {
    const View sums = device.scratch(grad.dtype, part.shape);
    sum_repeats(device, reached, sums);
    reached = sums;
  }
  device.cast(reached, part);
}

void Scatter::value_tangent(Device& device, const View& change, const View& zeros,
                            const Inputs& inputs) const {
  if (reduction.op <= ScatterOp::kAdd) return run(device, zeros, change);
  reduce_at(device, zeros, true, addressing, {ScatterOp::kAdd}, [&](const Dims& shape) {
    const View scaled = device.scratch_copy(values_for(device, *this, change, shape, zeros));
    scale_by_derivatives(device, *this, inputs, Operand::kValues, scaled);
    return scaled;
  });
}

}  // namespace safeops
