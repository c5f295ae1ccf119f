// Between Python objects and C++ values, for the eager bindings: tensors, numbers, errors and the
// GIL.
#pragma once

#include "safeops/glue/tensors.h"

#include <pybind11/pybind11.h>

#include "safeops/ops/op.h"

namespace safeops::glue {

namespace py = pybind11;
using py::handle;

// What the Python package lends the bindings when it loads them. See _native/library.py.
struct PythonSide {
  handle errors;       // the module with our exceptions
  handle index_forms;  // the module that brings unusual indices and values into common forms
};
inline PythonSide python_side;

py::object class_of(ErrorKind kind);

// Sets Python's exception, with the op's name in front of the message, and throws
// error_already_set.
[[noreturn]] void raise_in_python(const char* op, const Error& error);
// The same, with the names that users see for the op's arguments.
[[noreturn]] void raise_in_python(const Op& op, const Error& error);

// `op` is a record or a name.
template <class OpOrName, class Body>
auto as_python_op(const OpOrName& op, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    raise_in_python(op, error);
  }
}

// Runs Python code in a backward pass. Paddle's engine cannot carry a Python exception, so only its
// text goes on.
template <class Body>
auto call_python(const Body& body) {
  const py::gil_scoped_acquire gil;
  try {
    return body();
  } catch (const py::error_already_set& error) {
    fail(error.matches(PyExc_MemoryError) ? ErrorKind::kMemory : ErrorKind::kDevice, error.what());
  }
}

// Lets other threads run from `release` until `reacquire` or its own end.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  ~GilRelease() { reacquire(); }

  void release() {
    if (!state_) state_ = PyEval_SaveThread();
  }
  void reacquire();

 private:
  PyThreadState* state_ = nullptr;
};

[[noreturn]] void fail_type(const char* argument, const char* expected, handle got);

bool is_tensor(handle value);

// The caller's own tensor, for use while the GIL is held. Without it, use a snapshot.
Tensor& tensor_in(handle value, const char* argument);

py::object to_python(const Tensor& tensor);

template <class Range>
py::list to_list(const Range& range) {
  py::list list;
  for (const auto& entry : range) list.append(entry);
  return list;
}

// Anything with __index__ except a bool, or an integer array or tensor with one element. A value
// beyond 64 bits saturates, which changes no slice and fails any later range check.
int64_t to_integer(handle value, const char* argument);

// A list, tuple, range, array or tensor of such integers.
Dims to_integers(handle value, const char* argument);

// A real number, or an array or tensor with one, rounded to float32.
float to_float(handle value, const char* argument);

std::string to_string(handle value, const char* argument);

}  // namespace safeops::glue
