// Indices and values from Python. Only their common forms are read here; _index.py turns the
// others into these.
#pragma once

#include "safeops/base/cast.h"
#include "safeops/glue/eager/python.h"
#include "safeops/glue/indexing_call.h"

namespace safeops::glue {

// Keeps NumPy arrays in place until the op is done. Needs the GIL to be destroyed.
class HostArrays {
 public:
  // Takes a C-ordered array that comes wrapped in a memoryview.
  View add(handle wrapped) {
    constexpr std::pair<std::string_view, DType> kFormats[] = {
        {"?", DType::kBool},       {"B", DType::kUInt8},      {"i", DType::kInt32},
        {"l", DType::kInt64},      {"f", DType::kFloat32},    {"d", DType::kFloat64},
        {"Zf", DType::kComplex64}, {"Zd", DType::kComplex128}};
    const py::buffer_info& buffer =
        exports_.emplace_back(py::reinterpret_borrow<py::buffer>(wrapped).request());
    for (const auto& [format, dtype] : kFormats) {
      if (format != buffer.format || !PyBuffer_IsContiguous(buffer.view(), 'C')) continue;
      return View::dense(buffer.ptr, dtype, {buffer.shape.begin(), buffer.shape.end()});
    }
    fail_type("an array", "a NumPy array", wrapped);
  }

 private:
  std::vector<py::buffer_info> exports_;
};

class PythonIndex {
 public:
  // False if an entry has some other form.
  bool read(handle given) {
    if (!PyTuple_Check(given.ptr())) return add(given);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(given.ptr()); ++i) {
      if (!add(PyTuple_GET_ITEM(given.ptr(), i))) return false;
    }
    return true;
  }

  const Index& index() const { return index_; }

  // Calls body(call, index) without the GIL, and returns the results.
  template <class Body>
  Tensors run(Tensor x, const Body& body) {
    return without_gil([&] {
      IndexCall call(x, arrays_);
      index_.arrays = call.inputs(arrays_, "index");
      body(call, index_);
      return call.take_results();
    });
  }

 private:
  using Kind = Index::Kind;

  static Index::Bound to_bound(handle bound) {
    if (bound.is_none()) return {};
    if (PyBool_Check(bound.ptr())) return bound.ptr() == Py_True;
    return to_integer(bound, "a slice");
  }

  bool add(handle entry) {
    PyObject* const object = entry.ptr();
    if (PyLong_CheckExact(object)) {
      index_.add(Kind::kInteger, to_integer(entry, "index"));
    } else if (PySlice_Check(object)) {
      const auto& slice = *reinterpret_cast<PySliceObject*>(object);
      index_.add_slice(to_bound(slice.start), to_bound(slice.stop), to_bound(slice.step));
    } else if (object == Py_None || object == Py_Ellipsis) {
      index_.add(object == Py_None ? Kind::kNewAxis : Kind::kEllipsis);
    } else if (PyBool_Check(object)) {
      index_.add(Kind::kFlag, object == Py_True);
    } else if (PyMemoryView_Check(object)) {
      add_array({host_.add(entry), {}});
    } else if (is_tensor(entry)) {
      const Operand tensor = Operand::of(to_tensor(entry, "index"), "index");
      const bool is_basic = tensor.view.rank() == 0 && is_integer(tensor.view.dtype);
      is_basic ? index_.add(Kind::kInteger, to_integer(entry, "index")) : add_array(tensor);
    } else {
      return false;
    }
    return true;
  }

  void add_array(const Operand& array) {
    index_.add_array(array.view);
    arrays_.push_back(array);
  }

  Index index_;
  Operands arrays_;
  HostArrays host_;
};

class PythonValue {
 public:
  // False if the value has some other form.
  bool read(handle value, DType target) {
    PyObject* const object = value.ptr();
    if (PyFloat_CheckExact(object)) {
      set_scalar(DType::kFloat64, PyFloat_AS_DOUBLE(object), target);
    } else if (PyLong_CheckExact(object) || PyBool_Check(object)) {
      int overflow;
      set_scalar(DType::kInt64, PyLong_AsLongLongAndOverflow(object, &overflow), target);
      return overflow == 0;
    } else if (PyMemoryView_Check(object)) {
      operand_.view = host_.add(value);
    } else if (is_tensor(value)) {
      operand_ = Operand::of(to_tensor(value, "value"), "value");
    } else {
      return false;
    }
    return true;
  }

  const Operand& operand() const { return operand_; }

 private:
  // Cast here, which saves a GPU a launch.
  template <class T>
  void set_scalar(DType dtype, T value, DType target) {
    cast_element(dtype, &value, target, &scalar_);
    operand_.view = View::dense(&scalar_, target, {});
  }

  Operand operand_;
  Bits128 scalar_;
  HostArrays host_;
};

}  // namespace safeops::glue
