#include <nanobind/nanobind.h>

#include "kernels.h"

namespace nb = nanobind;

static nb::capsule Encapsulate(void* function) { return nb::capsule(function, "xla._CUSTOM_CALL_TARGET"); }

NB_MODULE(ext, m) {
  m.def("registrations", [] {
    nb::dict kernels;
    kernels["weigh_f32"] = Encapsulate((void*)weigh<float>);
    kernels["weigh_f64"] = Encapsulate(reinterpret_cast<void*>(&weigh<double>));
    kernels["shift"] = Encapsulate((void*)shift);
    return kernels;
  });
}
