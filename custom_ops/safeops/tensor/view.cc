#include "safeops/tensor/view.h"

namespace safeops {

int64_t element_count(const Dims& shape) {
  int64_t product = 1;
  bool has_zero = false;
  for (int64_t size : shape) {
    require(size >= 0, "shape must have no negative size, got ", shape);
    has_zero |= size == 0;
    require(!__builtin_mul_overflow(product, max_of<int64_t>(size, 1), &product),
            "shape must have fewer than 2^63 elements, got ", shape);
  }
  return has_zero ? 0 : product;
}

Dims normalize_axes(const Dims& axes, int rank, const char* argument) {
  Dims normalized;
  for (int64_t axis : axes) {
    require(axis >= -rank && axis < rank, argument, " must lie in [", -rank, ", ", rank,
            ") for a tensor of rank ", rank, ", got ", axes);
    if (axis < 0) axis += rank;
    require(!normalized.contains(axis), argument, " must name each axis once, got ", axes);
    normalized.push_back(axis);
  }
  return normalized;
}

Layout Layout::dense(const Dims& shape) {
  element_count(shape);  // rules out overflow below
  Layout layout{shape, shape};
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    stride *= max_of<int64_t>(shape[axis], 1);
  }
  return layout;
}

bool Layout::is_dense() const {
  if (shape.contains(0)) return true;
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

bool Layout::fits_in(int64_t length) const {
  if (shape.contains(0)) return true;
  int64_t lowest = offset, highest = offset;
  for (int axis = 0; axis < rank(); ++axis) {
    int64_t reach;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach)) return false;
    int64_t& end = reach < 0 ? lowest : highest;
    if (__builtin_add_overflow(end, reach, &end)) return false;
  }
  return lowest >= 0 && highest < length;
}

Extent Layout::extent() const {
  Extent extent{offset, offset};
  for (int axis = 0; axis < rank(); ++axis) {
    (strides[axis] < 0 ? extent.lowest : extent.highest) += (shape[axis] - 1) * strides[axis];
  }
  return extent;
}

bool Layout::may_overlap_itself() const {
  if (shape.contains(0)) return false;
  // No two elements meet if each axis steps over all that the finer axes reach together.
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) continue;
    int64_t finer_reach = 0;
    for (int other = 0; other < rank(); ++other) {
      if (other != axis && magnitude(strides[other]) <= magnitude(strides[axis])) {
        finer_reach += (shape[other] - 1) * magnitude(strides[other]);
      }
    }
    if (magnitude(strides[axis]) <= finer_reach) return true;
  }
  return false;
}

bool may_share_memory(const View& a, const View& b) {
  if (a.empty() || b.empty()) return false;
  const auto bytes_of = [](const View& view) {
    const auto origin = reinterpret_cast<intptr_t>(view.data);
    const Extent extent = view.layout().extent();
    return Extent{origin + extent.lowest * view.width(),
                  origin + (extent.highest + 1) * view.width() - 1};
  };
  const Extent first = bytes_of(a), second = bytes_of(b);
  return first.lowest <= second.highest && second.lowest <= first.highest;
}

View part(const View& view, int index) {
  if (!is_complex(view.dtype)) return view;
  View parts{view.data + index * view.width() / 2, part_of(view.dtype), view.shape, view.strides};
  for (int axis = 0; axis < view.rank(); ++axis) parts.strides[axis] *= 2;
  return parts;
}

View as_parts(const View& view) {
  View parts = part(view, 0);
  parts.shape.push_back(2);
  parts.strides.push_back(1);
  return parts;
}

}  // namespace safeops
