#include <pybind11/pybind11.h>

#include "kernels.h"

#ifdef __CUDACC__
__global__ void Add(float* values, int32_t* size, Shift by) {
  for (int i = threadIdx.x; i < by.size; i += blockDim.x) values[i] += by.amount;
  *size = by.size;
}

void shift_gpu(cudaStream_t stream, void** buffers, const char* opaque, size_t, XlaCustomCallStatus* status) {
  Shift by;
  std::memcpy(&by, opaque, sizeof(by));
  if (by.amount < 0) return XlaCustomCallStatusSetFailure(status, "the amount is less than zero", 28);
  Add<<<1, 128, 0, stream>>>(static_cast<float*>(buffers[1]), static_cast<int32_t*>(buffers[2]), by);
}
#endif

template <typename T>
pybind11::capsule Encapsulate(T* function) {
  return pybind11::capsule(reinterpret_cast<void*>(function), "xla._CUSTOM_CALL_TARGET");
}

PYBIND11_MODULE(ext, m) {
  m.def("registrations", [] {
    pybind11::dict kernels;
    kernels["weigh_f32"] = Encapsulate(weigh<float>);
    kernels["weigh_f64"] = Encapsulate(weigh<double>);
    kernels["shift"] = Encapsulate(shift);
#ifdef __CUDACC__
    kernels["shift_gpu"] = Encapsulate(shift_gpu);
#endif
    return kernels;
  });
}
