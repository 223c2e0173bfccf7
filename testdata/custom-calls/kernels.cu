// The GPU kernels of versions.hlo and versions.mlir, one for each API version.
#include <cuda_runtime.h>

#include <cstring>

#include "affine.h"

struct XlaCustomCallStatus;
extern "C" void XlaCustomCallStatusSetFailure(XlaCustomCallStatus*, const char*, size_t);

__global__ void AxpyKernel(float scale, const float* x, const float* y, float* out) {
  out[threadIdx.x] = scale * x[threadIdx.x] + y[threadIdx.x];
}

__global__ void AffineKernel(float scale, const float* x, float4 shifts, float* out) {
  const float each[] = {shifts.x, shifts.y, shifts.z, shifts.w};
  out[threadIdx.x] = scale * x[threadIdx.x] + each[threadIdx.x];
}

static void Axpy(cudaStream_t stream, float scale, void* x, void* y, void* out) {
  AxpyKernel<<<1, 4, 0, stream>>>(scale, static_cast<float*>(x), static_cast<float*>(y), static_cast<float*>(out));
}

extern "C" {

void add_v1(cudaStream_t stream, void** buffers, const char*, size_t) { Axpy(stream, 1, buffers[0], buffers[1], buffers[2]); }

void pair_v2(cudaStream_t stream, void** buffers, const char*, size_t, XlaCustomCallStatus*) {
  Axpy(stream, 1, buffers[1], buffers[0], buffers[2]);
  Axpy(stream, -1, buffers[1], buffers[0], buffers[3]);
}

void fail_v2(cudaStream_t, void**, const char*, size_t, XlaCustomCallStatus* status) {
  XlaCustomCallStatusSetFailure(status, "out of luck", 11);
}

void axpy_v3(cudaStream_t stream, void** buffers, const char* opaque, size_t size, XlaCustomCallStatus* status) {
  if (size != 8 || std::memcmp(opaque + 4, "\xff\"}\\", 4) != 0) return XlaCustomCallStatusSetFailure(status, "out of luck", 11);
  float scale;
  std::memcpy(&scale, opaque, 4);
  Axpy(stream, scale, buffers[0], buffers[1], buffers[2]);
}

// (token, x) to (token, 2 x).
void with_token(cudaStream_t stream, void** buffers, const char*, size_t) {
  if (buffers[0] || buffers[2]) throw std::runtime_error("a token is not null");
  Axpy(stream, 1, buffers[1], buffers[1], buffers[3]);
}

}  // extern "C"

static ffi::Error Affine(ffi::BufferR1<ffi::F32> x, ffi::ResultBufferR1<ffi::F32> out, float scale,
                         ffi::Span<const int64_t> shifts, std::string_view word, ffi::Dictionary more, cudaStream_t stream) {
  float4 each = make_float4(shifts[0], shifts[1], shifts[2], shifts[3]);
  AffineKernel<<<1, 4, 0, stream>>>(scale, x.typed_data(), each, out->typed_data());
  return CheckAffine(word, more);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(affine_v4, Affine, BindAffine().Ctx<ffi::PlatformStream<cudaStream_t>>());
