#include "safeops/ops/strided/as_strided.h"

#include "safeops/ops/strided/reads_grad.h"
#include "safeops/tensor/broadcast.h"

namespace safeops {
namespace {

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

Layout read_as_strided(OpCall& call) {
  return {call.integers("shape"), call.integers("stride"), call.integer("offset")};
}

Layout as_strided_layout(const Layout& given, int64_t capacity, int width) {
  require(given.strides.size() == given.rank(), "stride must have one entry for each of shape ",
          given.shape, ", got ", given.strides);
  require(given.offset >= 0, "offset must not be negative, got ", given.offset);
  if (element_count(given.shape) == 0) return Layout::dense(given.shape);
  const Layout in_elements{given.shape, given.strides, given.offset / width};
  const int64_t length = (capacity - given.offset % width) / width;
  require(in_elements.fits_in(length), "the view with shape ", given.shape, ", stride ",
          given.strides, " and byte offset ", given.offset, " must stay inside the ", capacity,
          " bytes of the storage of x");
  Layout checked = checked_layout(in_elements, length);
  checked.offset = given.offset;
  return checked;
}

ViewOfBase ViewOfBase::read(OpCall& call) {
  const View x = call.like("x");
  const Placement storage = call.placement("x");
  Layout base = x.layout(),
         view = as_strided_layout(read_as_strided(call), storage.capacity, x.width());
  if (x.empty() || view.shape.contains(0)) return {base, view, 0};
  require((view.offset - storage.offset) % x.width() == 0,
          "offset must fall on an element of an x that needs a gradient");
  view.offset = (view.offset - storage.offset) / x.width();

  const Extent first = base.extent(), second = view.extent();
  const int64_t lowest = min_of(first.lowest, second.lowest);
  base.offset -= lowest;
  view.offset -= lowest;
  return {base, view, max_of(first.highest, second.highest) - lowest + 1};
}

bool ViewOfBase::is_inside_dense_base() const {
  return base.is_dense() && length == element_count(base.shape);
}

void ViewOfBase::with_view(Device& device, const View& dense, bool writes,
                           FunctionRef<void(const View&)> body) const {
  if (length == 0 || is_inside_dense_base()) return body(dense.at(view));
  const View storage = device.zeroed(device.scratch(dense.dtype, {length}));
  device.copy(dense, storage.at(base));
  body(storage.at(view));
  if (writes) device.copy(storage.at(base), dense);
}

void as_strided_grad(Device& device, const View& grad, const ViewOfBase& layouts) {
  const auto& [base, view, length] = layouts;
  require_gradient(grad, view.shape);
  const View result = device.result(grad.dtype, base.shape);
  if (length == 0) return void(device.zeroed(result));
  if (layouts.is_inside_dense_base()) return scatter_add(device, grad, view, result);
  require_float(grad);
  pass_through(device, grad, view, length, base, result);
  share_out(device, result, base, length);
}

void as_strided_tangent(Device& device, const View& change, const ViewOfBase& layouts) {
  const auto& [base, view, length] = layouts;
  require_gradient(change, base.shape);
  const View result = device.result(change.dtype, view.shape);
  if (length == 0) return void(device.zeroed(result));
  if (layouts.is_inside_dense_base()) return device.copy(device.dense(change).at(view), result);
  require_float(change);
  const View shares = device.scratch_copy(change);
  share_out(device, shares, base, length);
  pass_through(device, shares, base, length, view, result);
}

}  // namespace safeops
