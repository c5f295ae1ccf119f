// The Python module: a function for each op, and what the package needs besides.
#include "safeops/glue/eager/python.h"

#include "safeops/cpu/isa.h"
#include "safeops/cpu/parallel.h"
#include "safeops/glue/eager/devices.h"
#include "safeops/glue/eager/eager_call.h"
#include "safeops/glue/eager/gates.h"
#include "safeops/glue/eager/history_limit.h"
#include "safeops/glue/eager/product_rule.h"
#include "safeops/glue/eager/records.h"
#include "safeops/glue/eager/stock_ops.h"
#include "safeops/glue/eager/subscript_forms.h"
#include "safeops/glue/kernel_table/guards.h"
#include "safeops/glue/kernel_table/kernel_table.h"
#include "safeops/glue/registered/inference_error.h"
#include "safeops/ops/indexing/constant.h"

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

// Defines a function whose errors carry its name.
template <class Result, class... Arguments>
void define(py::module_& module, const char* name, Result (*function)(Arguments...)) {
  module.def(name, [name, function](Arguments... arguments) {
    return as_python_op(name, [&] { return function(arguments...); });
  });
}

using FastBody = py::object(handle self, PyObject* const* arguments, Py_ssize_t count,
                            handle names);

// A built-in function that calls `Body` with `self`. It skips pybind11's dispatch, which would cost
// a fifth of a small op. Its definition is never freed.
template <FastBody Body>
py::object fast_function(const char* name, handle self) {
  const auto call = +[](PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                        PyObject* names) -> PyObject* {
    try {
      return Body(self, arguments, count, names).release().ptr();
    } catch (py::error_already_set& error) {
      error.restore();
    } catch (const std::bad_alloc&) {
      PyErr_NoMemory();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
  };
  auto* const definition = new PyMethodDef{strdup(name), reinterpret_cast<PyCFunction>(call),
                                           METH_FASTCALL | METH_KEYWORDS, nullptr};
  return py::reinterpret_steal<py::object>(PyCFunction_New(definition, self.ptr()));
}

py::object call_op(handle op, PyObject* const* arguments, Py_ssize_t count, handle) {
  return run_eagerly(*static_cast<const Op*>(PyLong_AsVoidPtr(op.ptr())), arguments, count);
}

// x[index] as stock has it, where slices that cover all of x give x itself.
py::object call_subscript(handle, PyObject* const* arguments, Py_ssize_t count, handle) {
  static const Op& op = find_op("getitem");
  py::object result = run_eagerly(op, arguments, count);
  if (tensor_in(result, "x").dims() != tensor_in(arguments[0], "x").dims() ||
      !has_only_ranges(arguments[1])) {
    return result;
  }
  result = py::none();  // which would count as a view
  return as_python_op(op, [&] { return same_tensor(arguments[0]); });
}

py::object call_obstacle_to(handle, PyObject* const* arguments, Py_ssize_t count, handle) {
  return obstacle_to(arguments, count);
}

// Tensor.size would take ten times as long as a small op.
py::object has_empty(handle, PyObject* const* arguments, Py_ssize_t count, handle) {
  bool is_found = false;
  for_each_tensor(arguments, count, [&](const Tensor& tensor) {
    is_found |= tensor.defined() && tensor.numel() == 0;
  });
  return py::bool_(is_found);
}

// Calls self[0] if kApplies to the first two arguments, and otherwise self[1]. That spares the
// usual call of a patched function any Python code.
template <bool kApplies(const Tensor& x, const Tensor* other)>
py::object call_either(handle pair, PyObject* const* arguments, Py_ssize_t count, handle names) {
  bool applies = false;
  try {
    const bool has_other = count > 1 && is_tensor(arguments[1]);
    applies =
        count > 0 && is_tensor(arguments[0]) &&
        kApplies(tensor_in(arguments[0], "x"), has_other ? &tensor_in(arguments[1], "y") : nullptr);
  } catch (const Error&) {
    // Stock takes tensors that the ops refuse, such as sparse ones.
  }
  return py::reinterpret_steal<py::object>(PyObject_Vectorcall(
      PyTuple_GET_ITEM(pair.ptr(), applies ? 0 : 1), arguments, count, names.ptr()));
}

bool is_strided_or_aliased(const Tensor& x, const Tensor* other) {
  const View target = view_of(x, "x");
  if (!target.is_dense()) return true;
  if (!other) return false;
  const View source = view_of(*other, "y");
  return (source.data != target.data || !source.is_dense()) && may_share_memory(source, target);
}

// Whether x is no view at all, or only its base in another shape.
bool is_whole(const Tensor& x) {
  const View view = view_of(x, "x");
  const Link* const link = member(x);
  return view.is_dense() && placement_of(x).offset == 0 &&
         (!link || link->is_base || link->group->base_layout.view.count() == view.count());
}

// Whether stock's copy_ would write a longer source over the elements of some other tensor. That
// tells a view at the start of its storage even where it is not linked.
bool would_overrun(const Tensor& x, const Tensor& source) {
  const auto bytes = [](const View& view) { return view.count() * view.width(); };
  const int64_t written = bytes(view_of(source, "src"));
  return storage_of(x).holders > 1 && written > bytes(view_of(x, "x")) &&
         written <= placement_of(x).capacity;
}

bool involves_a_view(const Tensor& x, const Tensor* other) {
  const Link* const link = member(x);
  return is_strided_or_aliased(x, other) || placement_of(x).offset != 0 ||
         (link && !link->is_base) ||
         (other && (!view_of(*other, "y").is_dense() || would_overrun(x, *other)));
}

// Whether another tensor would show a write to x. What autograd has saved does not count, but can
// be told from a view only while views are linked.
bool has_aliases(const Tensor& x) {
  if (!autograd::is_recording()) return storage_of(x).holders > 1 || x.impl().use_count() > 1;
  const Link* const link = member(x);
  if (!link) return !is_whole(x);
  return !link->is_base || link->group.use_count() > 1 || x.mutable_autograd_meta().use_count() > 1;
}

// Writes through `out` if it has the result's shape, dtype and place, and otherwise rebinds it.
void assign_result(handle given, handle out) {
  const Tensor& result = tensor_in(given, "the result");
  Tensor& target = tensor_in(out, "out");
  if (target.initialized() && target.is_dense_tensor() && target.dtype() == result.dtype() &&
      target.shape() == result.shape() && target.place() == result.place()) {
    Call call("copy");
    const View view = call.output(target, "out");
    if (!view.layout().may_overlap_itself()) {
      call.device().copy(call.input(result, "the result"), view);
      return target.bump_inplace_version();
    }
  }
  target.set_impl(result.impl());
}

bool is_contiguous(const Tensor& tensor) {
  if (is_plainly_dense(tensor)) return true;
  const View view = view_of(tensor, "x");
  return view.is_dense() && (view.empty() || paddle_calls_contiguous(tensor));
}

py::object call_is_contiguous(handle, PyObject* const* arguments, Py_ssize_t count, handle) {
  return as_python_op("contiguous", [&] {
    return py::bool_(is_contiguous(tensor_in(count == 1 ? arguments[0] : Py_None, "x")));
  });
}

// As stock's method: x gets dense storage of its own, and keeps its place in the autograd graph.
void make_contiguous(handle x) {
  member(tensor_in(x, "x"));  // a stale view catches up while it still can
  const Tensor view = snapshot(tensor_in(x, "x"));
  GilRelease gil;
  gil.release();
  const Tensor dense = copy_of(view, view_of(view, "x").dtype, compute_place(view));
  set_data_format(dense, view.layout());
  gil.reacquire();
  tensor_in(x, "x").set_impl(dense.impl());
}

void define_ops(py::module_& module) {
  for (const Op& op : all_ops()) {
    const auto address =
        py::reinterpret_steal<py::object>(PyLong_FromVoidPtr(const_cast<Op*>(&op)));
    if (op.run) module.attr(op.name) = fast_function<call_op>(op.name, address);
  }
  module.attr("subscript") = fast_function<call_subscript>("subscript", py::none());
  define(module, "assign_result", assign_result);
  define(module, "make_contiguous", make_contiguous);
  module.attr("is_contiguous") = fast_function<call_is_contiguous>("is_contiguous", py::none());
  module.attr("has_empty") = fast_function<has_empty>("has_empty", py::none());

  // `count` uninitialised elements with the dtype and the device of `like`.
  define(
      module, "empty_like", +[](handle like, int64_t count) {
        const Tensor& tensor = tensor_in(like, "like");
        Call call("empty_like", compute_place(tensor));
        call.device().result(view_of(tensor, "like").dtype, {count});
        return to_python(call.take_results()[0]);
      });

  // Strides in elements, the offset in bytes, and the element's width.
  define(
      module, "placement", +[](handle x) -> py::object {
        const Tensor& tensor = tensor_in(x, "x");
        const View view = view_of(tensor, "x");
        return py::make_tuple(to_list(view.strides), placement_of(tensor).offset, view.width());
      });
}

void define_autograd(py::module_& module) {
  autograd::gather_shards = gather_shards;
  // From now on x has the place of `recorded` in the autograd graph.
  define(
      module, "take_history", +[](handle x, handle recorded) {
        tensor_in(x, "x").set_autograd_meta(tensor_in(recorded, "x").mutable_autograd_meta());
      });
  define(module, "has_aliases", +[](handle x) { return has_aliases(tensor_in(x, "x")); });
  // From now on x is `other`, with its elements, dtype and history.
  define(
      module, "rebind", +[](handle x, handle other) {
        tensor_in(x, "x").set_impl(tensor_in(other, "other").impl());
        tensor_in(x, "x").set_autograd_meta(tensor_in(other, "other").mutable_autograd_meta());
      });
  define(module, "add_product_rule", add_product_rule);
  define(module, "unlink_view", unlink_view);
  define(module, "forget_spent_histories", forget_spent_histories);
  define(module, "is_adopted", +[](handle x) { return is_adopted(tensor_in(x, "x")); });
  define(module, "forget_adoption", forget_adoption);
  define(module, "last_spent_origin", last_spent_origin);
  define(module, "mark_observed", mark_observed);
  define(module, "set_lazy_views", set_lazy_views);
  define(module, "may_be_saved", +[](handle x) { return may_be_saved(tensor_in(x, "x")); });
  // Stock's ops save a dense tensor by sharing all of it, where a view shares only its storage.
  define(
      module, "is_saved_itself",
      +[](handle x) { return tensor_in(x, "x").impl().use_count() > 1; });
  define(
      module, "set_inplace_version",
      +[](handle x, uint32_t version) { set_inplace_version(tensor_in(x, "x"), version); });
  define(module, "note_load", note_load);
  define(module, "origin_of_freed_history", origin_of_freed_history);
  module.def("require_no_dropped_path", require_no_dropped_path);
  define(module, "limit_histories", +[](bool is_on) { HistoryLimit::is_on = is_on; });
  define(module, "has_step_named", has_step_named);
  // Each takes a name and one of stock's ops, and returns a wrapper for it.
  module.def("linking_views", fast_function<call_view_op>);
  module.def("following_reshapes", fast_function<call_reshaping_op>);
  module.def("running_backward", fast_function<call_engine>);
  // This takes a name and a tuple. See call_writing_op.
  module.def("following_writes", fast_function<call_writing_op>);
  define(module, "is_whole", +[](handle x) { return is_whole(tensor_in(x, "x")); });
  define(
      module, "would_overrun", +[](handle x, handle source) {
        return would_overrun(tensor_in(x, "x"), tensor_in(source, "src"));
      });
  define(module, "unwatched", +[](handle x) { return to_python(unwatched(tensor_in(x, "x"))); });
  // These take a name and a pair of functions. See call_either.
  module.def("if_strided", fast_function<call_either<is_strided_or_aliased>>);
  module.def("if_view", fast_function<call_either<involves_a_view>>);
  // See gates.h for these.
  module.def("if_part", fast_function<call_for_parts>);
  module.def("keeping_empty_gradients", fast_function<call_with_empty_gradients>);
  module.def("sparing_statistics", fast_function<call_batch_norm>);
  module.def("may_be_a_part", may_be_a_part);
  module.def("may_hold_zero", may_hold_zero);
  module.def("follow_strides_of_integers", follow_strides_of_integers);
}

// The argument rules of the eager bindings, for Python to apply on the way to a registered op.
void define_arguments(py::module_& module) {
  module.def("clear_inference_error", [] { inference_error.reset(); });
  module.def("raise_inference_error", [] {
    if (inference_error) raise_in_python(inference_error->first, inference_error->second);
  });
  module.def("integer", [](const char* op, const char* argument, handle value) {
    return as_python_op(op, [&] { return to_integer(value, argument); });
  });
  module.def("integers", [](const char* op, const char* argument, handle value) {
    return as_python_op(op, [&] { return to_list(to_integers(value, argument)); });
  });
  define(
      module, "width_of",
      +[](handle dtype) { return width_of(parse_dtype(to_string(dtype, "dtype"))); });
  module.def("real", [](const char* op, const char* argument, handle value) {
    return as_python_op(op, [&] { return to_float(value, argument); });
  });
}

void define_devices(py::module_& module) {
  module.attr("obstacle_to") = fast_function<call_obstacle_to>("obstacle_to", py::none());
  define(
      module, "require_gpu", +[](int index) {
        if (const Error* refusal = gpu_refusal(index)) throw *refusal;
      });
  // For each kernel that has not passed on a GPU, the reason.
  define(
      module, "self_test", +[](int index) {
        py::dict problems;
        for (size_t i = 0; i < self_test::kKernelCount; ++i) {
          const std::string& problem = gpu_verdict(index)[i];
          if (!problem.empty()) problems[self_test::kKernelNames[i]] = problem;
        }
        return problems;
      });
  module.def("cuda_versions", [] {
    const CudaVersions versions = as_python_op("cuda_versions", cuda_versions);
    return py::make_tuple(versions.toolkit, versions.driver);
  });
  define(
      module, "check_indices", +[] {
        GilRelease gil;
        gil.release();
        check_indices([](int index) -> auto& { return context_of(phi::GPUPlace(index)); });
      });
}

void define_kernel_table(py::module_& module) {
  module.def("use_kernel_table", [](py::list names) {
    as_python_op("patch", [&] {
      using namespace kernel_table;
      const int families = bits_of(names, kFamilyNames);
      // Switching off must work whatever the environment says.
      apply(families ? settings_from_environment(families) : Settings{0, false});
    });
  });
  module.def("guard_records", [] {
    py::list list;
    for (const guards::Record& guard : guards::records()) {
      list.append(
          py::make_tuple(guard.kernel, guard.rule, guard.scope, guard.obstacle, guard.steps_in));
    }
    return list;
  });
  module.def("kernel_statuses", [](bool resets_counts) {
    py::list list;
    for (const kernel_table::Status& kernel : kernel_table::statuses(resets_counts)) {
      list.append(py::make_tuple(kernel.name, kernel.obstacle, kernel.served, kernel.passed,
                                 names_of(kernel.families, kFamilyNames)));
    }
    return list;
  });
}

void define_settings(py::module_& module) {
  module.def("get_num_threads", cpu::num_threads);
  define(
      module, "set_num_threads",
      +[](handle count) { cpu::set_num_threads(to_integer(count, "count")); });
  module.def("instruction_sets", [] { return to_list(cpu::supported_isas()); });
  module.def("get_instruction_set", [] { return cpu::isa_name(cpu::active_isa()); });
  define(
      module, "set_instruction_set", +[](handle name) { cpu::set_isa(to_string(name, "name")); });
  module.def("get_index_checks", [] { return defers_index_checks ? "deferred" : "immediate"; });
  define(
      module, "set_index_checks", +[](handle given) {
        const std::string mode = to_string(given, "mode");
        require(mode == "immediate" || mode == "deferred",
                "mode must be 'immediate' or 'deferred', got '", mode, "'");
        defers_index_checks = mode == "deferred";
      });
}

}  // namespace
}  // namespace safeops::glue

PYBIND11_MODULE(SAFEOPS_MODULE, module) {
  using namespace safeops::glue;
  // Not a submodule, which a second copy of this library with the same name would share.
  auto eager = py::reinterpret_steal<py::module_>(PyModule_New("_eager"));
  module.attr("_eager") = eager;
  // This must be called before any other.
  eager.def("connect", [](py::object errors, py::object index_forms) {
    python_side = {errors.release(), index_forms.release()};
  });
  eager.def("op_records", op_records);
  eager.def("registered_ops", registered_op_records);
  eager.def("with_public_names", [](const char* op, std::string message) {
    return safeops::find_op(op).with_public_names(std::move(message));
  });
  eager.attr("max_rank") = safeops::kMaxRank;
  eager.attr("family_names") = to_list(safeops::kFamilyNames);
  define(eager, "check_autograd_abi", check_autograd_abi);
  // These rest on the grad node, and so exist only once Python knows that it may be used.
  eager.def("define_eager_ops", [](py::module_ bindings) {
    define_ops(bindings);
    define_autograd(bindings);
  });
  define_arguments(eager);
  define_devices(eager);
  define_kernel_table(eager);
  define_settings(eager);

  // cpp_extension.load adds functions only for ops that no earlier copy has registered.
  module.def("__getattr__", [](const std::string& name) {
    if (name.rfind("safeops_", 0) != 0) throw py::attribute_error(name);
    return py::module_::import("paddle_safeops._calls.graph").attr("registered_function")(name);
  });
}
