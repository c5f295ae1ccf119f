#include "safeops/glue/eager/python.h"

#include <cxxabi.h>
#include <unistd.h>

#include "paddle/utils/pybind.h"
#include "safeops/glue/call.h"

namespace safeops::glue {
namespace {

bool is_array(handle value) { return py::hasattr(value, "__array_interface__"); }

// NumPy's one-element arrays, of any rank, as Python numbers.
py::object unwrapped(handle value) {
  if (is_array(value) && value.attr("size").cast<int64_t>() == 1) return value.attr("item")();
  return py::reinterpret_borrow<py::object>(value);
}

}  // namespace

py::object class_of(ErrorKind kind) {
  using K = ErrorKind;
  constexpr std::pair<K, const char*> kOurs[] = {
      {K::kNoCuda, "CudaNotBuiltError"},         {K::kNoMachineCode, "KernelUnavailableError"},
      {K::kUntrusted, "UntrustedKernelError"},   {K::kForeignDevice, "UnsupportedDeviceError"},
      {K::kMixedDevices, "DeviceMismatchError"}, {K::kNeedsCopy, "NeedsCopyError"},
      {K::kEarlierIndex, "EarlierIndexError"}};
  for (const auto& [each, name] : kOurs) {
    if (each == kind) return python_side.errors.attr(name);
  }
  return py::reinterpret_borrow<py::object>(kind == K::kType     ? PyExc_TypeError
                                            : kind == K::kValue  ? PyExc_ValueError
                                            : kind == K::kIndex  ? PyExc_IndexError
                                            : kind == K::kMemory ? PyExc_MemoryError
                                                                 : PyExc_RuntimeError);
}

void raise_in_python(const Op& op, const Error& error) {
  raise_in_python(op.name, Error(error.kind(), op.with_public_names(error.what())));
}

void raise_in_python(const char* op, const Error& error) {
  py::object type = class_of(error.kind());
  if (error.kind() == ErrorKind::kEarlierIndex) type = type.attr("for_the_caller")();
  PyErr_Format(type.ptr(), "%s: %s", op, error.what());
  throw py::error_already_set();
}

void GilRelease::reacquire() {
  if (!state_) return;
  try {
    PyEval_RestoreThread(std::exchange(state_, nullptr));
  } catch (const abi::__forced_unwind&) {
    // The interpreter is exiting, and ends a daemon thread here. Unwinding would run destructors
    // that need the GIL, so the thread sleeps until the process is gone.
    for (;;) pause();
  }
}

void fail_type(const char* argument, const char* expected, handle got) {
  fail(ErrorKind::kType, argument, " must be ", expected, ", got ", Py_TYPE(got.ptr())->tp_name);
}

bool is_tensor(handle value) { return paddle::pybind::PyCheckTensor(value.ptr()); }

Tensor& tensor_in(handle value, const char* argument) {
  if (!is_tensor(value)) fail_type(argument, "a Tensor", value);
  return reinterpret_cast<paddle::pybind::TensorObject*>(value.ptr())->tensor;
}

py::object to_python(const Tensor& tensor) {
  return py::reinterpret_steal<py::object>(paddle::pybind::ToPyObject(tensor));
}

int64_t to_integer(handle value, const char* argument) {
  if (PyLong_CheckExact(value.ptr())) return PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (is_tensor(value)) {
    const Dims entries = read_integers(tensor_in(value, argument), argument);
    require(entries.size() == 1, "a tensor in ", argument, " must have 1 entry, got ", entries);
    return entries[0];
  }
  const py::object number = unwrapped(value);
  if (PyBool_Check(number.ptr()) || !PyIndex_Check(number.ptr()) || is_array(number)) {
    fail_type(argument, "given in integers", number);
  }
  const int64_t result = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (PyErr_Occurred()) throw py::error_already_set();
  return result;
}

Dims to_integers(handle value, const char* argument) {
  PyObject* const object = value.ptr();
  if (!PyList_Check(object) && !PyTuple_Check(object)) {
    if (is_tensor(value)) return read_integers(tensor_in(value, argument), argument);
    if (!PyRange_Check(object) && !(is_array(value) && value.attr("ndim").cast<int64_t>() == 1)) {
      fail_type(argument, "a sequence of integers or a Tensor", value);
    }
  }
  const size_t size = py::len(value);
  require(size <= kMaxRank, argument, " must have at most ", kMaxRank, " entries, got ", size);
  Dims values;
  for (size_t i = 0; i < size; ++i) {
    values.push_back(to_integer(py::reinterpret_borrow<py::sequence>(value)[i], argument));
  }
  return values;
}

float to_float(handle value, const char* argument) {
  if (is_tensor(value)) return read_float(tensor_in(value, argument), argument);
  const py::object number =
      PyFloat_Check(value.ptr()) ? py::reinterpret_borrow<py::object>(value) : unwrapped(value);
  const double result = PyFloat_AsDouble(number.ptr());
  if (PyErr_Occurred()) {
    PyErr_Clear();
    fail_type(argument, "a real number", value);
  }
  return static_cast<float>(result);
}

std::string to_string(handle value, const char* argument) {
  if (!py::isinstance<py::str>(value)) fail_type(argument, "a str", value);
  return py::reinterpret_borrow<py::str>(value);
}

}  // namespace safeops::glue
