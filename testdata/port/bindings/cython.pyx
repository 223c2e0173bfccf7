# distutils: language = c++
"""cdef void documented(void* out, const void** data) is no kernel."""

from cpython.pycapsule cimport PyCapsule_New

cdef extern from "kernels.h":
    cdef struct XlaCustomCallStatus
    void weigh[T](void*, const void**) nogil
    void shift(void*, const void**, const char*, size_t, XlaCustomCallStatus*) nogil


cdef void weigh_f32(void* out, const void** data) noexcept nogil:
    weigh[float](out, data)


cdef void weigh_f64(void* out, const void** data) noexcept nogil:
    weigh[double](out, data)


cdef capsule(void* function):
    cdef const char* name = "xla._CUSTOM_CALL_TARGET"
    return PyCapsule_New(function, name, NULL)


def registrations():
    return {
        "weigh_f32": capsule(<void*>weigh_f32),
        "weigh_f64": capsule(<void*>(weigh_f64)),
        "shift": capsule(<void*>shift),
    }
