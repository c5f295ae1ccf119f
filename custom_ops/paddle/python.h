// Python arguments and exceptions, for the eager bindings.
#pragma once

#include "paddle/call.h"
#include "paddle/utils/pybind.h"

namespace safeops::glue {

// Call from a catch block.
[[noreturn]] void rethrow_for_python(const char* op);

template <class Body>
auto as_python_op(const char* op, const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_for_python(op);
  }
}

template <class Body>
auto without_gil(const Body& body) {
  const py::gil_scoped_release released;
  return body();
}

[[noreturn]] void fail_type(const char* argument, const char* expected, py::handle got);

bool is_tensor(py::handle value);
Tensor& to_tensor(py::handle value, const char* argument);

// Anything with __index__ except a bool, or an integer array or tensor with one element. A value
// beyond 64 bits saturates, which changes no slice and fails any later range check.
int64_t to_integer(py::handle value, const char* argument);

// A list, tuple, range, array or tensor of such integers.
Dims to_integers(py::handle value, const char* argument);

// A real number, or an array or tensor with one, rounded to float32.
float to_float(py::handle value, const char* argument);

}  // namespace safeops::glue
