// Answers a call of API version 1, 2 or 3 with a kernel of any version. Written by xlatool.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "call_typed.h"

namespace xlatool {

inline bool host_nests_tuples = false;
inline bool host_uses_libcxx = false;

// What a legacy call cannot be trusted to carry, fixed when the module was migrated.
struct BakedCall {
  const XlatoolKernel& kernel;
  std::string_view tuples;  // as the module has them; never the empty spelling
  // For a legacy kernel.
  std::string_view kernel_tuples, opaque;
  // For a typed kernel.
  std::vector<Shape> shapes;
  Attributes attributes;

  const size_t operands = std::count(tuples.begin(), tuples.begin() + tuples.find(':'), '.');
  const size_t results = std::count(tuples.begin(), tuples.end(), '.') - operands;
};

// The reverse of Nest.
inline void Flatten(const char*& spelling, void* const* table, void**& leaves) {
  for (; *spelling != ')' && *spelling != ':'; ++table) {
    if (*spelling++ == '.') *leaves++ = *table;
    else Flatten(spelling, static_cast<void* const*>(*table), leaves);
  }
  ++spelling;
}

// The host's status is an optional string of its own C++ library. In libc++ a long string is its capacity
// with the lowest bit set, its size and its address, and the optional's flag follows.
inline void Report(XlaCustomCallStatus* status, std::string message) {
  if (!host_uses_libcxx) {
    status->message = std::move(message);
    return;
  }
  size_t capacity = (message.size() + 32) & ~size_t{15};
  void* text = std::memcpy(std::malloc(capacity), message.c_str(), message.size() + 1);
  const size_t words[] = {capacity | 1, message.size(), reinterpret_cast<size_t>(text), true};
  std::memcpy(static_cast<void*>(status), words, sizeof words);
}

// Calls a kernel at its own version. It writes libstdc++'s status, so it cannot be given libc++'s.
template <typename... Opaque>
void Relay(const XlatoolKernel& kernel, XlaCustomCallStatus* status, void* first, void** second, Opaque... opaque) {
  Status own;
  using Function = void (*)(void*, void**, Opaque..., XlaCustomCallStatus*);
  reinterpret_cast<Function>(kernel.function)(first, second, opaque..., host_uses_libcxx ? own.get() : status);
  if (Failure failure = own.Take()) Report(status, std::move(*failure));
}

// `status` is null in version 1, which has no way to fail but to end the process.
inline void Dispatch(const BakedCall& call, void** buffers, void* stream, XlaCustomCallStatus* status) {
  const XlatoolKernel& kernel = call.kernel;
  Leaves leaves = {buffers, call.operands, call.results};
  Failure failure = !kernel.function         ? "no kernel is bound to this target"
                    : kernel.api_version < 4 ? CallLegacy(kernel, leaves, call.kernel_tuples, call.opaque, stream)
                                             : CallTyped(kernel, leaves, call.shapes.data(), call.attributes, stream);
  if (!failure) return;
  failure = kernel.name + (": " + *failure);
  if (!status) {
    std::fprintf(stderr, "%s\n", failure->c_str());
    std::abort();
  }
  Report(status, std::move(*failure));
}

inline void FromLegacyGpu(const BakedCall& call, void* stream, void** buffers, XlaCustomCallStatus* status) {
  Dispatch(call, buffers, stream, status);
}

inline void FromLegacyCpu(const BakedCall& call, void* out, void** in, XlaCustomCallStatus* status) {
  Scratch<void*, 32> leaves(call.operands + call.results);
  void** next = leaves.data();
  const char* spelling = call.tuples.data();
  if (host_nests_tuples) Flatten(spelling, in, next);
  else next = std::copy_n(in, call.operands, next);

  if (call.tuples.back() == '.') *next = out;
  else if (host_nests_tuples) Flatten(++spelling, static_cast<void**>(out), next);
  else std::copy_n(static_cast<void**>(out), call.results, next);
  Dispatch(call, leaves.data(), nullptr, status);
}

}  // namespace xlatool
