#include <Python.h>

#include <cstdint>

// Adds its index to each element. Operands: the number of elements, and the elements.
template <typename T>
void ramp(void* out, const void** in) {
  const std::int64_t size = *static_cast<const std::int64_t*>(in[0]);
  for (std::int64_t i = 0; i < size; ++i) static_cast<T*>(out)[i] = static_cast<const T*>(in[1])[i] + i;
}

template <typename Kernel>
PyObject* encapsulate(Kernel* kernel) {
  return PyCapsule_New(reinterpret_cast<void*>(kernel), "xla._CUSTOM_CALL_TARGET", nullptr);
}

PyObject* registrations(PyObject*, PyObject*) {
  return Py_BuildValue("{sNsN}", "ramp_float32", encapsulate(ramp<float>), "ramp_int32", encapsulate(ramp<int>));
}

PyMethodDef methods[] = {{"registrations", registrations, METH_NOARGS, nullptr}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ops", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_ops() { return PyModule_Create(&definition); }
