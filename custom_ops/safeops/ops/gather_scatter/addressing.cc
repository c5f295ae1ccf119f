#include "safeops/ops/gather_scatter/addressing.h"

#include "safeops/ops/indexing/subscript.h"
#include "safeops/tensor/broadcast.h"
#include "safeops/tensor/repeats.h"

namespace safeops {
namespace {

using Fit = Addressing::Fit;
using Form = Addressing::Form;
using Resolved = Addressing::Resolved;

const View& positions_in(const View& array) {
  if (!is_integer(array.dtype) && (!array.empty() || array.dtype == DType::kBool)) {
    fail(ErrorKind::kType, "index must hold integers, got ", array.dtype);
  }
  return array;
}

int axis_of(int64_t axis, const Dims& x_shape) {
  return static_cast<int>(normalize_axes({axis}, x_shape.size(), "axis")[0]);
}

Index whole_axes(int count) {
  Index index;
  while (count-- > 0) index.add_slice({}, {}, {});
  return index;
}

Dims elements_shape(const Dims& x, const Dims& array, int axis, Fit fit) {
  require(array.size() == x.size(), "index must have the ", x.size(), " axes of x, got shape ",
          array);
  Dims shape = array;
  for (int i = 0; i < x.size(); ++i) {
    if (i == axis) continue;
    if (fit >= Fit::kBroadcastArray && (array[i] == 1 || array[i] == kUnknown)) {
      shape[i] = x[i] == 1 ? array[i] : x[i];
    }
    const bool fits = shape[i] == x[i] || shape[i] == kUnknown || x[i] == kUnknown ||
                      (fit == Fit::kPrefix && shape[i] < x[i]) ||
                      (fit == Fit::kBroadcastBoth && x[i] == 1);
    require(fits, "index must ",
            fit == Fit::kPrefix ? "be no larger than"
            : fit == Fit::kSame ? "be as large as"
                                : "broadcast to",
            " x on each axis but ", axis, ", got shape ", array, " for an x of shape ", x);
  }
  return shape;
}

// Each axis but `axis` is indexed with the element's own coordinate. At either end, those along
// which the positions do not change become slices, so that whole rows move at once.
Resolved by_elements(Device& device, View x, const View& array, int axis, Fit fit) {
  const Dims shape = elements_shape(x.shape, array.shape, axis, fit);
  View positions = broadcast(array, shape, "index");
  for (int i = x.rank() - 1; i > axis && !positions.empty(); --i) {
    if (shape[i] == 1 || positions.strides[i] == 0) continue;
    if (!has_few_repeats(positions) || !device.has_constant_rows(positions.axes(0, i + 1))) break;
    positions.strides[i] = 0;
  }
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis) x.shape[i] = min_of(x.shape[i], shape[i]);
  }
  const auto is_slice = [&](int i) {
    return x.shape[i] == shape[i] && (shape[i] == 1 || (shape[i] > 1 && positions.strides[i] == 0));
  };
  int first = 0, end = x.rank();
  while (first < axis && is_slice(first)) ++first;
  while (end - 1 > axis && is_slice(end - 1)) --end;

  Index index = whole_axes(first);
  for (int i = first; i < end; ++i) {
    View counting{nullptr, DType::kInt64, Dims::filled(end - first, 1),
                  Dims::filled(end - first, 0)};
    counting.shape[i - first] = x.shape[i];
    index.add_array(i == axis ? positions.axes(first, end) : counting);
  }
  return {x, std::move(index)};
}

int coordinate_count(const Dims& x_shape, const Dims& rows) {
  require(rows.size() > 0 && rows.back() >= 0 && rows.back() <= x_shape.size(),
          "the last axis of index must hold at most the ", x_shape.size(),
          " coordinates of x, got shape ", rows);
  return static_cast<int>(rows.back());
}

Resolved by_coordinates(const View& x, const View& rows) {
  const int count = coordinate_count(x.shape, rows.shape), last = rows.rank() - 1;
  Index index;
  for (int i = 0; i < count; ++i) {
    View column = rows.axes(0, last);
    if (!rows.empty()) column.data += i * rows.byte_stride(last);
    index.add_array(column);
  }
  return {x, std::move(index)};
}

// Rows of no coordinates each name all of x, which is position 0 of a new axis.
Resolved by_no_coordinates(Device& device, const View& x, const View& rows) {
  View wrapped{x.data, x.dtype, {1}, {0}};
  for (int i = 0; i < x.rank(); ++i) {
    wrapped.shape.push_back(x.shape[i]);
    wrapped.strides.push_back(x.strides[i]);
  }
  Index index;
  const View zero = device.zeroed(device.scratch(DType::kInt32, {}));
  index.add_array(broadcast(zero, rows.axes(0, rows.rank() - 1).shape));
  return {wrapped, std::move(index)};
}

Resolved by_flat_positions(Device& device, const View& x, View positions, Addressing::Mode mode) {
  const int64_t size = x.count();
  if (mode != Addressing::Mode::kRaise && size > 0 && !positions.empty()) {
    positions = device.staged(positions, DType::kInt64);
    device.confine(without_repeats(positions), size, mode == Addressing::Mode::kWrap);
  }
  const bool is_one_run = size > 0 && walk_over(x).rank <= 1;
  const View flat = is_one_run ? x.at({{size}, {walk_over(x).innermost().step[0] / x.width()}})
                               : device.dense(x).at({{size}, {1}});
  Index index;
  index.add_array(positions);
  return {flat, std::move(index)};
}

}  // namespace

Addressing Addressing::slices(const View& positions, int64_t axis) {
  const bool is_column = positions_in(positions).rank() == 2 && positions.shape[1] == 1;
  return {Form::kSlices, is_column ? positions.axes(0, 1) : positions, axis};
}

Addressing Addressing::coordinates(const View& rows) {
  return {Form::kCoordinates, positions_in(rows)};
}

Addressing Addressing::elements(const View& positions, int64_t axis, Fit fit) {
  return {Form::kElements, positions_in(positions), axis, fit};
}

Addressing Addressing::flat(const View& positions, const std::string& mode) {
  require(mode == "raise" || mode == "wrap" || mode == "clip",
          "mode must be 'raise', 'wrap' or 'clip', got '", mode, "'");
  const Mode chosen = mode == "raise" ? Mode::kRaise : mode == "wrap" ? Mode::kWrap : Mode::kClip;
  return {Form::kFlat, positions_in(positions), 0, {}, chosen};
}

Addressing Addressing::mask(const View& mask) {
  require_mask(mask.dtype);
  return {Form::kMask, mask};
}

Addressing Addressing::of_index(Index index) {
  return {Form::kSubscript, {}, 0, {}, {}, std::move(index)};
}

Resolved Addressing::resolve(Device& device, const View& x) const {
  Index index;
  switch (form) {
    case Form::kSlices:
      index = whole_axes(axis_of(axis, x.shape));
      index.add_array(array);
      return {x, std::move(index)};
    case Form::kCoordinates:
      return coordinate_count(x.shape, array.shape) == 0 ? by_no_coordinates(device, x, array)
                                                         : by_coordinates(x, array);
    case Form::kElements:
      return by_elements(device, x, array, axis_of(axis, x.shape), fit);
    case Form::kFlat:
      return by_flat_positions(device, x, array, mode);
    case Form::kMask:
      index.add_array(broadcast(array, x.shape, "mask"));
      return {x, std::move(index)};
    default:
      return {x, subscript};
  }
}

Dims Addressing::shape_in(const Dims& x_shape) const {
  Index index;
  switch (form) {
    case Form::kSlices:
      index = whole_axes(axis_of(axis, x_shape));
      index.add_array(array);
      return inferred_shape(x_shape, index);
    case Form::kCoordinates: {
      const int count = coordinate_count(x_shape, array.shape);
      Dims shape(array.shape.begin(), array.shape.end() - 1);
      for (int i = count; i < x_shape.size(); ++i) shape.push_back(x_shape[i]);
      return shape;
    }
    case Form::kElements:
      return elements_shape(x_shape, array.shape, axis_of(axis, x_shape), fit);
    case Form::kFlat:
      return array.shape;
    case Form::kMask:
      return {kUnknown};
    default:
      return inferred_shape(x_shape, subscript);
  }
}

}  // namespace safeops
