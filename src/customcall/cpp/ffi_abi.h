// The binary layout of XLA's typed FFI, versions 0.1 to 0.4. Written by xlatool.
#pragma once

#include <cstddef>
#include <cstdint>

namespace xlatool::abi {

constexpr int kMajorVersion = 0;
constexpr int kMinorVersion = 4;
constexpr int kMetadataExtension = 1;
constexpr int kBufferKind = 1;
constexpr int kExecuteStage = 3;
constexpr uint32_t kCommandBufferTrait = 1;

enum Code : int { kInvalidArgument = 3, kUnimplemented = 12, kInternal = 13 };
enum AttrType : int { kArray = 1, kDictionary = 2, kScalar = 3, kString = 4 };

// XLA's PrimitiveType numbers.
enum DataType : int {
  PRED = 1, S8, S16, S32, S64, U8, U16, U32, U64, F16, F32, F64,
  C64 = 15, BF16, TOKEN, C128, F8E5M2, F8E4M3FN, S4, U4, F8E4M3B11FNUZ, F8E5M2FNUZ, F8E4M3FNUZ,
  S2, U2, F8E4M3, F8E3M4, S1, U1, F4E2M1FN, F8E8M0FNU,
};

struct Error;
struct CallFrame;
using Handler = Error*(CallFrame*);

struct Extension { size_t struct_size; int type; Extension* next; };
struct Version { size_t struct_size; Extension* extensions; int major_version, minor_version; };
struct Metadata { size_t struct_size; Version version; uint32_t traits; int64_t state_type; };
struct MetadataExtension { Extension base; Metadata* metadata; };

struct Buffer { size_t struct_size; Extension* extensions; DataType dtype; void* data; int64_t rank; const int64_t* dims; };
struct Buffers { size_t struct_size; Extension* extensions; int64_t size; const int* kinds; Buffer* const* items; };

struct Bytes { const char* data; size_t size; };
struct Scalar { DataType dtype; const void* value; };
struct Array { DataType dtype; size_t size; const void* data; };
// Sorted by name.
struct Attrs {
  size_t struct_size; Extension* extensions;
  int64_t size; const AttrType* types; const Bytes* const* names; const void* const* values;
};

struct ErrorCreateArgs { size_t struct_size; Extension* extensions; const char* message; Code code; };
struct ErrorDetailsArgs { size_t struct_size; Extension* extensions; Error* error; const char* message; Code code; };
struct ErrorDestroyArgs { size_t struct_size; Extension* extensions; Error* error; };
struct StreamGetArgs { size_t struct_size; Extension* extensions; void* context; void* stream; };

// What a host offers a handler. An older host's table ends early.
struct Api {
  using Service = Error*(void* args);
  size_t struct_size; Extension* extensions; Version version; const void* internal;
  Error* (*error_create)(ErrorCreateArgs*);
  void (*error_details)(ErrorDetailsArgs*);
  void (*error_destroy)(ErrorDestroyArgs*);
  Service* handler_register;
  Error* (*stream_get)(StreamGetArgs*);
  Service *type_register, *context_get, *state_set, *state_get, *memory_allocate, *memory_free;
  Service *pool_schedule, *pool_threads, *future_create, *future_set_available, *future_set_error;
  Service *run_id_get, *device_ordinal_get, *find_extension;
};

struct CallFrame {
  size_t struct_size; Extension* extensions; const Api* api; void* context; int stage;
  Buffers operands, results; Attrs attrs; void* future;
};

// XLA counts these without their last field, and handlers compare the frame's size exactly.
constexpr size_t kCallFrameSize = offsetof(CallFrame, future);
constexpr size_t kMetadataSize = offsetof(Metadata, traits) + sizeof(uint32_t);

}  // namespace xlatool::abi
