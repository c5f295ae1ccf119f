// The front of the public `contiguous`. Returning a dense tensor as it is takes less time than
// entering a Python function, so this callable does that itself and passes every other call on.
#pragma once

#include "safeops/glue/eager/python.h"

#include <structmember.h>

namespace safeops::glue {

// Unlike a built-in function it has attributes, for its signature and for the marks of to_static.
struct DenseShortcut {
  PyObject header;
  vectorcallfunc entry;
  PyObject* function;
  PyObject* attributes;
  PyObject* weak_references;

  // It is never freed.
  static py::object around(py::object function) {
    // Binding as a function does is what makes `help` and `inspect` treat it as one.
    const descrgetfunc bind = [](PyObject* self, PyObject* owner, PyObject*) {
      return owner && owner != Py_None ? PyMethod_New(self, owner) : handle(self).inc_ref().ptr();
    };
    // Pickled by name, as functions are.
    const PyCFunction reduce = [](PyObject* self, PyObject*) {
      return PyObject_GetAttrString(self, "__name__");
    };
    static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
    static PyGetSetDef properties[] = {
        {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(DenseShortcut, entry), READONLY, nullptr},
        {"__dictoffset__", T_PYSSIZET, offsetof(DenseShortcut, attributes), READONLY, nullptr},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(DenseShortcut, weak_references), READONLY,
         nullptr},
        {}};
    PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                           {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
                           {Py_tp_methods, methods},
                           {Py_tp_getset, properties},
                           {Py_tp_members, members},
                           {}};
    PyType_Spec spec{"paddle_safeops.function", sizeof(DenseShortcut), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL, slots};
    auto* const type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
    PyObject* const object = type ? PyType_GenericAlloc(type, 0) : nullptr;
    if (!object) throw py::error_already_set();
    type->tp_new = nullptr;  // another instance would have no function
    reinterpret_cast<DenseShortcut*>(object)->entry = call;
    reinterpret_cast<DenseShortcut*>(object)->function = function.release().ptr();
    return py::reinterpret_borrow<py::object>(object);
  }

  static PyObject* call(PyObject* self, PyObject* const* arguments, size_t count, PyObject* names) {
    if (PyVectorcall_NARGS(count) == 1 && !names && is_tensor(arguments[0]) &&
        is_plainly_dense(tensor_in(arguments[0], "x"))) {
      return handle(arguments[0]).inc_ref().ptr();
    }
    return PyObject_Vectorcall(reinterpret_cast<DenseShortcut*>(self)->function, arguments, count,
                               names);
  }
};

}  // namespace safeops::glue
