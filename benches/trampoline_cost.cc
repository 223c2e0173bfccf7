// Times one kernel as a bare C handler, as one written with XLA's C++ API, and as a legacy kernel behind its trampoline.
// Prints a line for each count of buffers: the count, three times in nanoseconds, and the trampoline's allocations.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <utility>
#include <vector>

#include "trampolines.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static size_t allocations;
extern "C" void* __libc_malloc(size_t);
extern "C" void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }

static size_t operand_count;

// All three sum their operands, and add the descriptor's first byte.
static void Legacy(void* out, const void** in, const char* opaque, size_t, void*) {
  float sum = opaque[0];
  for (size_t i = 0; i < operand_count; ++i) sum += *static_cast<const float*>(in[i]);
  *static_cast<float*>(out) = sum;
}

// The least that a handler can do: XLA's C structs, and no checks.
static XLA_FFI_Error* Bare(XLA_FFI_CallFrame* frame) {
  auto data = [](void* buffer) { return static_cast<float*>(static_cast<XLA_FFI_Buffer*>(buffer)->data); };
  float sum = static_cast<XLA_FFI_ByteSpan*>(frame->attrs.attrs[0])->ptr[0];
  for (int64_t i = 0; i < frame->args.size; ++i) sum += *data(frame->args.args[i]);
  *data(frame->rets.rets[0]) = sum;
  return nullptr;
}

template <size_t>
using Operand = ffi::Buffer<ffi::F32>;

template <size_t... kIndices>
struct Direct {
  static ffi::Error Sum(Operand<kIndices>... operands, ffi::ResultBuffer<ffi::F32> out, std::string_view opaque) {
    *out->typed_data() = (float(opaque[0]) + ... + *operands.typed_data());
    return ffi::Error::Success();
  }

  template <size_t kLeft, typename Binding>
  static auto Bind(Binding binding) {
    if constexpr (kLeft == 0) return std::move(binding).template Ret<Operand<0>>().template Attr<std::string_view>("opaque");
    else return Bind<kLeft - 1>(std::move(binding).template Arg<Operand<0>>());
  }

  // What XLA_FFI_DEFINE_HANDLER_SYMBOL expands to.
  static XLA_FFI_Error* Handle(XLA_FFI_CallFrame* frame) {
    static auto* handler = Bind<sizeof...(kIndices)>(ffi::Ffi::Bind()).To(Sum).release();
    return handler->Call(frame);
  }
};

static double BestNanoseconds(XLA_FFI_Handler* volatile handler, XLA_FFI_CallFrame* frame) {
  constexpr int kCalls = 20000;
  double best = 1e9;
  for (int round = 0; round < 200; ++round) {
    auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) {
      if (handler(frame)) std::abort();
    }
    best = std::min(best, std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / kCalls);
  }
  return best;
}

template <size_t... kIndices>
static void Compare(std::index_sequence<kIndices...>) {
  constexpr int64_t kOperands = sizeof...(kIndices);
  operand_count = kOperands;
  std::vector<float> values(kOperands + 1, 1);
  std::vector<XLA_FFI_Buffer> buffers;
  std::vector<void*> pointers;
  for (float& value : values) buffers.push_back({XLA_FFI_Buffer_STRUCT_SIZE, nullptr, XLA_FFI_DataType_F32, &value, 0, nullptr});
  for (XLA_FFI_Buffer& buffer : buffers) pointers.push_back(&buffer);
  std::vector<XLA_FFI_ArgType> operand_kinds(kOperands, XLA_FFI_ArgType_BUFFER);
  XLA_FFI_RetType result_kind = XLA_FFI_RetType_BUFFER;

  // A migrated call has the reserved attribute too.
  int32_t version = 3;
  XLA_FFI_ByteSpan opaque = {"\x05", 1}, names[] = {{"opaque", 6}, {"xlatool.v1.api_version", 22}};
  XLA_FFI_Scalar scalar = {XLA_FFI_DataType_S32, &version};
  XLA_FFI_AttrType types[] = {XLA_FFI_AttrType_STRING, XLA_FFI_AttrType_SCALAR};
  XLA_FFI_ByteSpan* name_pointers[] = {&names[0], &names[1]};
  void* attributes[] = {&opaque, &scalar};
  XLA_FFI_CallFrame frame = {XLA_FFI_CallFrame_STRUCT_SIZE, nullptr, nullptr, nullptr, XLA_FFI_ExecutionStage_EXECUTE,
                             {XLA_FFI_Args_STRUCT_SIZE, nullptr, kOperands, operand_kinds.data(), pointers.data()},
                             {XLA_FFI_Rets_STRUCT_SIZE, nullptr, 1, &result_kind, &pointers.back()},
                             {XLA_FFI_Attrs_STRUCT_SIZE, nullptr, 1, types, name_pointers, attributes}, nullptr};

  double bare = BestNanoseconds(Bare, &frame);
  double direct = BestNanoseconds(Direct<kIndices...>::Handle, &frame);
  float expected = std::exchange(values.back(), 0);
  frame.attrs.size = 2;
  size_t before = allocations;
  double through = BestNanoseconds(reinterpret_cast<XLA_FFI_Handler*>(XlatoolTargets()->function), &frame);
  if (values.back() != expected) std::abort();
  std::printf("%zu %.1f %.1f %.1f %zu\n", values.size(), bare, direct, through, allocations - before);
}

int main() {
  XlatoolTargets()->kernel->function = reinterpret_cast<void*>(Legacy);
  Compare(std::make_index_sequence<2>());
  Compare(std::make_index_sequence<7>());
  Compare(std::make_index_sequence<31>());
}
