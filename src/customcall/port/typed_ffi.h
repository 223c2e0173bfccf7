// Typed XLA FFI handlers for custom call kernels that take tables of pointers.
// This is C99 and C++11, and needs none of XLA's headers.
#ifndef TYPED_FFI_H_
#define TYPED_FFI_H_

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#include <exception>
#include <string>
#include <type_traits>
#endif

// What a kernel takes before its XlaCustomCallStatus*, which it may leave out. `opaque` is the
// call's attribute of that name.
enum {
  TYPED_FFI_CPU,         // (out, in)
  TYPED_FFI_CPU_OPAQUE,  // (out, in, opaque, opaque_len)
  TYPED_FFI_GPU          // (stream, buffers, opaque, opaque_len)
};

// The parts of xla/ffi/api/c_api.h that are used here. They are the same in versions 0.1 to 0.4.
typedef struct { size_t size; void* next; } TypedFfiHead;
typedef struct { TypedFfiHead head; int major_version, minor_version; } TypedFfiVersion;
typedef struct { size_t size; TypedFfiVersion version; uint32_t traits; } TypedFfiMetadata;
typedef struct { size_t size; int type; void* next; TypedFfiMetadata* metadata; } TypedFfiExtension;
typedef struct { TypedFfiHead head; const char* message; int code; } TypedFfiError;
typedef struct { TypedFfiHead head; void *context, *stream; } TypedFfiStream;
typedef struct { TypedFfiHead head; int dtype; void* data; } TypedFfiBuffer;
typedef struct { TypedFfiHead head; int64_t count; int* types; TypedFfiBuffer** items; } TypedFfiBuffers;
typedef struct { const char* data; size_t size; } TypedFfiBytes;
typedef struct { TypedFfiHead head; int64_t count; int* types; TypedFfiBytes **names, **values; } TypedFfiAttrs;
typedef struct {
  TypedFfiHead head;
  TypedFfiVersion version;
  void* internal;
  void* (*create_error)(TypedFfiError*);
  void* unused[3];
  void* (*get_stream)(TypedFfiStream*);
} TypedFfiApi;
typedef struct {
  size_t size;
  TypedFfiExtension* extension;
  const TypedFfiApi* api;
  void* context;
  int stage;
  TypedFfiBuffers operands, results;
  TypedFfiAttrs attrs;
} TypedFfiFrame;

// XlaCustomCallStatus is a std::optional<std::string>. In C, this is libstdc++'s.
#ifdef __cplusplus
struct TypedFfiStatus {
  union { std::string message; };
  bool failed;
  TypedFfiStatus() : failed(false) {}
  ~TypedFfiStatus() { if (failed) message.~basic_string(); }
};
#else
typedef struct { const char* message; size_t unused[3]; char failed; } TypedFfiStatus;
#endif
//if status

// jaxlib does not export these two.
#define TYPED_FFI_TEXT(prefix) #prefix
#define TYPED_FFI_SYMBOL(prefix, name) __asm__(TYPED_FFI_TEXT(prefix) name) __attribute__((weak))
void typed_ffi_succeed(TypedFfiStatus*)
    TYPED_FFI_SYMBOL(__USER_LABEL_PREFIX__, "XlaCustomCallStatusSetSuccess");
void typed_ffi_fail(TypedFfiStatus*, const char*, size_t)
    TYPED_FFI_SYMBOL(__USER_LABEL_PREFIX__, "XlaCustomCallStatusSetFailure");

void typed_ffi_succeed(TypedFfiStatus* status) { status->failed = 0; }

void typed_ffi_fail(TypedFfiStatus* status, const char* message, size_t size) {
#ifdef __cplusplus
  if (status->failed) status->message.~basic_string();
  new (&status->message) std::string(message, size);
#else
  static __thread char copy[1024];
  snprintf(copy, sizeof(copy), "%.*s", (int)size, message);
  status->message = copy;
#endif
  status->failed = 1;
}
//end

static inline void* typed_ffi_error(TypedFfiFrame* frame, const char* message) {
  TypedFfiError error = {{sizeof(error), NULL}, message, 13 /* INTERNAL */};
  return frame->api->create_error(&error);
}

// Like XLA before typed FFI, this passes a status to a kernel that takes none.
static inline void typed_ffi_invoke(void* kernel, int convention, void* first, void** second,
                                    TypedFfiBytes opaque, TypedFfiStatus* status) {
  if (convention == TYPED_FFI_CPU) {
    ((void (*)(void*, void**, void*))kernel)(first, second, status);
  } else {
    ((void (*)(void*, void**, const char*, size_t, void*))kernel)(first, second, opaque.data,
                                                                  opaque.size, status);
  }
}

static inline void* typed_ffi_run(TypedFfiFrame* frame, void* kernel, int convention, void** buffers) {
  int64_t operands = frame->operands.count, results = frame->results.count, i;
  for (i = 0; i < operands; ++i) buffers[i] = frame->operands.items[i]->data;
  for (i = 0; i < results; ++i) buffers[operands + i] = frame->results.items[i]->data;
  TypedFfiBytes opaque = {"", 0};
  for (i = 0; i < frame->attrs.count; ++i) {
    const TypedFfiBytes* name = frame->attrs.names[i];
    if (name->size != 6 || memcmp(name->data, "opaque", 6) != 0) continue;
    if (frame->attrs.types[i] != 4 /* STRING */) return typed_ffi_error(frame, "opaque must be bytes");
    opaque = *frame->attrs.values[i];
  }
  // On the CPU, one result is passed as it is, and several as a table.
  void* first = results == 1 ? buffers[operands] : (void*)(buffers + operands);
  if (convention == TYPED_FFI_GPU) {
    TypedFfiStream request = {{sizeof(request), NULL}, frame->context, NULL};
    void* error = frame->api->get_stream(&request);
    if (error) return error;
    first = request.stream;
  }
#ifdef __cplusplus
  TypedFfiStatus status;
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
  try {
    typed_ffi_invoke(kernel, convention, first, buffers, opaque, &status);
  } catch (const std::exception& exception) {
    return typed_ffi_error(frame, exception.what());
  } catch (...) {
    return typed_ffi_error(frame, "the kernel threw an exception");
  }
#else
  typed_ffi_invoke(kernel, convention, first, buffers, opaque, &status);
#endif
  return status.failed ? typed_ffi_error(frame, status.message.c_str()) : NULL;
#else
  TypedFfiStatus status = {NULL, {0}, 0};
  typed_ffi_invoke(kernel, convention, first, buffers, opaque, &status);
  return status.failed ? typed_ffi_error(frame, status.message) : NULL;
#endif
}

// Answers one call from XLA with a kernel.
static inline void* typed_ffi_call(TypedFfiFrame* frame, void* kernel, int convention) {
  if (frame->extension && frame->extension->type == 1 /* METADATA */) {
    // XLA ignores a handler that is newer than itself.
    int minor_version = frame->api ? frame->api->version.minor_version : 1;
    TypedFfiVersion version = {{sizeof(version), NULL}, 0, minor_version < 4 ? minor_version : 4};
    frame->extension->metadata->version = version;
    frame->extension->metadata->traits = 0;
    return NULL;
  }
  size_t count = (size_t)(frame->operands.count + frame->results.count);
  void* few[64];
  void** buffers = count <= 64 ? few : (void**)malloc(count * sizeof(void*));
  if (!buffers) return typed_ffi_error(frame, "out of memory");
  void* error = typed_ffi_run(frame, kernel, convention, buffers);
  if (buffers != few) free(buffers);
  return error;
}
//if TYPED_FFI_EXPORT

// Exports the kernel's handler as `name`.
#ifdef __cplusplus
#define TYPED_FFI_LINKAGE extern "C"
#else
#define TYPED_FFI_LINKAGE
#endif
#ifdef _WIN32
#define TYPED_FFI_PUBLIC __declspec(dllexport)
#else
#define TYPED_FFI_PUBLIC __attribute__((visibility("default")))
#endif
#define TYPED_FFI_EXPORT(name, kernel, convention)                      \
  TYPED_FFI_LINKAGE TYPED_FFI_PUBLIC void* name(TypedFfiFrame* frame) { \
    return typed_ffi_call(frame, (void*)kernel, convention);            \
  }
//end
//if typed_ffi_wrap

// XLA gives a handler no data of its own, so each kernel takes one of 256 slots with a handler each.
static struct { void* kernel; int convention; } typed_ffi_slots[256];
#define TYPED_FFI_16(F, n)                                                                \
  F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9) F(n##a) \
  F(n##b) F(n##c) F(n##d) F(n##e) F(n##f)
#define TYPED_FFI_64(F, a, b, c, d) \
  TYPED_FFI_16(F, a) TYPED_FFI_16(F, b) TYPED_FFI_16(F, c) TYPED_FFI_16(F, d)
#define TYPED_FFI_256(F)                                                  \
  TYPED_FFI_64(F, 0x0, 0x1, 0x2, 0x3) TYPED_FFI_64(F, 0x4, 0x5, 0x6, 0x7) \
  TYPED_FFI_64(F, 0x8, 0x9, 0xa, 0xb) TYPED_FFI_64(F, 0xc, 0xd, 0xe, 0xf)
#define TYPED_FFI_NAME(n) typed_ffi_slot_##n,
#define TYPED_FFI_DEFINE(n)                                                                 \
  static inline void* typed_ffi_slot_##n(TypedFfiFrame* frame) {                            \
    return typed_ffi_call(frame, typed_ffi_slots[n].kernel, typed_ffi_slots[n].convention); \
  }
TYPED_FFI_256(TYPED_FFI_DEFINE)

// The kernel's handler, to put in a capsule.
static inline void* typed_ffi_wrap(void* kernel, int convention) {
  static void* (*const handlers[256])(TypedFfiFrame*) = {TYPED_FFI_256(TYPED_FFI_NAME)};
  for (int n = 0; n < 256; ++n) {
    if (typed_ffi_slots[n].kernel && typed_ffi_slots[n].kernel != kernel) continue;
    typed_ffi_slots[n].kernel = kernel;
    typed_ffi_slots[n].convention = convention;
    return (void*)handlers[n];
  }
  fputs("typed_ffi.h: one source file can wrap only 256 kernels\n", stderr);
  abort();
}
//end
//if typed_ffi_handler

#ifdef __cplusplus
// The same, with the convention that the kernel's type tells. A stream is no `void*`.
template <typename Result, typename First, typename Second, typename... Rest>
static void* typed_ffi_handler(Result (*kernel)(First*, Second, Rest...)) {
  bool is_cpu = std::is_void<typename std::remove_pointer<First>::type>::value;
  int on_cpu = sizeof...(Rest) < 2 ? TYPED_FFI_CPU : TYPED_FFI_CPU_OPAQUE;
  return typed_ffi_wrap((void*)kernel, is_cpu ? on_cpu : (int)TYPED_FFI_GPU);
}

// A handler that is typed already stays as it is.
template <typename Error, typename Frame>
static void* typed_ffi_handler(Error* (*handler)(Frame*)) { return (void*)handler; }
#endif
//end

#endif  // TYPED_FFI_H_
