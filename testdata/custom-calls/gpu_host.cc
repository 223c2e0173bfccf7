// A C++ host and two kernels in the GPU's conventions, on host memory. It prints what each target gives.
#include <cstdio>

#include "call_typed.h"

static int the_stream;

// Adds the descriptor's length, and fails on any other stream.
static void Legacy(void* stream, void** buffers, const char*, size_t size, XlaCustomCallStatus* status) {
  if (stream != &the_stream) status->message = "another stream";
  *static_cast<float*>(buffers[1]) = *static_cast<float*>(buffers[0]) + size;
}

// Adds the number of attributes.
static xlatool::abi::Error* Typed(xlatool::abi::CallFrame* frame) {
  xlatool::abi::StreamGetArgs args = {sizeof(args), nullptr, frame->context, nullptr};
  if (auto* error = frame->api->stream_get(&args)) return error;
  float* out = static_cast<float*>(frame->results.items[0]->data);
  *out = args.stream == &the_stream ? *static_cast<float*>(frame->operands.items[0]->data) + frame->attrs.size : -1;
  return nullptr;
}

int main() {
  using namespace xlatool;
  for (const XlatoolTarget* target = XlatoolTargets(); target->name; ++target) {
    XlatoolKernel& kernel = *target->kernel;
    kernel.function = kernel.api_version == 4 ? reinterpret_cast<void*>(Typed) : reinterpret_cast<void*>(Legacy);
    XlatoolKernel entry = kernel;
    entry.api_version = target->api_version;
    if (target->function) entry.function = target->function;

    float in = 10, out = 0;
    void* buffers[] = {&in, &out};
    Shape shapes[] = {{abi::F32, {}}, {abi::F32, {}}};
    Failure failure = entry.api_version == 4
                          ? CallTyped(entry, {buffers, 1, 1}, shapes, Attributes{String("opaque", "abc")}, &the_stream)
                          : Invoke(entry, &the_stream, buffers, "abc");
    std::printf("%s %g%s\n", kernel.name, out, failure.value_or("").c_str());
  }
}
