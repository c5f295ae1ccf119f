#include "safeops/ops/strided/as_strided.h"

#include "safeops/ops/strided/reads_grad.h"
#include "safeops/tensor/broadcast.h"

namespace safeops {
namespace {

// Moves both layouts into the stretch of storage that they cover, and returns its length.
int64_t share_origin(Layout& a, Layout& b) {
  require(a.fits_in(INT64_MAX) && b.fits_in(INT64_MAX), "a layout must not leave its storage");
  const Extent first = a.extent(), second = b.extent();
  const int64_t lowest = lesser(first.lowest, second.lowest);
  a.offset -= lowest;
  b.offset -= lowest;
  return greater(first.highest, second.highest) - lowest + 1;
}

// Divides each of the dense `values`, in the shape of x, by how many elements share its memory.
void share_out(Device& device, const View& values, const Layout& x, int64_t length) {
  if (!x.may_overlap_itself()) return;
  uint8_t true_byte = 1;
  const View one = device.upload(View::dense(&true_byte, DType::kBool, {}));
  const View totals = device.zeroed(device.scratch(DType::kFloat64, {length}));
  device.accumulate(broadcast(device.staged(one, DType::kFloat64), x.shape), totals.at(x));
  const View counts = device.staged(totals, DType::kInt64).at(x);
  for (int index = 0; index <= is_complex(values.dtype); ++index) {
    device.share_among_marks(broadcast(one, x.shape), part(values, index), counts,
                             part(values, index));
  }
}

// Adds `values` into a storage of zeros through `from`, and reads the result through `to`.
void pass_through(Device& device, const View& values, const Layout& from, int64_t length,
                  const Layout& to, const View& result) {
  const View storage = device.scratch(values.dtype, {length});
  scatter_add(device, values, from, storage);
  device.copy(storage.at(to), result);
}

}  // namespace

Layout as_strided_layout(const Layout& window, int64_t capacity, int width) {
  require(window.strides.size() == window.rank(), "stride must have one entry for each of shape ",
          window.shape, ", got ", window.strides);
  require(window.offset >= 0, "offset must not be negative, got ", window.offset);
  if (element_count(window.shape) == 0) return Layout::dense(window.shape);
  const Layout in_elements{window.shape, window.strides, window.offset / width};
  const int64_t length = (capacity - window.offset % width) / width;
  require(in_elements.fits_in(length), "the view with shape ", window.shape, ", stride ",
          window.strides, " and byte offset ", window.offset, " must stay inside the ", capacity,
          " bytes of the storage of x");
  Layout checked = checked_layout(in_elements, length);
  checked.offset = window.offset;
  return checked;
}

void as_strided_grad(Device& device, const View& grad, const Layout& x, const Layout& window) {
  require_gradient(grad, window.shape);
  require_float(grad);
  const View result = device.result(grad.dtype, x.shape);
  if (grad.empty() || result.empty()) return void(device.zeroed(result));
  Layout from = window, to = x;
  const int64_t length = share_origin(from, to);
  pass_through(device, grad, from, length, to, result);
  share_out(device, result, to, length);
}

void as_strided_tangent(Device& device, const View& change, const Layout& x, const Layout& window) {
  require_gradient(change, x.shape);
  require_float(change);
  const View result = device.result(change.dtype, window.shape);
  if (change.empty() || result.empty()) return void(device.zeroed(result));
  Layout from = x, to = window;
  const int64_t length = share_origin(from, to);
  const View shares = device.scratch_copy(change);
  share_out(device, shares, from, length);
  pass_through(device, shares, from, length, to, result);
}

}  // namespace safeops
