// The part that only the xlatool binary holds: handlers made at run time, and direct calls.
#include <array>
#include <atomic>
#include <utility>

#include "call_typed.h"
#include "from_typed.h"
#include "staged.h"

namespace xlatool {
namespace {

// XLA takes a bare function for a handler, so each closure needs a function of its own.
struct Closure {
  abi::Error* (*function)(void* context, abi::CallFrame*);
  void* context;
};
constexpr size_t kMostHandlers = 1024;
Closure closures[kMostHandlers];
std::atomic<size_t> closures_used;

template <size_t kIndex>
abi::Error* Enter(abi::CallFrame* frame) {
  return closures[kIndex].function(closures[kIndex].context, frame);
}

template <size_t... kIndices>
constexpr std::array<abi::Handler*, kMostHandlers> Entries(std::index_sequence<kIndices...>) {
  return {Enter<kIndices>...};
}

using Report = void(void* context, const char* message, size_t size);

void Pass(const Failure& failure, Report* report, void* context) {
  if (failure) report(context, failure->data(), failure->size());
}

}  // namespace

extern "C" {

// Null when all are taken.
abi::Handler* xlatool_make_handler(Closure closure) {
  static constexpr auto entries = Entries(std::make_index_sequence<kMostHandlers>());
  size_t index = closures_used++;
  if (index >= kMostHandlers) return nullptr;
  closures[index] = closure;
  return entries[index];
}

abi::Error* xlatool_from_typed(void* kernel, abi::CallFrame* frame) {
  return FromTyped(*static_cast<XlatoolKernel*>(kernel), frame);
}

// It is never freed.
void* xlatool_new_staged(const XlatoolKernel* kernel, const Staged::Earlier* earlier) {
  return new Staged(*kernel, *earlier);
}

abi::Error* xlatool_call_staged(void* staged, abi::CallFrame* frame) { return static_cast<Staged*>(staged)->Call(frame); }

// Whether the frame only asked for a handler's metadata, which it now has.
bool xlatool_answer_metadata(abi::CallFrame* frame, bool command_buffer) {
  return AsksForMetadata(frame) && !Describe(frame, command_buffer ? abi::kCommandBufferTrait : 0);
}

abi::Error* xlatool_fail(abi::CallFrame* frame, const char* message, size_t size) {
  return Fail(frame->api, abi::kInternal, {message, size});
}

abi::Error* xlatool_stream(abi::CallFrame* frame, void** stream) {
  abi::StreamGetArgs args = {sizeof(args), nullptr, frame->context, nullptr};
  abi::Error* error = frame->api->stream_get(&args);
  *stream = args.stream;
  return error;
}

void xlatool_call_legacy(const XlatoolKernel* kernel, void* first, void** second, abi::Bytes opaque, Report* report,
                         void* context) {
  Pass(Invoke(*kernel, first, second, {opaque.data, opaque.size}), report, context);
}

void xlatool_call_typed(const XlatoolKernel* kernel, void* stream, const abi::Buffers* operands,
                        const abi::Buffers* results, const abi::Attrs* attrs, Report* report, void* context) {
  Pass(host::Execute(kernel->function, {kernel->platform, stream}, *operands, *results, *attrs), report, context);
}

}  // extern "C"
}  // namespace xlatool
