// Higher orders of put_along_axis with a product, whose formulas are in _ops/products.py.
#pragma once

#include "safeops/glue/eager/python.h"
#include "safeops/glue/eager/view_group.h"

namespace safeops::glue {

inline Tensors product_gradients(const SavedCall& saved, const Tensors& inputs,
                                 const Tensor& gradient) {
  Call call(saved.op->name, saved.result.place);
  const View& index = saved.get<View>("index");
  call.device().copy(index, call.device().result(index.dtype, index.shape));

  return call_python([&] {
    const py::object formulas =
        py::module_::import("paddle_safeops._ops.products").attr("gradients");
    Tensors results;
    for (handle result : formulas(to_python(gradient), to_python(inputs[0]), to_python(inputs[1]),
                                  to_python(call.take_results()[0]), saved.get<int64_t>("axis"),
                                  saved.get<bool>("broadcast"), saved.get<bool>("include_self"))) {
      results.push_back(tensor_in(result, "a gradient"));
    }
    return results;
  });
}

// Nothing else may hold `x` or `value`: a later write to one could make the graph a cycle.
inline void add_product_rule(handle result, handle x, handle value) {
  autograd::add_rule(tensor_in(result, "the result"),
                     {{tensor_in(x, "x"), tensor_in(value, "value")}, product_gradients});
}

}  // namespace safeops::glue
