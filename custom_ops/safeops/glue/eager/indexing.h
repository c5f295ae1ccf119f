// The eager door of the indexing ops. Those that take an index or a value return NotImplemented
// when Python must first bring it into a common form.
#pragma once

#include "safeops/glue/eager/index_arguments.h"
#include "safeops/ops/indexing/constant.h"
#include "safeops/ops/strided/as_strided.h"
#include "safeops/ops/strided/reads.h"

namespace safeops::glue {

inline py::object not_implemented() {
  return py::reinterpret_borrow<py::object>(Py_NotImplemented);
}

inline py::object eager_getitem(handle x, handle given) {
  PythonIndex index;
  if (!index.read(given)) return not_implemented();
  const Tensor& tensor = tensor_in(x, "x");
  if (index.index().arrays.empty()) {
    const View view = view_of(tensor, "x");
    const Selection selection = select(view.layout(), index.index());
    if (selection.is_view() && !view.empty() && paddle_reads_views()) {
      return py::cast(make_view(tensor, selection.rest));
    }
  }
  return py::cast(index.run(snapshot(tensor), [](IndexCall& call, const Index& local) {
    getitem(call.device(), call.x(), local);
  })[0]);
}

inline py::object eager_setitem(handle x, handle given_index, handle given_value) {
  PythonIndex index;
  PythonValue value;
  if (!index.read(given_index)) return not_implemented();
  Tensor tensor = to_tensor(x, "x");
  if (!value.read(given_value, view_of(tensor, "x").dtype)) return not_implemented();
  index.run(tensor, [&](IndexCall& call, const Index& local) {
    setitem(call.device(), call.x(), local, call.input(value.operand(), "value"));
  });
  tensor.bump_inplace_version();
  return py::reinterpret_borrow<py::object>(x);
}

// Runs derivative(device, grad, index, arguments...) for an index in a common form.
template <class Derivative, class... Arguments>
Tensor index_derivative(Derivative derivative, const Tensor& grad, handle given,
                        const Arguments&... arguments) {
  PythonIndex index;
  if (!index.read(given)) fail_type("index", "normalised", given);
  return index.run(grad, [&](IndexCall& call, const Index& local) {
    derivative(call.device(), call.x(), local, arguments...);
  })[0];
}

inline Layout to_layout(handle shape, handle strides, handle offset) {
  return {to_integers(shape, "shape"), to_integers(strides, "stride"),
          to_integer(offset, "offset")};
}

inline Tensor eager_as_strided(handle x, handle shape, handle strides, handle offset) {
  const Layout given = to_layout(shape, strides, offset);
  const Tensor& tensor = tensor_in(x, "x");
  View view = view_of(tensor, "x");
  const Placement placement = placement_of(tensor);
  const Layout window =
      as_strided_layout(given, view.empty() ? 0 : placement.capacity, view.width());
  const Layout moved{window.shape, window.strides, 0};
  const bool is_empty = window.shape.contains(0);
  const int64_t shift = is_empty ? 0 : window.offset - placement.offset;
  if (!is_empty && paddle_reads_views()) return make_view(tensor, moved, shift);
  view.data += shift;
  const auto copy = [&](Device& device, const View&) {
    safeops::contiguous(device, view.at(moved));
  };
  return run(copy, tensor)[0];
}

template <decltype(as_strided_grad) Derivative>
Tensor as_strided_derivative(Tensor grad, py::tuple x, py::tuple window) {
  return run_unlocked(Derivative, grad, to_layout(x[0], x[1], x[2]),
                      to_layout(window[0], window[1], window[2]));
}

inline void define_indexing(py::module_& module) {
  define(module, "getitem", eager_getitem);
  define(module, "setitem", eager_setitem);
  define(
      module, "masked_select", +[](handle x, handle mask) {
        const Tensor in[] = {to_tensor(x, "x"), to_tensor(mask, "mask")};
        return without_gil(
            [&] { return run_on_pair(masked_select, in[0], "x", in[1], "mask")[0]; });
      });
  define(module, "as_strided", eager_as_strided);

  define(
      module, "getitem_grad", +[](handle grad, handle index, handle x_shape) {
        return index_derivative(getitem_grad, to_tensor(grad, "grad"), index,
                                to_integers(x_shape, "shape"));
      });
  define(
      module, "setitem_grad", +[](handle grad, handle index) {
        return index_derivative(setitem_grad, to_tensor(grad, "grad"), index);
      });
  define(
      module, "setitem_value_grad", +[](handle grad, handle index, handle dtype, handle shape) {
        return index_derivative(setitem_value_grad, to_tensor(grad, "grad"), index,
                                parse_dtype(dtype.cast<std::string>()),
                                to_integers(shape, "shape"));
      });
  define(
      module, "masked_select_grad", +[](Tensor grad, Tensor mask, handle x_shape) {
        const Dims shape = to_integers(x_shape, "shape");
        return without_gil([&] { return run_masked_select_grad(grad, mask, shape)[0]; });
      });
  define(module, "as_strided_grad", as_strided_derivative<as_strided_grad>);
  define(module, "as_strided_tangent", as_strided_derivative<as_strided_tangent>);

  // Strides in elements, the offset in bytes, and the element's width.
  define(
      module, "placement", +[](handle x) -> py::object {
        const Tensor& tensor = tensor_in(x, "x");
        const View view = view_of(tensor, "x");
        py::list strides;
        for (int64_t stride : view.strides) strides.append(stride);
        return py::make_tuple(strides, placement_of(tensor).offset, view.width());
      });
  define(
      module, "width_of",
      +[](handle dtype) { return width_of(parse_dtype(dtype.cast<std::string>())); });
  // From now on x has the place of `recorded` in the autograd graph.
  define(
      module, "take_history", +[](handle x, handle recorded) {
        tensor_in(x, "x").set_autograd_meta(tensor_in(recorded, "x").mutable_autograd_meta());
      });
}

}  // namespace safeops::glue
