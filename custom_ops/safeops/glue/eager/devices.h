// What Python needs to know about devices: where a call's tensors are, and whether the kernels can
// run there. The patch asks before each call on a Paddle that has accelerators.
#pragma once

#include "safeops/glue/eager/python.h"
#include "safeops/glue/gpu.h"

namespace safeops::glue {

// The bits of survey's answer. _patch/devices.py has the same list.
enum Trait {
  kOnGpu = 1,
  kPinned = 2,
  kStartsPinned = 4,
  kOnForeignDevice = 8,
  kOnUnusableGpu = 16,
  kHasFloat16 = 32,  // and then one bit each for bfloat16, float32 and float64
};

inline int traits_of(const Tensor& tensor) {
  if (!tensor.is_dense_tensor() || !tensor.initialized()) return 0;
  const DType dtype = from_paddle(tensor.dtype(), "a tensor");
  const int precision = static_cast<int>(dtype) - static_cast<int>(DType::kFloat16);
  const int traits = is_float(dtype) ? kHasFloat16 << precision : 0;
  switch (const phi::Place& place = tensor.place(); place.GetType()) {
    case phi::AllocationType::CPU:
      return traits;
    case phi::AllocationType::GPUPINNED:
      return traits | kPinned;
    case phi::AllocationType::GPU:
      return traits | kOnGpu | (gpu_refusal(place.GetDeviceId()) ? kOnUnusableGpu : 0);
    default:
      return traits | kOnForeignDevice;
  }
}

// The traits of the tensors in a tuple of arguments, and in the tuples that it holds.
inline int survey(handle arguments, int depth = 0) {
  int traits = 0;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arguments.ptr()); ++i) {
    const handle argument = PyTuple_GET_ITEM(arguments.ptr(), i);
    if (is_tensor(argument)) {
      traits |= traits_of(tensor_in(argument, "a tensor"));
      if (depth == 0 && i == 0 && traits & kPinned) traits |= kStartsPinned;
    } else if (depth == 0 && PyTuple_Check(argument.ptr())) {
      traits |= survey(argument, 1);
    }
  }
  return traits;
}

}  // namespace safeops::glue
