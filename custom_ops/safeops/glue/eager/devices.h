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

inline void define_devices(py::module_& module) {
  define(module, "survey", +[](py::tuple arguments) { return survey(arguments); });
  define(
      module, "require_gpu", +[](int index) {
        if (const Error* refusal = gpu_refusal(index)) throw *refusal;
      });
  define(
      module, "cuda_versions", +[] {
        const CudaVersions versions = cuda_versions();
        return std::pair{versions.toolkit, versions.driver};
      });
  define(module, "check_indices", +[] { without_gil([] { check_indices(); }); });
  module.def("get_index_checks", [] { return defers_index_checks ? "deferred" : "immediate"; });
  define(
      module, "set_index_checks", +[](handle mode) {
        if (!py::isinstance<py::str>(mode)) fail_type("mode", "a str", mode);
        const auto name = mode.cast<std::string>();
        require(name == "immediate" || name == "deferred",
                "mode must be 'immediate' or 'deferred', got '", name, "'");
        defers_index_checks = name == "deferred";
      });
}

}  // namespace safeops::glue
