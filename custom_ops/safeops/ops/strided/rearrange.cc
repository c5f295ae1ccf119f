#include "safeops/ops/strided/rearrange.h"

#include <utility>

#include "safeops/ops/strided/reads_grad.h"

namespace safeops {
namespace {

// Beyond this many passes, their launches cost more than adding element by element.
constexpr int64_t kMostPasses = 32;

int axis_of(int64_t axis, int rank, const char* argument) {
  return static_cast<int>(normalize_axes({axis}, rank, argument)[0]);
}

View narrowed(View view, int axis, int64_t start, int64_t size) {
  view.data += start * view.byte_stride(axis);
  view.shape[axis] = size;
  return view;
}

// Each axis from `axis` on that has a shift splits the copy in two.
void copy_rolled(Device& device, const View& from, const View& to, const Dims& shifts, int axis) {
  while (axis < from.rank() && shifts[axis] == 0) ++axis;
  if (axis == from.rank()) return device.copy(from, to);
  const int64_t shift = shifts[axis], rest = from.shape[axis] - shift;
  copy_rolled(device, narrowed(from, axis, 0, rest), narrowed(to, axis, shift, rest), shifts,
              axis + 1);
  copy_rolled(device, narrowed(from, axis, rest, shift), narrowed(to, axis, 0, shift), shifts,
              axis + 1);
}

}  // namespace

Layout unfolded(const Layout& x, int64_t axis, int64_t size, int64_t step) {
  // As in stock, a 0-D tensor acts as one element on axis 0, and gives one frame without its axis.
  const int along = axis_of(axis, max_of(x.rank(), 1), "axis");
  const int64_t length = x.rank() ? x.shape[along] : 1;
  require(step > 0, "step must be positive, got ", step);
  require(size >= 0 && (size <= length || length == kUnknown), "size must be between 0 and the ",
          length, " elements of axis ", along, ", got ", size);
  if (x.rank() == 0) return {{size}, {1}};
  Layout frames = x;
  frames.shape[along] = length == kUnknown ? kUnknown : (length - size) / step + 1;
  frames.strides[along] *= frames.shape[along] > 1 ? step : 1;
  frames.shape.push_back(size);
  frames.strides.push_back(x.strides[along]);
  return frames;
}

Layout diagonal_of(const Layout& x, int64_t offset, int64_t axis1, int64_t axis2) {
  require(x.rank() >= 2, "x must have at least 2 axes, got shape ", x.shape);
  const int rows = axis_of(axis1, x.rank(), "axis1"), columns = axis_of(axis2, x.rank(), "axis2");
  require(rows != columns, "axis1 and axis2 must differ, got ", axis1, " and ", axis2);
  Layout diagonal;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == rows || axis == columns) continue;
    diagonal.shape.push_back(x.shape[axis]);
    diagonal.strides.push_back(x.strides[axis]);
  }
  offset = max_of(offset, -INT64_MAX);
  const int64_t down = max_of<int64_t>(-offset, 0), right = max_of<int64_t>(offset, 0);
  const bool is_known = x.shape[rows] != kUnknown && x.shape[columns] != kUnknown;
  const int64_t length =
      is_known ? max_of<int64_t>(min_of(x.shape[rows] - down, x.shape[columns] - right), 0)
               : kUnknown;
  diagonal.shape.push_back(length);
  diagonal.strides.push_back(length > 1 ? x.strides[rows] + x.strides[columns] : 1);
  if (is_known && !diagonal.shape.contains(0)) {
    diagonal.offset = down * x.strides[rows] + right * x.strides[columns];
  }
  return diagonal;
}

Layout flipped(const Layout& x, const Dims& axes) {
  Layout layout = x;
  // Stock flips an axis once, however often it is named.
  for (const int64_t named : axes) {
    if (x.rank() == 0 && (named == 0 || named == -1)) continue;
    const int axis = axis_of(named, x.rank(), "axis");
    if (x.shape.contains(0) || x.shape[axis] < 2 || layout.strides[axis] != x.strides[axis])
      continue;
    layout.offset += (x.shape[axis] - 1) * x.strides[axis];
    layout.strides[axis] = -x.strides[axis];
  }
  return layout;
}

void check_roll(int rank, const Dims& shifts, const Dims& axes) {
  require(shifts.size() == max_of(axes.size(), 1), "shifts must have one entry for each axis, got ",
          shifts, " for axis ", axes);
  for (const int64_t axis : axes) axis_of(axis, rank, "axis");
}

void roll(Device& device, const View& x, const Dims& shifts, const Dims& axes, bool backwards) {
  check_roll(x.rank(), shifts, axes);
  View from = x, to = device.result(x.dtype, x.shape);
  if (x.empty()) return;
  if (axes.size() == 0) {
    from = (x.is_dense() ? x : device.scratch_copy(x)).at(Layout::dense({x.count()}));
    to = to.at(from.layout());
  }
  Dims totals = Dims::filled(from.rank(), 0);
  for (int i = 0; i < shifts.size(); ++i) {
    const int axis = axes.size() ? axis_of(axes[i], x.rank(), "axis") : 0;
    const int64_t size = from.shape[axis], shift = shifts[i] % size;
    totals[axis] = (totals[axis] + size + (backwards ? -shift : shift)) % size;
  }
  copy_rolled(device, from, to, totals, 0);
}

// Frames that are far enough apart do not overlap, so each set of those is one elementwise sum.
void unfold_grad(Device& device, const View& grad, const Dims& x_shape, int64_t axis, int64_t size,
                 int64_t step) {
  const Layout frames = unfolded(Layout::dense(x_shape), axis, size, step);
  require_gradient(grad, frames.shape);
  const View sums = device.result(grad.dtype, x_shape);
  if (grad.empty()) return void(device.zeroed(sums));
  const int64_t passes = (size - 1) / step + 1;
  const bool is_half = width_of(part_of(grad.dtype)) == 2;
  const bool takes_passes = sums_must_repeat() || (passes <= kMostPasses && !is_half);
  if (passes == 1 || !takes_passes) return scatter_add(device, grad, frames, sums);

  require_float(grad);
  View from = device.aligned(grad), totals = sums;
  if (is_half) {
    const View narrow = std::exchange(from, device.scratch(DType::kFloat32, grad.shape));
    device.convert(narrow, from);
    totals = device.scratch(DType::kFloat32, x_shape);
  }
  const int along = axis_of(axis, x_shape.size(), "axis");
  const View to = device.zeroed(totals).at(frames);
  for (int64_t pass = 0; pass < min_of(passes, frames.shape[along]); ++pass) {
    const auto in_pass = [&](const View& view) {
      View some = narrowed(view, along, pass, ceil_div(view.shape[along] - pass, passes));
      some.strides[along] *= passes;
      return some;
    };
    device.update(BinaryOp::kAdd, in_pass(from), in_pass(to));
  }
  if (is_half) device.convert(totals, sums);
}

}  // namespace safeops
