// Trampolines for the kernels that a library registers after its import. Written by xlatool.
#include <array>
#include <atomic>
#include <utility>

#include "from_typed.h"

namespace xlatool {
namespace {

// XLA gives a handler no data of its own, so each kernel needs its own function.
constexpr size_t kSpares = 1024;

XlatoolKernel kernels[kSpares];
XlatoolTarget targets[kSpares];
std::atomic<size_t> taken;

[[gnu::noinline]] abi::Error* Call(abi::CallFrame* frame, size_t index) { return FromTyped(kernels[index], frame); }

template <size_t kIndex>
abi::Error* Spare(abi::CallFrame* frame) { return Call(frame, kIndex); }

template <size_t... kIndices>
constexpr std::array<abi::Handler*, kSpares> Spares(std::index_sequence<kIndices...>) { return {Spare<kIndices>...}; }

}  // namespace

// Null when all are taken.
extern "C" XLATOOL_EXPORT const XlatoolTarget* XlatoolTakeSpare(const char* name, XlatoolPlatform platform) {
  static constexpr auto spares = Spares(std::make_index_sequence<kSpares>());
  size_t index = taken++;
  if (index >= kSpares) return nullptr;
  kernels[index] = {strdup(name), platform, 2, false, false, nullptr, nullptr, nullptr};
  targets[index] = {kernels[index].name, 4, reinterpret_cast<void*>(spares[index]), &kernels[index]};
  return &targets[index];
}

}  // namespace xlatool
