#include "safeops/device/reduce_plan.h"

namespace safeops {

ReduceOp parse_reduce_op(const std::string& name) {
  if (name == "sum") return ReduceOp::kSum;
  if (name == "max") return ReduceOp::kMax;
  require(name == "min", "op must be 'sum', 'max' or 'min', got '", name, "'");
  return ReduceOp::kMin;
}

Dims Reduction::result_shape(const Dims& input) const {
  const Dims reduced = normalize_axes(axes, input.size(), "axis");
  Dims shape;
  for (int axis = 0; axis < input.size(); ++axis) {
    if (!reduced.contains(axis)) {
      shape.push_back(input[axis]);
      continue;
    }
    require(op == ReduceOp::kSum || input[axis] != 0,
            "max and min need at least one element, but axis ", axis, " of x is empty: ", input);
    if (keepdim) shape.push_back(1);
  }
  return shape;
}

DType Reduction::result_dtype(DType input) const {
  if (op != ReduceOp::kSum && !is_real(input)) {
    fail(ErrorKind::kType, "x must have a real dtype of 16 bits or more, an integer dtype or bool ",
         "for max and min, got ", input);
  }
  if (is_float8(input)) fail(ErrorKind::kType, "x must not have a float8 dtype, got ", input);
  const bool widens = op == ReduceOp::kSum && input < DType::kUInt64;
  return widens ? DType::kInt64 : input;
}

View Reduction::spread(const View& result, const Dims& input) const {
  const Dims reduced = normalize_axes(axes, input.size(), "axis");
  View spread{result.data, result.dtype, input, Dims::filled(input.size(), 0)};
  for (int axis = 0, result_axis = 0; axis < input.size(); ++axis) {
    if (!reduced.contains(axis)) spread.strides[axis] = result.strides[result_axis];
    result_axis += keepdim || !reduced.contains(axis);
  }
  return spread;
}

ReducePlan::ReducePlan(ReduceOp op, const View& from, const View& to, int64_t repeats)
    : op(op), dtype(part_of(from.dtype)), repeats(repeats) {
  Walk<2> all = walk_over(from, to);
  std::array<char*, 2> origins{from.data, to.data};
  all.make_ascending(0, origins);
  input = origins[0];
  output = origins[1];

  all = all.ordered_by(0);
  for (int i = 0; i < all.rank; ++i) {
    const Axis<2>& axis = all.axes[i];
    if (axis.step[1] != 0) {
      kept.append(axis);
    } else {
      reduced.append({axis.size, {axis.step[0]}});
    }
  }
  if (is_complex(from.dtype)) kept.append({2, {width_of(dtype), width_of(dtype)}});
}

bool ReducePlan::reduces_innermost() const {
  if (kept.rank == 0 || reduced.rank == 0) return kept.rank == 0;
  return reduced.innermost().step[0] < kept.innermost().step[0];
}

}  // namespace safeops
