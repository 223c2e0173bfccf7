#include <Python.h>

/* `port` does not read a file with this ending, so it never sees the signature of `scale`. */
#include "scale.def"

static void nothing(void* out, const void** in) {}

static PyObject* capsule(void* kernel) { return PyCapsule_New(kernel, "xla._CUSTOM_CALL_TARGET", NULL); }

static PyObject* registrations(PyObject* self, PyObject* unused) {
  return Py_BuildValue("{sNsN}", "nothing", capsule((void*)nothing), "scale", capsule((void*)scale));
}

static PyMethodDef methods[] = {{"registrations", registrations, METH_NOARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ops", NULL, -1, methods};

PyMODINIT_FUNC PyInit_ops(void) { return PyModule_Create(&definition); }
