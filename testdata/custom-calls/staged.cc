// A handler with state and every stage: out = factor * x + shift. nvcc (with -x cu) builds it for the GPU.
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

struct Factor {
  static ffi::TypeId id;
  float value;
};
ffi::TypeId Factor::id = {};

static ffi::ErrorOr<std::unique_ptr<Factor>> Instantiate(float factor) {
  if (factor == 0) return ffi::Unexpected(ffi::Error::InvalidArgument("the factor is zero"));
  return std::make_unique<Factor>(Factor{factor});
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(staged_instantiate, Instantiate, ffi::Ffi::BindInstantiate().Attr<float>("factor"));

// The shift is 1 only if `prepare` ran, and then `initialize`.
static thread_local float shift = 0;

static ffi::Error Prepare() { return shift = 0.25f, ffi::Error::Success(); }
XLA_FFI_DEFINE_HANDLER_SYMBOL(staged_prepare, Prepare,
                              ffi::Ffi::Bind<ffi::ExecutionStage::kPrepare>());

static ffi::Error Initialize() { return shift *= 4, ffi::Error::Success(); }
XLA_FFI_DEFINE_HANDLER_SYMBOL(staged_initialize, Initialize,
                              ffi::Ffi::Bind<ffi::ExecutionStage::kInitialize>());

using Buffer = ffi::Buffer<ffi::F32>;
static auto BindExecute() { return ffi::Ffi::Bind().Ctx<ffi::State<Factor>>().Arg<Buffer>().Ret<Buffer>(); }

#ifdef __CUDACC__
__global__ void Affine(const float* x, float* out, float factor, float shift) {
  out[threadIdx.x] = factor * x[threadIdx.x] + shift;
}

static ffi::Error Execute(Factor* factor, Buffer x, ffi::Result<Buffer> out, cudaStream_t stream) {
  Affine<<<1, x.element_count(), 0, stream>>>(x.typed_data(), out->typed_data(), factor->value, shift);
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(staged, Execute, BindExecute().Ctx<ffi::PlatformStream<cudaStream_t>>());
#else
static ffi::Error Execute(Factor* factor, Buffer x, ffi::Result<Buffer> out) {
  for (size_t i = 0; i < x.element_count(); ++i) out->typed_data()[i] = factor->value * x.typed_data()[i] + shift;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(staged, Execute, BindExecute());
#endif
