// Answers a call of API version 1, 2 or 3 with a kernel of any version. Written by xlatool.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "call_typed.h"

namespace xlatool {

inline bool host_nests_tuples = false;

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
  status->message = std::move(failure);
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
