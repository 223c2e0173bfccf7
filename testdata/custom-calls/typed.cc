// Typed CPU handlers, built against XLA's own headers.
#include "affine.h"

static ffi::Error Affine(ffi::BufferR1<ffi::F32> x, ffi::ResultBufferR1<ffi::F32> out, float scale,
                         ffi::Span<const int64_t> shifts, std::string_view word, ffi::Dictionary more) {
  for (size_t i = 0; i < x.element_count(); ++i) out->typed_data()[i] = scale * x.typed_data()[i] + shifts[i];
  return CheckAffine(word, more);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(affine_v4, Affine, BindAffine());

// Asks the host for the newest service that it may have.
extern "C" XLA_FFI_Error* wants_extension(XLA_FFI_CallFrame* frame) {
  if (frame->extension_start) return affine_v4(frame);
  XLA_FFI_InvokeContext_FindExtension_Args args = {sizeof(args), nullptr, frame->ctx, 1, nullptr};
  return frame->api->XLA_FFI_InvokeContext_FindExtension(&args);
}
