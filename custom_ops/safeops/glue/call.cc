#include "safeops/glue/call.h"

#include "safeops/glue/gpu.h"
#include "safeops/ops/strided/reads.h"

namespace safeops::glue {
namespace {

// Pinned memory, in which a DataLoader delivers batches, is host memory.
phi::Place compute_place(const Tensor& tensor) {
  try {
    const phi::Place& place = tensor.place();
    return place.GetType() == phi::AllocationType::GPUPINNED ? phi::CPUPlace() : place;
  } catch (const std::exception&) {
    return phi::CPUPlace();  // an empty tensor may have no storage, and then has no place
  }
}

template <class T>
auto make_contiguous(T& tensor, int) -> decltype(tensor.contiguous()) {
  return tensor.contiguous();
}

template <class T>
Tensor make_contiguous(T& tensor, long) {
  return run(safeops::contiguous, tensor)[0];
}

}  // namespace

Call::Call(const Tensor& first, const char* argument)
    : first_(view_of(first, argument)), first_argument_(argument), place_(compute_place(first)) {
  if (place_.GetType() == phi::AllocationType::CPU) return;
  if (place_.GetType() != phi::AllocationType::GPU) {
    fail(ErrorKind::kForeignDevice, argument, " must be on the CPU or a CUDA GPU, got ",
         place_.DebugString());
  }
  gpu_ = open_gpu(*this, place_.GetDeviceId(), context_of(place_), "op");
}

View Call::input(const Tensor& tensor, const char* argument) const {
  const View view = view_of(tensor, argument);
  if (!view.empty() && !first_.empty() && compute_place(tensor) != place_) {
    fail(ErrorKind::kMixedDevices, argument, " must be on the device of ", first_argument_, ", ",
         place_.DebugString(), ", got ", tensor.place().DebugString());
  }
  return view;
}

View Call::input_or_upload(const Tensor& tensor, const char* argument) {
  if (!gpu_ || compute_place(tensor) != phi::CPUPlace()) return input(tensor, argument);
  const View view = view_of(tensor, argument);
  if (view.is_dense()) return gpu_->upload(view);
  return gpu_->upload(view_of(run(safeops::contiguous, tensor)[0], argument));
}

void* Call::scratch(int64_t bytes) {
  if (!gpu_) return host_scratch_.take(bytes);
  // Paddle's allocator orders reuse on the stream, so this may be freed while kernels still run.
  return gpu_scratch_.emplace_back(allocate(DType::kUInt8, {bytes}, bytes, place_)).data();
}

void* Call::result(DType dtype, const Dims& shape, int64_t bytes) {
  return results_.emplace_back(allocate(dtype, shape, bytes, place_)).data();
}

Tensor contiguous(Tensor tensor) {
  return view_of(tensor, "an input").is_dense() ? tensor : make_contiguous(tensor, 0);
}

Dims read_integers(const Tensor& tensor, const char* argument) {
  Call call(tensor, argument);
  const View& view = call.first();
  if (view.empty()) return {};
  if (!is_integer(view.dtype)) {
    fail(ErrorKind::kType, argument, " must hold integers, got a tensor of dtype ", view.dtype);
  }
  require(view.count() <= kMaxRank, argument, " must have at most ", kMaxRank,
          " entries, got a tensor of shape ", view.shape);
  alignas(8) char bytes[kMaxRank * 8];
  call.device().read(call.device().dense(view).data, bytes, view.count() * view.width());

  Dims values;
  with_real_type(view.dtype, [&](auto element) {
    using T = typename decltype(element)::Type;
    for (int i = 0; i < view.count(); ++i) {
      const auto value = convert<int64_t>(load<T>(bytes + i * sizeof(T)));
      values.push_back(std::is_unsigned_v<T> && value < 0 ? INT64_MAX : value);
    }
  });
  return values;
}

}  // namespace safeops::glue
