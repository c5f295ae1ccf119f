// What eager calls do on account of devices: they select the GPU that stock would, move pinned
// tensors to it, and tell the patch where the kernels cannot run.
#pragma once

#include "safeops/glue/eager/python.h"
#include "safeops/glue/gpu.h"

namespace safeops::glue {

// Calls visit(tensor) for the tensors among some arguments, and in their tuples and lists.
template <class Visit>
void for_each_tensor(PyObject* const* arguments, Py_ssize_t count, const Visit& visit,
                     bool is_inner = false) {
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* const argument = arguments[i];
    if (PyLong_CheckExact(argument) || PySlice_Check(argument)) continue;  // quicker than is_tensor
    if (is_tensor(argument)) {
      visit(tensor_in(argument, "a tensor"));
    } else if (!is_inner && (PyTuple_Check(argument) || PyList_Check(argument))) {
      // A long list holds numbers, and would take longer to search than to use.
      const Py_ssize_t size = min_of<Py_ssize_t>(PySequence_Fast_GET_SIZE(argument), 32);
      for_each_tensor(PySequence_Fast_ITEMS(argument), size, visit, true);
    }
  }
}

// The words for a tensor that the ops cannot read at all, or null.
inline const char* foreign_kind_of(const Tensor& tensor) {
  if (!tensor.defined()) return "uninitialised tensor";
  if (!tensor.is_dense_tensor()) {
    return tensor.is_dist_tensor() ? "distributed tensor" : "sparse tensor";
  }
  return tensor.initialized() || tensor.numel() == 0 ? nullptr : "uninitialised tensor";
}

inline bool is_gpu(const phi::Place& place) { return place.GetType() == phi::AllocationType::GPU; }

// Each of stock's ops first makes the GPU of paddle.set_device the current one, and what follows
// relies on that: numpy() waits for the current GPU alone. Making a tensor on another GPU leaves
// that one current.
inline void select_default_gpu() {
  static const handle expected_place =
      py::object(py::module_::import("paddle.framework").attr("_current_expected_place")).release();
  static const handle cuda_place =
      py::object(py::module_::import("paddle").attr("CUDAPlace")).release();
  const py::object place = expected_place();
  if (py::isinstance(place, cuda_place))
    return select_gpu(place.attr("get_device_id")().cast<int>());
  // Paddle has a general class of places too.
  if (py::hasattr(place, "is_gpu_place") && py::bool_(place.attr("is_gpu_place")())) {
    select_gpu(place.attr("gpu_device_id")().cast<int>());
  }
}

// Why the patch leaves a call with these arguments to stock, in the words of its report, or None.
inline py::object obstacle_to(PyObject* const* arguments, Py_ssize_t count) {
  const char* reason = nullptr;
  const Error* refusal = nullptr;
  std::optional<phi::Place> gpu;
  for_each_tensor(arguments, count, [&](const Tensor& tensor) {
    if (has_cpu_storage(tensor) || reason || refusal || (reason = foreign_kind_of(tensor))) return;
    if (is_pinned(tensor)) select_default_gpu();
    const phi::Place place = is_pinned(tensor) ? current_gpu() : compute_place(tensor);
    if (place.GetType() == phi::AllocationType::CPU) return;
    if (!is_gpu(place)) return void(reason = "another device");
    refusal = gpu_refusal(place.GetDeviceId());
    // A pinned tensor follows the others, and nothing is read of an empty one.
    if (is_pinned(tensor) || tensor.numel() == 0) return;
    if (gpu && *gpu != place) reason = "tensors on different devices";
    gpu = place;
  });
  if (refusal) return class_of(refusal->kind()).attr("reason");
  return reason ? py::object(py::str(reason)) : py::none();
}

}  // namespace safeops::glue
