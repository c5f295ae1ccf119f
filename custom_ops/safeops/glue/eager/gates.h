// Wrappers for stock's functions that keep the usual call clear of Python. Each takes the arguments
// of a vectorcall.
#pragma once

#include "safeops/glue/eager/stock_ops.h"
#include "safeops/glue/stock_hooks.h"

namespace safeops::glue {

// Whether a tensor may show only a part of its storage, or show it in another order. Allocators
// round sizes up, so this can also hold for a whole tensor that has a view.
inline bool may_be_a_part(handle given) {
  if (PyTuple_Check(given.ptr()) || PyList_Check(given.ptr())) {
    return std::any_of(given.begin(), given.end(), may_be_a_part);
  }
  bool is_part = false;
  unless_refused([&] {
    if (!is_tensor(given)) return;
    const Tensor& x = tensor_in(given, "x");
    const long holders = storage_of(x).holders;
    if (holders == 0 || x.numel() == 0) return;
    const auto [offset, capacity] = placement_of(x);
    is_part = offset != 0 || !(is_plainly_dense(x) || view_of(x, "x").is_dense()) ||
              (holders > 1 && capacity > x.numel() * view_of(x, "x").width());
  });
  return is_part;
}

inline bool is_of_graph(handle out) {
  if (!PyTuple_Check(out.ptr()) && !PyList_Check(out.ptr()))
    return !out.is_none() && !is_tensor(out);
  return std::any_of(out.begin(), out.end(), is_of_graph);
}

// `gate` holds our function, stock's, and the positions of the arguments that it writes to. Calls
// ours if one of those or `out` may be a part of some storage, or if `out` is of a graph.
inline py::object call_for_parts(handle gate, PyObject* const* arguments, Py_ssize_t count,
                                 handle names) {
  bool is_ours = false;
  for (Py_ssize_t i = 2; i < PyTuple_GET_SIZE(gate.ptr()); ++i) {
    const Py_ssize_t position = PyLong_AsSsize_t(PyTuple_GET_ITEM(gate.ptr(), i));
    is_ours |= position < count && may_be_a_part(arguments[position]);
  }
  for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names.ptr()); ++i) {
    is_ours |= arguments[count + i] != Py_None &&
               PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names.ptr(), i), "out") == 0 &&
               (may_be_a_part(arguments[count + i]) || is_of_graph(arguments[count + i]));
  }
  return call_stock(PyTuple_GET_ITEM(gate.ptr(), is_ours ? 0 : 1), arguments, count, names);
}

// In training, stock's batch_norm saves the running statistics though its gradient never reads
// them. It gets aliases with versions of their own, so that loading them does not stop the backward
// pass.
inline py::object call_batch_norm(handle stock, PyObject* const* arguments, Py_ssize_t count,
                                  handle names) {
  enum { kMean = 1, kVariance = 2, kIsTest = 5, kUsesGlobalStatistics = 9, kCount = 11 };
  if (count != kCount || names || arguments[kIsTest] != Py_False ||
      arguments[kUsesGlobalStatistics] != Py_False || !autograd::is_recording()) {
    return call_stock(stock, arguments, count, names);
  }
  std::array<PyObject*, kCount> passed;
  std::copy_n(arguments, kCount, passed.begin());
  py::object aliases[2];
  for (const int i : {kMean, kVariance}) {
    if (!is_tensor(passed[i]) || !is_plainly_dense(tensor_in(passed[i], "x"))) continue;
    passed[i] = (aliases[i - kMean] = to_python(unwatched(tensor_in(passed[i], "x")))).ptr();
  }
  return call_stock(stock, passed.data(), count, names);
}

// True also where a look would cost more than a few loads.
inline bool may_hold_zero(handle lengths) {
  if (!is_tensor(lengths)) return true;
  const Tensor& x = tensor_in(lengths, "lengths");
  if (!is_plainly_dense(x) || !x.is_cpu() || x.dtype() != phi::DataType::INT64) return true;
  const int64_t* const first = x.numel() ? x.data<int64_t>() : nullptr;
  return std::count(first, first + x.numel(), 0) > 0;
}

// For one of the entries to stock's engine.
inline py::object call_with_empty_gradients(handle stock, PyObject* const* arguments,
                                            Py_ssize_t count, handle names) {
  const EmptyGradients scope;
  return call_stock(stock, arguments, count, names);
}

}  // namespace safeops::glue
