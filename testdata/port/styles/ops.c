// Plain C, with the kernels in a table.
#include <Python.h>
#include <stdint.h>

#define CAPSULE_NAME "xla._CUSTOM_CALL_TARGET"

typedef struct XlaCustomCallStatus_ XlaCustomCallStatus;
void XlaCustomCallStatusSetFailure(XlaCustomCallStatus* status, const char* message, size_t size);

static void twice(void* out, const void** in) {
  for (int64_t i = 0; i < *(const int64_t*)in[0]; ++i) ((float*)out)[i] = 2 * ((const float*)in[1])[i];
}

static void halves(void* out, const void** in, XlaCustomCallStatus* status) {
  const float x = *(const float*)in[0];
  if (x < 0) XlaCustomCallStatusSetFailure(status, "it is negative", 14);
  *((float**)out)[0] = x / 2;
  *((float**)out)[1] = x / 4;
}

static const struct { const char* name; void* function; } kernels[] = {{"twice", twice}, {"halves", halves}};

static PyObject* registrations(PyObject* self, PyObject* unused) {
  PyObject* all = PyDict_New();
  for (int i = 0; i < 2; ++i) PyDict_SetItemString(all, kernels[i].name, PyCapsule_New(kernels[i].function, CAPSULE_NAME, NULL));
  return all;
}

static PyMethodDef methods[] = {{"registrations", registrations, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "ops", NULL, -1, methods};

PyMODINIT_FUNC PyInit_ops(void) { return PyModule_Create(&module); }
