// The eager door. Unlike a registered op, a function here receives views as they are, and costs a
// fraction of the time to call. The Python side adds autograd.
//
// The larger families are defined in headers, because each file that includes Paddle's Python
// headers adds several seconds to every user's build.
#include "safeops/glue/eager/python.h"

#include "safeops/cpu/isa.h"
#include "safeops/cpu/parallel.h"
#include "safeops/glue/eager/detection.h"
#include "safeops/glue/eager/devices.h"
#include "safeops/glue/eager/indexing.h"
#include "safeops/glue/inference_error.h"
#include "safeops/ops/nonzero/nonzero.h"
#include "safeops/ops/strided/reads_grad.h"

// Python finds a module by the name of its init function, which must match cpp_extension.load's.
#ifndef SAFEOPS_MODULE
#ifdef PADDLE_EXTENSION_NAME
#define SAFEOPS_MODULE PADDLE_EXTENSION_NAME
#else
#define SAFEOPS_MODULE safeops
#endif
#endif

namespace safeops::glue {
namespace {

Tensor sliced(const Tensor& x, const char* argument, const Slices& slices) {
  const Layout layout = slice_layout(view_of(x, argument).layout(), slices);
  const bool copies = x.numel() == 0 || !paddle_reads_views();
  return copies ? run_unlocked(read_slices, snapshot(x), slices) : make_view(x, layout);
}

Slices to_slices(handle axes, handle starts, handle ends, handle strides) {
  return {to_integers(axes, "axes"), to_integers(starts, "starts"), to_integers(ends, "ends"),
          to_integers(strides, "strides")};
}

Layout to_window(handle shape, handle strides, handle offset) {
  return {to_integers(shape, "shape"), to_integers(strides, "strides"),
          to_integer(offset, "offset")};
}

// None stands for every axis.
Dims to_axes(handle axis, const Tensor& x) {
  if (PyLong_CheckExact(axis.ptr())) return {to_integer(axis, "axis")};
  if (!axis.is_none()) return to_integers(axis, "axis");
  Dims all;
  for (int rank = view_of(x, "x").rank(); all.size() < rank;) all.push_back(all.size());
  return all;
}

Reduction to_reduction(const Tensor& x, handle axis, handle op, bool keepdim) {
  if (!py::isinstance<py::str>(op)) fail_type("op", "a str", op);
  return {to_axes(axis, x), parse_reduce_op(op.cast<std::string>()), keepdim};
}

template <decltype(reduce_read_grad) Derivative>
Tensor reduce_derivative(Tensor grad, handle input, handle axes, handle op, bool keepdim) {
  const Tensor x = to_tensor(input, "x");
  const Reduction reduction = to_reduction(x, axes, op, keepdim);
  return without_gil(
      [&] { return run_on_pair(Derivative, grad, "the gradient", x, "x", reduction)[0]; });
}

// Writes through `out` if it has the result's shape, dtype and place, and otherwise rebinds it.
void assign_result(const Tensor& result, handle out) {
  Tensor& target = tensor_in(out, "out");
  if (target.initialized() && target.is_dense_tensor() && target.dtype() == result.dtype() &&
      target.shape() == result.shape() && target.place() == result.place()) {
    Call call(result);
    const View view = call.input(target, "out");
    if (!view.layout().may_overlap_itself()) {
      call.device().copy(call.first(), view);
      return target.bump_inplace_version();
    }
  }
  target.set_impl(result.impl());
}

void define_nonzero(py::module_& module) {
  define(module, "nonzero", +[](handle x) { return run_by_size(nonzero, tensor_in(x, "x")); });
  define(module, "argwhere", +[](handle x) { return run_by_size(nonzero, tensor_in(x, "input")); });
  define(
      module, "nonzero_static", +[](handle x, handle size, int64_t fill) {
        return run_unlocked(nonzero_static, to_tensor(x, "x"), to_integer(size, "size"), fill);
      });
  define(
      module, "split_columns",
      +[](Tensor matrix) { return without_gil([&] { return run(split_columns, matrix); }); });
  define(module, "assign_result", assign_result);
}

void define_slices(py::module_& module) {
  define(
      module, "contiguous", +[](handle x) {
        const Tensor& tensor = tensor_in(x, "x");
        const View view = view_of(tensor, "x");
        if (view.is_dense() && (view.empty() || paddle_calls_contiguous(tensor))) {
          return py::reinterpret_borrow<py::object>(x);
        }
        return py::cast(run_by_size(safeops::contiguous, tensor));
      });
  define(
      module, "slice", +[](handle x, handle axes, handle starts, handle ends) {
        Slices slices{to_integers(axes, "axes"),
                      to_integers(starts, "starts"),
                      to_integers(ends, "ends"),
                      {}};
        slices.steps = Dims::filled(slices.axes.size(), 1);
        return sliced(tensor_in(x, "input"), "input", slices);
      });
  define(
      module, "strided_slice",
      +[](handle x, handle axes, handle starts, handle ends, handle strides) {
        return sliced(tensor_in(x, "x"), "x", to_slices(axes, starts, ends, strides));
      });
  define(
      module, "slice_grad",
      +[](Tensor grad, handle x_shape, handle axes, handle starts, handle ends, handle strides) {
        return run_unlocked(slice_grad, grad, to_integers(x_shape, "shape"),
                            to_slices(axes, starts, ends, strides));
      });
}

void define_reads(py::module_& module) {
  define(
      module, "strided_read", +[](handle x, handle shape, handle strides, handle offset) {
        return run_unlocked(strided_read, to_tensor(x, "x"), to_window(shape, strides, offset));
      });
  define(
      module, "strided_read_grad",
      +[](Tensor grad, handle x_shape, handle shape, handle strides, handle offset) {
        return run_unlocked(strided_read_grad, grad, to_integers(x_shape, "shape"),
                            to_window(shape, strides, offset));
      });
  define(
      module, "broadcast_read", +[](handle x, handle shape) {
        return run_unlocked(broadcast_read, to_tensor(x, "x"), to_integers(shape, "shape"));
      });
  define(
      module, "broadcast_read_grad", +[](Tensor grad, handle x_shape) {
        return run_unlocked(broadcast_read_grad, grad, to_integers(x_shape, "shape"));
      });
  define(
      module, "reduce_read", +[](handle x, handle axis, handle op, bool keepdim) {
        const Tensor& tensor = tensor_in(x, "x");
        return run_by_size(reduce_read, tensor, to_reduction(tensor, axis, op, keepdim));
      });
  define(module, "reduce_read_grad", reduce_derivative<reduce_read_grad>);
  define(module, "reduce_read_tangent", reduce_derivative<reduce_read_tangent>);
}

// The argument rules of the eager door, for Python to apply on the way to the other one.
void define_arguments(py::module_& module) {
  module.def("clear_inference_error", [] { inference_error.reset(); });
  module.def("raise_inference_error", [] {
    if (inference_error)
      as_python_op(inference_error->first, [] { throw inference_error->second; });
  });
  module.def("integer", [](const char* op, const char* argument, handle value) {
    return as_python_op(op, [&] { return to_integer(value, argument); });
  });
  module.def("integers", [](const char* op, const char* argument, handle value) {
    const Dims values = as_python_op(op, [&] { return to_integers(value, argument); });
    return std::vector<int64_t>(values.begin(), values.end());
  });
  module.def("real", [](const char* op, const char* argument, handle value) {
    return as_python_op(op, [&] { return to_float(value, argument); });
  });
}

void define_settings(py::module_& module) {
  module.def("get_num_threads", cpu::num_threads);
  define(
      module, "set_num_threads",
      +[](handle count) { cpu::set_num_threads(to_integer(count, "count")); });
  module.def("instruction_sets", cpu::supported_isas);
  module.def("get_instruction_set", [] { return cpu::isa_name(cpu::active_isa()); });
  define(
      module, "set_instruction_set", +[](handle name) {
        if (!py::isinstance<py::str>(name)) fail_type("name", "a str", name);
        cpu::set_isa(name.cast<std::string>());
      });
}

}  // namespace
}  // namespace safeops::glue

PYBIND11_MODULE(SAFEOPS_MODULE, module) {
  using namespace safeops::glue;
  py::module_ eager = module.def_submodule("_eager");
  define_nonzero(eager);
  define_slices(eager);
  define_reads(eager);
  define_indexing(eager);
  define_proposals(eager);
  define_arguments(eager);
  define_settings(eager);
  define_devices(eager);
  eager.def("set_error_classes", set_error_classes);

  // cpp_extension.load adds functions only for ops that no earlier copy has registered.
  module.def("__getattr__", [](const std::string& name) {
    if (name.rfind("safeops_", 0) != 0) throw py::attribute_error(name);
    return py::module_::import("paddle_safeops._runtime.graph").attr("registered_function")(name);
  });
}
