// The eager bindings: an op of ops/op.h, called from Python. Unlike a registered op, it receives
// views as they are, can return one, and costs a fraction of the time to call.
#pragma once

#include "safeops/glue/eager/python.h"

namespace safeops::glue {

// Takes the op's arguments in the order of its record. Returns its one result, or a list of any
// other number, and records the call for autograd if an input needs a gradient.
py::object run_eagerly(const Op& op, PyObject* const* arguments, Py_ssize_t count);

}  // namespace safeops::glue
