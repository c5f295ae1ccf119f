// View, the form in which every op and kernel sees a tensor: a pointer, a dtype, a shape and
// strides. Layout is the same geometry without the memory. glue/tensors.h makes views of Paddle's
// tensors, which is why nothing below the glue needs Paddle.
#pragma once

#include <cstdint>

#include "safeops/base/dims.h"
#include "safeops/base/dtype.h"

namespace safeops {

// A range of memory, with both ends included.
struct Extent {
  int64_t lowest, highest;
};

// Where a tensor's elements lie, in elements from some origin. Strides may be negative or zero.
struct Layout {
  Dims shape;
  Dims strides;
  int64_t offset = 0;

  static Layout dense(const Dims& shape);

  int rank() const { return shape.size(); }

  // Row-major without gaps. Axes of size 1 may have any stride.
  bool is_dense() const;

  // Whether every element lies in [0, length). Safe for any sizes and strides.
  bool fits_in(int64_t length) const;

  // The places of the first and the last element in memory, for a layout that fits somewhere.
  Extent extent() const;

  // False only if every element certainly has a place of its own.
  bool may_overlap_itself() const;
};

// Throws for a negative size, or sizes whose product would pass 2^63 even without the zeros.
int64_t element_count(const Dims& shape);

// Turns axes that may count from the end into ones that count from the start.
// Throws for one that is repeated or out of range.
Dims normalize_axes(const Dims& axes, int rank, const char* argument);

// A strided tensor in memory that somebody else owns, on any device and at any alignment.
struct View {
  char* data = nullptr;  // the element at index (0, ..., 0)
  DType dtype = DType::kUInt8;
  Dims shape;
  Dims strides;  // in elements

  static View dense(void* data, DType dtype, const Dims& shape) {
    return {static_cast<char*>(data), dtype, shape, Layout::dense(shape).strides};
  }

  int rank() const { return shape.size(); }
  int width() const { return width_of(dtype); }
  int64_t count() const { return element_count(shape); }
  bool empty() const { return shape.contains(0); }
  int64_t byte_stride(int axis) const { return strides[axis] * width(); }
  Layout layout() const { return {shape, strides, 0}; }
  bool is_dense() const { return layout().is_dense(); }
  bool is_aligned() const { return reinterpret_cast<uintptr_t>(data) % width() == 0; }

  // Axes [first, end) alone, with the others at position 0.
  View axes(int first, int end) const {
    return at({{shape.begin() + first, shape.begin() + end},
               {strides.begin() + first, strides.begin() + end}});
  }

  // The elements that `layout` describes, with this view's first element as the origin.
  View at(const Layout& layout) const {
    return {data + layout.offset * width(), dtype, layout.shape, layout.strides};
  }
};

// False only if the two certainly have no byte in common.
bool may_share_memory(const View& a, const View& b);

// The real (0) or imaginary (1) parts of a complex view. A real view is its own part 0.
View part(const View& view, int index);

// A complex view as a real one with a last axis of size 2.
View as_parts(const View& view);

}  // namespace safeops
