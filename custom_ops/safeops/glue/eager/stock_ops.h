// The wrappers that _patch/views.py puts around stock's view ops, its in-place ops and its engine,
// so that groups of views hear of them. Each takes the arguments of a vectorcall.
#pragma once

#include "safeops/glue/autograd/backward_pass.h"
#include "safeops/glue/eager/devices.h"
#include "safeops/glue/eager/tracked_write.h"

namespace safeops::glue {

inline py::object call_stock(handle stock, PyObject* const* arguments, Py_ssize_t count,
                             handle names) {
  return py::reinterpret_steal<py::object>(
      PyObject_Vectorcall(stock.ptr(), arguments, count, names.ptr()));
}

// Stock takes tensors that our ops refuse, such as sparse ones or those that leave their storage.
template <class Body>
void unless_refused(const Body& body) {
  try {
    body();
  } catch (const Error&) {
  }
}

inline py::object call_view_op(handle stock, PyObject* const* arguments, Py_ssize_t count,
                               handle names) {
  const py::object result = call_stock(stock, arguments, count, names);
  if (!result || count == 0 || !is_tensor(arguments[0])) return result;
  unless_refused([&] {
    // The backward pass of a write through a linked view runs on our kernels.
    if (!obstacle_to(arguments, 1).is_none()) return;
    if (is_tensor(result)) link_view(arguments[0], result);
    if (!PyList_Check(result.ptr())) return;
    for (handle view : result) link_view(arguments[0], view, PyList_GET_SIZE(result.ptr()));
  });
  return result;
}

// For an op that changes how a tensor shows its elements, but none of their values.
inline py::object call_reshaping_op(handle stock, PyObject* const* arguments, Py_ssize_t count,
                                    handle names) {
  if (count == 0 || !is_tensor(arguments[0])) return call_stock(stock, arguments, count, names);
  // For a base it counts as a write to no element, after which its views derive from it anew.
  std::optional<TrackedWrite> write;
  unless_refused([&] {
    const Link* const link = member(tensor_in(arguments[0], "x"));
    if (!link || !link->is_base || !autograd::is_recording()) return;
    write.emplace(arguments[0], Layout::dense({0}), Tensors(), 1);
  });
  const py::object result = call_stock(stock, arguments, count, names);
  if (!result) return result;
  unless_refused([&] {
    if (write) write->follow_stock_op();
    follow_reshape(arguments[0]);
  });
  return result;
}

// `op` holds stock's function, its name, the position of the argument that it writes to,
// whether it overwrites that with constants, and None or what replaces it where it is recorded.
inline py::object call_writing_op(handle op, PyObject* const* arguments, Py_ssize_t count,
                                  handle names) {
  const auto field = [&](int i) { return PyTuple_GET_ITEM(op.ptr(), i); };
  const Py_ssize_t position = PyLong_AsSsize_t(field(2));
  if (position >= count || !is_tensor(arguments[position])) {
    return call_stock(field(0), arguments, count, names);
  }
  const handle object = arguments[position];
  const Tensor& target = tensor_in(object, "x");
  if (field(4) != Py_None && !names && autograd::is_recording()) {
    const auto is_tracked = [](handle x) {
      return is_tensor(x) && autograd::needs_gradient(tensor_in(x, "an operand"));
    };
    if (is_tracked(object) ? !autograd::is_leaf(target)
                           : std::any_of(arguments, arguments + count, is_tracked)) {
      return call_stock(field(4), arguments, count, names);
    }
  }
  std::optional<TrackedWrite> write;
  if (autograd::is_recording() && (member(target) || storage_of(target).holders > 1)) {
    Tensors operands;
    for (Py_ssize_t i = 0; i < count; ++i) {
      if (i == position || !is_tensor(arguments[i])) continue;
      const Tensor& operand = tensor_in(arguments[i], "an operand");
      if (autograd::needs_gradient(operand)) operands.push_back(operand);
    }
    std::optional<Layout> region;
    unless_refused([&] {
      if (operands.empty() && !autograd::needs_gradient(target)) return;
      if (obstacle_to(arguments + position, 1).is_none()) region = view_of(target, "x").layout();
    });
    if (region) {
      as_python_op(PyUnicode_AsUTF8(field(1)),
                   [&] { write.emplace(object, *region, std::move(operands), 1); });
    }
  }
  const py::object result = call_stock(field(0), arguments, count, names);
  if (!result) return result;
  unless_refused([&] {
    if (write) write->follow_stock_op();
    if (field(3) == Py_True) forget_overwritten_history(target);
  });
  return result;
}

// For one of the entries to stock's engine.
inline py::object call_engine(handle stock, PyObject* const* arguments, Py_ssize_t count,
                              handle names) {
  BackwardPass pass;
  const py::object result = call_stock(stock, arguments, count, names);
  if (result) as_python_op("backward", forget_spent_histories);
  return result;
}

// After copy_ or set_value. With `spoils`, a backward pass that has saved x will fail.
inline void note_load(handle x, bool spoils) {
  Tensor& tensor = tensor_in(x, "x");
  if (!storage_of(tensor).identity) return;
  if (spoils) tensor.bump_inplace_version();
  unless_refused([&] { forget_overwritten_history(tensor); });
}

// For autograd::gather_shards.
inline Tensor gather_shards(const Tensor& distributed) {
  return call_python([&] {
    const py::object gather = py::module_::import("paddle.distributed").attr("unshard_dtensor");
    return tensor_in(gather(to_python(distributed)), "a gradient");
  });
}

inline Tensors roots_in(handle roots) {
  Tensors tensors;
  for (handle root : roots) tensors.push_back(tensor_in(root, "a root"));
  return tensors;
}

inline std::string origin_of_freed_history(handle roots) {
  return autograd::origin_of_freed_history(roots_in(roots));
}

inline void require_no_dropped_path(handle roots, handle inputs) {
  as_python_op("grad",
               [&] { autograd::require_no_dropped_path(roots_in(roots), roots_in(inputs)); });
}

inline bool has_step_named(handle roots, handle parts) {
  std::vector<std::string> texts;
  for (handle part : parts) texts.push_back(py::str(part));
  return autograd::has_step_named(roots_in(roots), texts);
}

}  // namespace safeops::glue
