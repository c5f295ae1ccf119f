#include "safeops/glue/kernel_table/kernel_call.h"

#include "safeops/glue/gpu.h"
#include "safeops/glue/onednn.h"

namespace safeops::glue::kernel_table {
namespace {

Dims without_ones(const Dims& shape) {
  Dims sizes;
  for (const int64_t size : shape) {
    if (size != 1) sizes.push_back(size);
  }
  return sizes;
}

}  // namespace

Dims shape_of(Input tensor) { return glue::shape_of(borrowed(tensor)); }

bool lies_in(Output output, Input input) {
  const void* const storage = output ? storage_of(borrowed(*output)).identity : nullptr;
  return storage && storage == storage_of(borrowed(input)).identity;
}

Dims as_inferred(const Dims& shape, const Dims& inferred) {
  const bool has_other_ones =
      inferred.size() != shape.size() && without_ones(inferred) == without_ones(shape);
  return has_other_ones ? inferred : shape;
}

Call::Role KernelCall::role_of(std::string_view kernel) {
  if (kernel == "slice") return Role::kStep;  // by which stock iterates over a tensor
  return kernel.find("_grad") == kernel.npos ? Role::kOp : Role::kDerivative;
}

View KernelCall::input(Input given, const char* argument) {
  Tensor tensor = borrowed(given);
  if (tensor.numel() == 0) return row_major_view_of(tensor, argument);
  if (!tensor.initialized()) throw LeaveToStock{};
  if (form == Form::kOneDnn && is_blocked(tensor)) tensor = hold(unblocked(tensor, argument));
  if (!has_plain_layout(tensor)) throw LeaveToStock{};

  const bool has_strides = form == Form::kStrided || form == Form::kReadsViews;
  const View view = (has_strides ? view_of : row_major_view_of)(tensor, argument);
  const phi::Place home = compute_place(tensor);
  await_copies(tensor);
  if (home == place()) return view;
  // Where a GPU has no kernel for a dtype, Paddle brings the data to the host, but not the index.
  if (is_on_host() && home.GetType() == phi::AllocationType::GPU &&
      !gpu_refusal(home.GetDeviceId())) {
    return download(tensor, argument);
  }
  if (home.GetType() != phi::AllocationType::CPU) throw LeaveToStock{};
  return upload(view);
}

View KernelCall::gradient(Input tensor, const Dims& shape) {
  return reshaped(input(tensor, "the gradient"), shape, "the gradient");
}

Device& KernelCall::into(const Output* outputs, size_t count) {
  outputs_.assign(outputs, outputs + count);
  results_.clear();
  return device();
}

void* KernelCall::result(DType dtype, const Dims& shape, int64_t) {
  const Output output = results_.size() < outputs_.size() ? outputs_[results_.size()] : nullptr;
  if (!output) return results_.emplace_back(device().scratch(dtype, shape)).data;
  const Tensor tensor = borrowed(*output);
  if (is_blocked(tensor)) set_data_format(tensor, phi::DataLayout::NCHW);
  void* const data = allocate_output(tensor, dtype, shape, context);
  return results_.emplace_back(View::dense(data, dtype, shape)).data;
}

View KernelCall::copy_into(Output output, const View& x) {
  const Tensor tensor = borrowed(*output);
  // An output may still have the smaller storage of an earlier run, for which data() throws.
  const auto [offset, capacity] = placement_of(tensor);
  const bool has_room = !x.empty() && capacity - offset >= x.count() * x.width();
  if (has_room && glue::shape_of(tensor) == x.shape && tensor.data() == x.data) return x;
  const View copy = into(output).result(x.dtype, x.shape);
  device().copy(x, copy);
  return copy;
}

void KernelCall::select_into(Output output, Input x, const View& whole, const Layout& layout) {
  const Dims shape = as_inferred(layout.shape, shape_of(*output));
  if (form != Form::kStrided || shape.contains(0)) {
    const View result = into(output).result(whole.dtype, shape);
    return device().copy(whole.at(layout), result.at(Layout::dense(layout.shape)));
  }
  const Tensor view = borrowed(*output);
  make_alias(view, borrowed(x));
  const bool is_one_element = element_count(shape) == 1;
  narrow_snapshot(view, is_one_element ? Layout{shape, shape, layout.offset} : layout);
}

}  // namespace safeops::glue::kernel_table
