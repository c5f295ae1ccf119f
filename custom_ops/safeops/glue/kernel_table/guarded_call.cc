#include "safeops/glue/kernel_table/guarded_call.h"

#include <cmath>

#include "safeops/tensor/broadcast.h"

#include "paddle/phi/core/dense_tensor.h"

namespace safeops::glue::guards {

using kernel_table::LeaveToStock;

// The usual integers of a call on the host, in one row. The general way to a view costs more than a
// small kernel.
static std::optional<View> plain_ids(Input given) {
  const phi::DataType dtype = given.dtype();
  const int64_t count = given.numel();
  if ((dtype != phi::DataType::INT32 && dtype != phi::DataType::INT64) || count <= 0 ||
      !given.initialized() || given.place().GetType() != phi::AllocationType::CPU) {
    return {};
  }
  return View{static_cast<char*>(const_cast<void*>(given.data())),
              dtype == phi::DataType::INT32 ? DType::kInt32 : DType::kInt64,
              {count},
              {1}};
}

size_t GuardedCall::number_of(std::string_view name) const {
  const auto found = std::find(names_.begin(), names_.end(), name);
  if (found == names_.end()) throw std::logic_error("the guard has no " + std::string(name));
  return found - names_.begin();
}

Input GuardedCall::tensor(const char* input) const {
  const Arguments::Tensors given = arguments_.input(number_of(input));
  if (given.empty()) throw LeaveToStock{};
  return *given[0];
}

bool GuardedCall::has_empty_input() const {
  for (size_t i = 0; i < arguments_.input_count; ++i) {
    for (const phi::DenseTensor* each : arguments_.input(i)) {
      if (each->numel() == 0) return true;
    }
  }
  return false;
}

int64_t GuardedCall::size(const char* input, int64_t axis) const {
  const phi::DDim& sizes = tensor(input).dims();
  if (axis < -sizes.size() || axis >= sizes.size()) throw LeaveToStock{};
  return sizes.Get()[axis < 0 ? axis + sizes.size() : axis];
}

Dims GuardedCall::output_shape(size_t number) const {
  const Arguments::Tensors given = arguments_.output(number);
  if (given.empty()) throw LeaveToStock{};
  return kernel_table::shape_of(*given[0]);
}

std::optional<int64_t> GuardedCall::maybe(const char* attribute) const {
  return arguments_.integer(number_of(attribute));
}

int64_t GuardedCall::entry(const char* input, int64_t place) const {
  Input given = tensor(input);
  return given.dtype() == phi::DataType::INT32 ? given.data<int32_t>()[place]
                                               : given.data<int64_t>()[place];
}

template <class T>
std::vector<T> GuardedCall::read(const char* input, DType dtype) {
  const Tensor given = borrowed(tensor(input));
  const View view = row_major_view_of(given, input);
  std::vector<T> values(view.count());
  if (values.empty()) return values;
  Call on_host("guard", phi::CPUPlace());
  Device& device = compute_place(given) == phi::CPUPlace() ? on_host.device() : call_.device();
  if (device.is_capturing()) throw LeaveToStock{};
  device.read(device.dense_as(view, dtype).data, values.data(), values.size() * sizeof(T));
  return values;
}

std::vector<int64_t> GuardedCall::integers(const char* input) {
  if (const std::optional<View> plain = plain_ids(tensor(input))) {
    const auto widened = [&](const auto* first) {
      return std::vector<int64_t>(first, first + plain->shape[0]);
    };
    return plain->dtype == DType::kInt32 ? widened(reinterpret_cast<const int32_t*>(plain->data))
                                         : widened(reinterpret_cast<const int64_t*>(plain->data));
  }
  return read<int64_t>(input, DType::kInt64);
}

std::vector<double> GuardedCall::reals(const char* input) {
  return read<double>(input, DType::kFloat64);
}

void GuardedCall::require_ids(const char* input, int64_t first, int64_t end,
                              std::optional<int64_t> ignored) {
  const IdRange range{input, first, end, ignored.value_or(first)};
  if (const std::optional<View> plain = plain_ids(tensor(input));
      plain && first < end && call_.is_on_host()) {
    return call_.device().check_ids(*plain, range, {});
  }
  const View given = call_.input(tensor(input), input);
  if (given.empty() || !is_integer(given.dtype)) return;
  require(first < end, input, " must be empty, since there is nothing that it could name");
  Device& device = call_.device();
  const View ids =
      device.dense_as(given, given.dtype == DType::kInt32 ? given.dtype : DType::kInt64);
  if (call_.is_on_host()) return device.check_ids(ids, range, {});
  const View clean = stand_in(given.dtype, given.shape);
  const View room = ids.dtype == clean.dtype ? clean : device.scratch(ids.dtype, ids.shape);
  device.check_ids(ids, range, room);
  if (room.data != clean.data) device.cast(room, clean);
  pass_stand_in(input);
}

void GuardedCall::give_zeros(int64_t open_size, std::optional<size_t> spared) {
  for (size_t i = 0; i < arguments_.output_count; ++i) {
    if (i == spared) continue;
    for (const Output output : arguments_.output(i)) {
      Dims sizes = kernel_table::shape_of(*output);
      for (int axis = 0; axis < sizes.size(); ++axis) {
        if (sizes[axis] < 0) sizes[axis] = open_size;
      }
      const bool has_dtype = output->dtype() != phi::DataType::UNDEFINED;
      Device& device = call_.into(output);
      device.zeroed(device.result(from_paddle(has_dtype ? output->dtype() : dtype_, "x"), sizes));
    }
  }
  is_answered = true;
}

void GuardedCall::give(size_t output, const Dims& shape, std::vector<double>& values) {
  for (const Output each : arguments_.output(output)) {
    const View given = call_.upload(View::dense(values.data(), DType::kFloat64, shape));
    Device& device = call_.into(each);
    device.cast(given, device.result(from_paddle(dtype_, "x"), shape));
  }
  is_answered = true;
}

void GuardedCall::give_broadcast(const char* input) {
  const View given = call_.input(tensor(input), input);
  const Dims sizes = output_shape(0);
  Device& device = call_.into(arguments_.output(0)[0]);
  device.copy(broadcast(given, sizes), device.result(given.dtype, sizes));
  is_answered = true;
}

View GuardedCall::stand_in(DType dtype, const Dims& shape) {
  const Tensor& made =
      stand_ins_.emplace_back(allocate(dtype, shape, place_of(call_.context), &call_.context));
  return row_major_view_of(made, "a copy");
}

void GuardedCall::pass_stand_in(const char* input) {
  arguments_.set_input(number_of(input),
                       *static_cast<phi::DenseTensor*>(stand_ins_.back().impl().get()));
}

void GuardedCall::pass_finite(const char* input) {
  const View given = call_.device().dense(call_.input(tensor(input), input));
  const auto mend = [&](auto far) {
    using T = decltype(far);
    const T* const values = reinterpret_cast<const T*>(given.data);
    const int64_t count = given.count();
    int wild = 0;
    for (int64_t i = 0; i < count; ++i) wild |= !(std::abs(values[i]) < INFINITY);
    if (!wild) return;
    T* const tame = reinterpret_cast<T*>(stand_in(given.dtype, given.shape).data);
    std::transform(values, values + count, tame, [&](T x) {
      return std::isfinite(x) ? x : x > 0 ? far : -far;
    });
    pass_stand_in(input);
    is_changed = true;
  };
  // Outside any image, and still an int once it is scaled to pixels.
  if (given.dtype == DType::kFloat32) mend(32768.f);
  if (given.dtype == DType::kFloat64) mend(32768.);
}

void GuardedCall::pass(const char* attribute, int value) {
  arguments_.set_int(number_of(attribute), value);
  is_changed = true;
}

}  // namespace safeops::glue::guards
