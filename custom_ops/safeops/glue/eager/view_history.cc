#include "safeops/glue/eager/view_history.h"

#include "safeops/ops/indexing/index.h"

namespace safeops::glue {
namespace {

using Description = SavedCall::Description;

// The derivatives of every write. See ops/indexing/write_op.h.
constexpr int kByTarget = 0, kByValue = 1;

DType float_of(const Tensor& tensor) {
  const DType dtype = from_paddle(tensor.dtype(), "x");
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// Turns complex numbers into pairs of floats on a last axis, or such pairs into complex numbers.
// Each of the two is the other's adjoint.
void regroup(OpCall& call, const View& incoming) {
  Device& device = call.device();
  const bool splits = is_complex(incoming.dtype);
  Dims shape(incoming.shape.begin(), incoming.shape.end() - !splits);
  const DType complex = incoming.dtype == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128;
  if (splits) shape.push_back(2);
  const View result = device.result(splits ? part(incoming, 0).dtype : complex, shape);
  const View &pairs = splits ? result : incoming, &numbers = splits ? incoming : result;
  for (int index = 0; index < 2; ++index) {
    const View half = pairs.at({numbers.shape, Dims(pairs.strides.begin(), pairs.strides.end() - 1),
                                index * pairs.strides[pairs.rank() - 1]});
    device.copy(splits ? part(numbers, index) : half, splits ? half : part(numbers, index));
  }
}

void record_regrouping(Tensor& result, const Tensor& x, bool keeps_hooks = false) {
  static const Op& op =
      *new Op{"as_complex", find_op("as_strided").family, {}, nullptr, {{"x", regroup, regroup}}};
  const auto saved = std::make_shared<SavedCall>(op);
  saved->save("x", Description::of(x));
  saved->result = Description::of(result);
  autograd::record(result, {{&x, {saved, 0}}}, keeps_hooks);
}

// A real tensor itself, and for a complex one a view of its pairs.
Tensor as_floats(const Tensor& x) {
  const View view = view_of(x, "a view");
  if (!is_complex(view.dtype)) return x;
  Layout pairs = view.layout();
  for (int axis = 0; axis < pairs.rank(); ++axis) pairs.strides[axis] *= 2;
  pairs.shape.push_back(2), pairs.strides.push_back(1);
  Tensor floats = snapshot(x);
  lay_out_snapshot(floats, float_of(x), pairs, placement_of(x).offset);
  if (autograd::needs_gradient(x)) record_regrouping(floats, x);
  return floats;
}

bool is_complex_tensor(const Tensor& x) { return is_complex(from_paddle(x.dtype(), "x")); }

}  // namespace

Layout layout_in_storage(const Tensor& tensor) {
  const View view = view_of(tensor, "a view");
  return {view.shape, view.strides, placement_of(tensor).offset / view.width()};
}

bool have_same_floats(const Tensor& a, const Tensor& b) {
  return has_gradients(float_of(a)) && float_of(a) == float_of(b);
}

void record_as_view(Tensor& view, const Tensor& base, bool keeps_hooks) {
  if (view.dtype() != base.dtype()) {
    if (!is_complex_tensor(view)) return record_as_view(view, as_floats(base), keeps_hooks);
    Tensor floats = as_floats(snapshot(view));
    record_as_view(floats, base);
    return record_regrouping(view, floats, keeps_hooks);
  }
  static const Op& op = find_op("as_strided");
  const auto saved = std::make_shared<SavedCall>(op);
  Description x = Description::of(base);
  x.is_nhwc_leaf = base.layout() == phi::DataLayout::NHWC && autograd::is_leaf(base);
  saved->save("x", x);
  saved->save_layout_of(view);
  saved->result = Description::of(view);
  autograd::record(view, {{&base, {saved, 0}}}, keeps_hooks);
}

void record_write(Tensor& target, const std::shared_ptr<const SavedCall>& write,
                  const Tensor* value) {
  std::vector<Edge> edges;
  if (autograd::needs_gradient(target)) edges.push_back({&target, {write, kByTarget}});
  if (value) edges.push_back({value, {write, kByValue}});
  if (!edges.empty()) autograd::record(target, std::move(edges));
}

void record_write_through(const Tensor& target, SavedCall write, const Tensor* value,
                          Tensor& other) {
  write.op = write.op->through_view.get();
  write.result = Description::of(other);
  write.save("x", write.result);
  write.save_layout_of(target);
  record_write(other, std::make_shared<SavedCall>(std::move(write)), value);
}

void record_overlay(const Tensor& changed, Tensor& other) {
  if (changed.dtype() != other.dtype()) {
    if (!is_complex_tensor(other)) return record_overlay(as_floats(changed), other);
    Tensor floats = as_floats(other);
    record_overlay(changed, floats);
    return record_regrouping(other, floats);
  }
  static const Op& op = find_op("setitem");
  SavedCall assignment(op);
  assignment.save("value", Description::of(changed));
  assignment.save("index", std::make_shared<Index>());
  record_write_through(changed, std::move(assignment), &changed, other);
}

}  // namespace safeops::glue
