#include "safeops/tensor/broadcast.h"

namespace safeops {

Layout checked_layout(const Layout& layout, int64_t length) {
  require(layout.strides.size() == layout.rank(), "strides must have one entry for each of shape ",
          layout.shape, ", got ", layout.strides);
  if (element_count(layout.shape) == 0) return Layout::dense(layout.shape);
  require(layout.fits_in(length), "the view with shape ", layout.shape, ", strides ",
          layout.strides, " and offset ", layout.offset, " must stay inside the ", length,
          " elements of x");
  Layout checked = layout;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] == 1) checked.strides[axis] = 1;
  }
  return checked;
}

bool is_broadcastable(const Dims& from, const Dims& to) {
  const int added = to.size() - from.size();
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < from.size(); ++axis) {
    const int64_t have = from[axis], want = to[added + axis];
    fits = have == want || have == 1 || have == kUnknown || want == kUnknown;
  }
  return fits;
}

void require_broadcastable(const Dims& from, const Dims& to, const char* argument) {
  require(is_broadcastable(from, to), argument, " of shape ", from, " does not broadcast to shape ",
          to);
}

Dims common_shape(const Dims& a, const Dims& b, const char* arguments) {
  Dims shape = a.size() >= b.size() ? a : b;
  const Dims& other = a.size() >= b.size() ? b : a;
  for (int i = 0; i < other.size(); ++i) {
    int64_t& size = shape[shape.size() - other.size() + i];
    if (size == 1 || (size == kUnknown && other[i] != 1)) size = other[i];
    require(other[i] == size || other[i] == 1 || other[i] == kUnknown, arguments,
            " must broadcast to one shape, got ", a, " and ", b);
  }
  return shape;
}

View broadcast(const View& input, const Dims& shape, const char* argument) {
  element_count(shape);  // a real shape has no kUnknown
  require_broadcastable(input.shape, shape, argument);
  View output{input.data, input.dtype, shape, Dims::filled(shape.size(), 0)};
  const int added = shape.size() - input.rank();
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input.shape[axis] != 1) output.strides[added + axis] = input.strides[axis];
  }
  return output;
}

View without_repeats(View view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = min_of<int64_t>(view.shape[axis], 1);
  }
  return view;
}

void keep_last(View& view, int axis) {
  view.data += (view.shape[axis] - 1) * view.byte_stride(axis);
  view.shape[axis] = 1;
}

void keep_last_of_repeats(View& source, View& target) {
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (target.strides[axis] != 0) continue;
    keep_last(source, axis);
    keep_last(target, axis);
  }
}

Dims repeated_axes(const Dims& from, const Dims& to) {
  const int added = to.size() - from.size();
  Dims axes;
  for (int axis = 0; axis < to.size(); ++axis) {
    if (axis < added || from[axis - added] != to[axis]) axes.push_back(axis);
  }
  return axes;
}

}  // namespace safeops
