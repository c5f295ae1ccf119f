// Indices and values from Python. Only their common forms are read here, and
// _native/index_forms.py turns the others into these.
#pragma once

#include "safeops/base/cast.h"
#include "safeops/base/function_ref.h"
#include "safeops/glue/eager/python.h"
#include "safeops/ops/indexing/index.h"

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

inline bool is_common_entry(handle entry) {
  PyObject* const object = entry.ptr();
  return PyLong_CheckExact(object) || PySlice_Check(object) || object == Py_None ||
         object == Py_Ellipsis || PyBool_Check(object) || PyMemoryView_Check(object) ||
         is_tensor(entry);
}

// Whether an index holds nothing but `...` and slices with a step of 1.
inline bool has_only_ranges(handle index) {
  const auto is_range = [](handle entry) {
    if (!PySlice_Check(entry.ptr())) return entry.ptr() == Py_Ellipsis;
    const handle step = reinterpret_cast<PySliceObject*>(entry.ptr())->step;
    return step.is_none() || (PyLong_Check(step.ptr()) && step.equal(py::int_(1)));
  };
  if (!PyTuple_Check(index.ptr())) return is_range(index);
  const auto entries = py::reinterpret_borrow<py::tuple>(index);
  return std::all_of(entries.begin(), entries.end(), is_range);
}

// `read_array` gives the elements of a tensor or a memoryview.
inline void add_entry(Index& index, handle entry, FunctionRef<View(handle)> read_array) {
  using Kind = Index::Kind;
  const auto to_bound = [](handle bound) -> Index::Bound {
    if (bound.is_none()) return {};
    return PyBool_Check(bound.ptr()) ? bound.ptr() == Py_True : to_integer(bound, "a slice");
  };
  const auto is_scalar_integer = [](const Tensor& tensor) {
    const View view = view_of(tensor, "index");
    return view.rank() == 0 && is_integer(view.dtype);
  };
  PyObject* const object = entry.ptr();
  if (PySlice_Check(object)) {
    const auto& slice = *reinterpret_cast<PySliceObject*>(object);
    index.add_slice(to_bound(slice.start), to_bound(slice.stop), to_bound(slice.step));
  } else if (object == Py_None || object == Py_Ellipsis) {
    index.add(object == Py_None ? Kind::kNewAxis : Kind::kEllipsis);
  } else if (PyBool_Check(object)) {
    index.add(Kind::kFlag, object == Py_True);
  } else if (PyLong_CheckExact(object) ||
             (is_tensor(entry) && is_scalar_integer(tensor_in(entry, "index")))) {
    index.add(Kind::kInteger, to_integer(entry, "index"));
  } else {
    index.add_array(read_array(entry));
  }
}

inline Index to_index(const char* op, const char* argument, handle given,
                      FunctionRef<View(handle)> read_array) {
  const bool is_tuple = PyTuple_Check(given.ptr());
  PyObject* const* first = is_tuple ? &PyTuple_GET_ITEM(given.ptr(), 0) : &given.ptr();
  PyObject* const* end = first + (is_tuple ? PyTuple_GET_SIZE(given.ptr()) : 1);
  py::object normalized;
  if (!std::all_of(first, end, is_common_entry)) {
    normalized = python_side.index_forms.attr("normalize")(op, given, argument);
    first = &PyTuple_GET_ITEM(normalized.ptr(), 0);
    end = first + PyTuple_GET_SIZE(normalized.ptr());
  }
  Index index;
  for (; first != end; ++first) add_entry(index, *first, read_array);
  return index;
}

// Casts a Python float, int or bool into `element`, which saves a GPU a launch. False for any other
// value, and for an integer beyond 64 bits.
inline bool cast_number(handle value, DType dtype, void* element) {
  if (PyFloat_CheckExact(value.ptr())) {
    const double number = PyFloat_AS_DOUBLE(value.ptr());
    return cast_element(DType::kFloat64, &number, dtype, element), true;
  }
  if (!PyLong_CheckExact(value.ptr()) && !PyBool_Check(value.ptr())) return false;
  int overflow;
  const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  cast_element(DType::kInt64, &number, dtype, element);
  return overflow == 0;
}

}  // namespace safeops::glue
