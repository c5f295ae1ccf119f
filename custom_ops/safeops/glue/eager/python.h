// Python arguments and exceptions, for the eager bindings.
#pragma once

#include "paddle/utils/pybind.h"
#include "safeops/glue/call.h"

namespace safeops::glue {

using py::handle;

// The Python class of each ErrorKind. Must be called before any other binding.
void set_error_classes(py::tuple classes);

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

// Defines a function whose errors carry its name.
template <class Result, class... Arguments>
void define(py::module_& module, const char* name, Result (*function)(Arguments...)) {
  module.def(name, [name, function](Arguments... arguments) {
    return as_python_op(name, [&] { return function(arguments...); });
  });
}

// Runs an op of one tensor and one result.
template <class Op, class... Arguments>
Tensor run_unlocked(Op op, const Tensor& x, const Arguments&... arguments) {
  return without_gil([&] { return std::move(run(op, x, arguments...)[0]); });
}

// For an op whose work is bounded by the size of `x`, which is the caller's own tensor. A small one
// is done in less time than a snapshot and a release of the GIL are worth.
template <class Op, class... Arguments>
Tensor run_by_size(Op op, const Tensor& x, const Arguments&... arguments) {
  constexpr int64_t kSmall = 4096;
  const bool is_small = x.initialized() && x.is_dense_tensor() && x.is_cpu() && x.numel() <= kSmall;
  if (is_small) return std::move(run(op, x, arguments...)[0]);
  return run_unlocked(op, snapshot(x), arguments...);
}

[[noreturn]] void fail_type(const char* argument, const char* expected, py::handle got);

bool is_tensor(py::handle value);

// The caller's own tensor, for use while the GIL is held.
Tensor& tensor_in(py::handle value, const char* argument);

// A snapshot of it, which may be used without the GIL.
inline Tensor to_tensor(py::handle value, const char* argument) {
  return snapshot(tensor_in(value, argument));
}

// Anything with __index__ except a bool, or an integer array or tensor with one element. A value
// beyond 64 bits saturates, which changes no slice and fails any later range check.
int64_t to_integer(py::handle value, const char* argument);

// A list, tuple, range, array or tensor of such integers.
Dims to_integers(py::handle value, const char* argument);

// A real number, or an array or tensor with one, rounded to float32.
float to_float(py::handle value, const char* argument);

}  // namespace safeops::glue
