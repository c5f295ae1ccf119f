#include "safeops/glue/kernel_table/guarded_call.h"

#include <cmath>

#include "safeops/tensor/broadcast.h"

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/device_context.h"

namespace safeops::glue::guards {

using kernel_table::LeaveToStock;

namespace {

// Paddle 2.6 has no public way to a tensor's storage.
struct Storing : phi::DenseTensor {
  static const auto& of(Input tensor) { return tensor.*&Storing::holder_; }
};

Dims sizes_of(Input tensor) {
  const phi::DDim& sizes = tensor.meta().dims;
  return {sizes.Get(), sizes.Get() + max_of(sizes.size(), 0)};
}

int64_t count_of(Input tensor) {
  const phi::DDim& sizes = tensor.meta().dims;
  uint64_t count = sizes.size() >= 0;
  for (int axis = 0; axis < sizes.size(); ++axis) count *= sizes.Get()[axis];
  return count;
}

// Calls use(first, count) if these are the usual integers of a call on the host. The general way to
// a view costs more than a small kernel.
template <class Use>
bool with_plain_ids(Input given, const Use& use) {
  const phi::DataType dtype = given.meta().dtype;
  const phi::Allocation* const storage = Storing::of(given).get();
  if ((dtype != phi::DataType::INT32 && dtype != phi::DataType::INT64) || !storage ||
      !storage->ptr() || storage->place().GetType() != phi::AllocationType::CPU) {
    return false;
  }
  const int64_t count = count_of(given), width = dtype == phi::DataType::INT32 ? 4 : 8;
  if (count <= 0 || given.meta().offset + count * width > storage->size()) return false;
  const char* const data = static_cast<const char*>(storage->ptr()) + given.meta().offset;
  width == 4 ? use(reinterpret_cast<const int32_t*>(data), count)
             : use(reinterpret_cast<const int64_t*>(data), count);
  return true;
}

// Up to here a plain loop is done before a vectorised one has been reached.
constexpr int64_t kFewIds = 64;

}  // namespace

size_t GuardedCall::number_of(const char* name) const {
  for (size_t i = 0; i < names_.size(); ++i) {
    const char *a = names_[i].c_str(), *b = name;
    while (*a && *a == *b) ++a, ++b;  // since a call of strcmp costs more than these few letters
    if (*a == *b) return i;
  }
  throw std::logic_error("the guard has no " + std::string(name));
}

kernel_table::KernelCall& GuardedCall::call() {
  return call_ ? *call_ : call_.emplace(kernel_, kernel_table::Form::kRowMajor, context_);
}

Input GuardedCall::tensor(const char* input) const {
  const phi::DenseTensor* const given = arguments_.first(number_of(input));
  if (!given) throw LeaveToStock{};
  return *given;
}

Dims GuardedCall::shape(const char* input) const { return sizes_of(tensor(input)); }

bool GuardedCall::is_empty(const char* input) const { return count_of(tensor(input)) == 0; }

bool GuardedCall::has_empty_input() const {
  for (size_t i = 0; i < arguments_.input_count; ++i) {
    for (const phi::DenseTensor* each : arguments_.input(i)) {
      if (count_of(*each) == 0) return true;
    }
  }
  return false;
}

int64_t GuardedCall::size(const char* input, int64_t axis) const {
  const phi::DDim& sizes = tensor(input).meta().dims;
  if (axis < -sizes.size() || axis >= sizes.size()) throw LeaveToStock{};
  return sizes.Get()[axis < 0 ? axis + sizes.size() : axis];
}

Dims GuardedCall::output_shape(size_t number) const {
  const Arguments::Tensors given = arguments_.output(number);
  if (given.empty()) throw LeaveToStock{};
  return sizes_of(*given[0]);
}

std::optional<int64_t> GuardedCall::maybe(const char* attribute) const {
  const Integers given = list(attribute);
  return given.empty() ? std::nullopt : std::optional(given[0]);
}

int64_t GuardedCall::entry(const char* input, int64_t place) const {
  Input given = tensor(input);
  return given.dtype() == phi::DataType::INT32 ? given.data<int32_t>()[place]
                                               : given.data<int64_t>()[place];
}

template <class List>
List GuardedCall::read(const char* input, DType dtype) {
  const Tensor given = borrowed(tensor(input));
  const View view = row_major_view_of(given, input);
  List values(view.count());
  if (values.empty()) return values;
  Call on_host("guard", phi::CPUPlace());
  Device& device = compute_place(given) == phi::CPUPlace() ? on_host.device() : call().device();
  if (device.is_capturing()) throw LeaveToStock{};
  device.read(device.dense_as(view, dtype).data, values.data(), values.size() * sizeof values[0]);
  return values;
}

Integers GuardedCall::integers(const char* input) {
  Integers values;
  const auto take = [&](const auto* first, int64_t count) { values.append(first, first + count); };
  if (!with_plain_ids(tensor(input), take)) values = read<Integers>(input, DType::kInt64);
  return values;
}

std::vector<double> GuardedCall::reals(const char* input) {
  return read<std::vector<double>>(input, DType::kFloat64);
}

void GuardedCall::require_ids(const char* input, int64_t first, int64_t end,
                              std::optional<int64_t> ignored) {
  const IdRange range{input, first, end, ignored.value_or(first)};
  const auto check = [&](const auto* ids, int64_t count) {
    if (count <= kFewIds) {
      for (int64_t i = 0; i < count; ++i) range.require(ids[i]);
      return;
    }
    const DType dtype = sizeof *ids == 4 ? DType::kInt32 : DType::kInt64;
    call().device().check_ids(
        View::dense(const_cast<void*>(static_cast<const void*>(ids)), dtype, {count}), range, {});
  };
  if (is_on_host_ && first < end && with_plain_ids(tensor(input), check)) return;
  const View given = call().input(tensor(input), input);
  if (given.empty() || !is_integer(given.dtype)) return;
  require(first < end, input, " must be empty, since there is nothing that it could name");
  Device& device = call().device();
  const View ids =
      device.dense_as(given, given.dtype == DType::kInt32 ? given.dtype : DType::kInt64);
  if (is_on_host_) return device.check_ids(ids, range, {});
  const View clean = stand_in(given.dtype, given.shape);
  const View room = ids.dtype == clean.dtype ? clean : device.scratch(ids.dtype, ids.shape);
  device.check_ids(ids, range, room);
  if (room.data != clean.data) device.cast(room, clean);
  pass_stand_in(input);
}

void GuardedCall::set_output(size_t number, const Dims& shape, std::optional<phi::DataType> dtype) {
  for (const Output output : arguments_.output(number)) {
    output->Resize(phi::DDim(shape.begin(), shape.size()));
    if (dtype) const_cast<phi::DenseTensorMeta&>(output->meta()).dtype = *dtype;
  }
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
      Device& device = call().into(output);
      device.zeroed(device.result(from_paddle(has_dtype ? output->dtype() : dtype_, "x"), sizes));
    }
  }
  is_answered = true;
}

void GuardedCall::give(size_t output, const Dims& shape, std::vector<double>& values) {
  for (const Output each : arguments_.output(output)) {
    const View given = call().upload(View::dense(values.data(), DType::kFloat64, shape));
    Device& device = call().into(each);
    device.cast(given, device.result(from_paddle(dtype_, "x"), shape));
  }
  is_answered = true;
}

void GuardedCall::give_broadcast(const char* input) {
  const View given = call().input(tensor(input), input);
  const Dims sizes = output_shape(0);
  Device& device = call().into(arguments_.output(0)[0]);
  device.copy(broadcast(given, sizes), device.result(given.dtype, sizes));
  is_answered = true;
}

View GuardedCall::stand_in(DType dtype, const Dims& shape) {
  const Tensor& made =
      stand_ins_.emplace_back(allocate(dtype, shape, place_of(context_), &context_));
  return row_major_view_of(made, "a copy");
}

void GuardedCall::pass_stand_in(const char* input) {
  arguments_.set_input(number_of(input),
                       *static_cast<phi::DenseTensor*>(stand_ins_.back().impl().get()));
}

void GuardedCall::pass_finite(const char* input) {
  const View given = call().device().dense(call().input(tensor(input), input));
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

void GuardedCall::pass_without_negatives(const char* positions, const char* values) {
  Device& device = call().device();
  const View given = device.dense(call().input(tensor(positions), positions));
  if (given.dtype != DType::kInt32 || given.shape != shape(values)) return;
  const int32_t* const places = reinterpret_cast<const int32_t*>(given.data);
  const int64_t count = given.count();
  int32_t signs = 0;
  for (int64_t i = 0; i < count; ++i) signs |= places[i];
  if (signs >= 0) return;
  for (const char* input : {values, positions}) {
    const View old = call().input(tensor(input), input), copy = stand_in(old.dtype, old.shape);
    device.copy(old, copy);
    for (int64_t i = 0; i < count; ++i) {
      if (places[i] < 0) memset(copy.data + i * copy.width(), 0, copy.width());
    }
    pass_stand_in(input);
  }
  is_changed = true;
}

void GuardedCall::pass(const char* attribute, int value) {
  arguments_.set_int(number_of(attribute), value);
  is_changed = true;
}

void GuardedCall::lend_room(size_t output, int64_t count) {
  for (const Output each : arguments_.output(output)) {
    if (count_of(*each) != 1 || count <= 1) continue;
    context_.Alloc(each, dtype_, count * phi::SizeOf(dtype_));  // which the kernel's Alloc keeps
    arguments_.roomy = each;
  }
}

void take_room_back(Output output, const phi::DeviceContext& context) {
  const void* const element = output->data();
  const std::shared_ptr<phi::Allocation> room = Storing::of(*output);
  output->clear();
  memcpy(context.Alloc(output, output->dtype()), element, phi::SizeOf(output->dtype()));
}

}  // namespace safeops::glue::guards
