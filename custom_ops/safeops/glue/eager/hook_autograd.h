// Autograd through Paddle's Python API alone, for a Paddle on which the native grad node cannot be
// used. The work is done in _runtime/hook_autograd.py. Every function needs the GIL.
#pragma once

#include "safeops/glue/autograd/autograd.h"
#include "safeops/glue/eager/python.h"

namespace safeops::glue {

class HookAutograd final : public Autograd {
 public:
  explicit HookAutograd(py::object module) : module_(std::move(module)) {}

  bool is_recording() override { return py::bool_(module_.attr("is_recording")()); }

  bool needs_gradient(const Tensor& tensor) override {
    return tensor.get_autograd_meta() && !py::bool_(to_python(tensor).attr("stop_gradient"));
  }

  bool is_leaf(const Tensor& tensor) override {
    return py::bool_(to_python(tensor).attr("is_leaf"));
  }

  const void* history_of(const Tensor& tensor) override {
    if (!needs_gradient(tensor)) return nullptr;
    return PyLong_AsVoidPtr(module_.attr("history_of")(to_python(tensor)).ptr());
  }

  void add_record(Tensor& tensor) override {
    const py::object twin = to_python(tensor);
    py::getattr(twin, "stop_gradient");  // which makes the record
    take_record(tensor, twin);
  }

  void record(Tensor& result, std::vector<Edge> edges) override {
    py::list inputs;
    for (Edge& edge : edges) inputs.append(py::make_tuple(to_python(*edge.input), edge.map));
    take_record(result, module_.attr("record")(to_python(result), inputs));
  }

 private:
  static void take_record(Tensor& tensor, handle from) {
    tensor.set_autograd_meta(tensor_in(from, "a result").mutable_autograd_meta());
  }

  py::object module_;
};

}  // namespace safeops::glue
