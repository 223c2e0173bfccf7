// Calls a kernel of API version 1, 2 or 3. Written by xlatool.
//
// A call's tuples are spelled with `.` for a buffer and parentheses for a tuple:
// "(..).:(.)" is a pair and an array going in, and a 1-tuple coming out.
// The empty spelling means arrays in, and one array or one flat tuple out.
#pragma once

#include <algorithm>
#include <cstring>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "trampolines.h"

// Kernels may carry their own copy of XLA's status functions, so this is XLA's layout.
struct XlaCustomCallStatus {
  std::optional<std::string> message;
};
static_assert(sizeof(XlaCustomCallStatus) == 40, "build with libstdc++ and its C++11 string ABI, as XLA is");

namespace xlatool {

// Why a call failed; empty on success.
using Failure = std::optional<std::string>;

// An array that lives on the stack unless it is long.
template <typename T, size_t kOnStack>
class Scratch {
 public:
  explicit Scratch(size_t size) : heap_(size > kOnStack ? new T[size] : nullptr) {}
  T* data() { return heap_ ? heap_.get() : stack_; }

 private:
  T stack_[kOnStack];
  std::unique_ptr<T[]> heap_;
};

// A call's buffers: the operands' leaves, then the results', each in pre-order.
struct Leaves {
  void** data;
  size_t operands, results;
};

// Turns an exception from `call` into a failure.
template <typename Call>
Failure Guarded(Call call) {
  try {
    return call();
  } catch (const std::exception& exception) {
    return std::string("the kernel threw an exception: ") + exception.what();
  } catch (...) {
    return "the kernel threw an exception";
  }
}

// Room for a status that a kernel writes with either of libstdc++'s string ABIs.
class Status {
 public:
  XlaCustomCallStatus* get() { return reinterpret_cast<XlaCustomCallStatus*>(words_); }

  Failure Take() {
    if (words_[4] & 0xff) {
      Failure failure = std::move(get()->message);
      get()->message.reset();
      return failure;
    }
    // The old ABI's string is one pointer, and the flag follows it. The text is left to leak.
    bool old_abi = words_[1] == 1 && words_[2] == 0 && words_[0] != reinterpret_cast<size_t>(&words_[2]);
    if (old_abi) return reinterpret_cast<const char*>(words_[0]);
    return {};
  }

 private:
  typedef size_t __attribute__((may_alias)) Word;
  Word words_[5] = {};
};

// The two pointers are `out` and `in` on the CPU, the stream and the buffers on the GPU.
inline Failure Invoke(const XlatoolKernel& kernel, void* first, void** second, std::string_view opaque) {
  return Guarded([&] {
    Status status;
    bool takes_opaque = kernel.platform == XLATOOL_GPU || kernel.api_version == 3;
    auto call = [&](auto... rest) {
      reinterpret_cast<void (*)(void*, void**, decltype(rest)...)>(kernel.function)(first, second, rest...);
    };
    if (kernel.api_version == 1) {
      takes_opaque ? call(opaque.data(), opaque.size()) : call();
    } else {
      takes_opaque ? call(opaque.data(), opaque.size(), status.get()) : call(status.get());
    }
    return status.Take();
  });
}

// Whether `tuples` is well formed, and has exactly these leaves.
inline bool Describes(std::string_view tuples, const Leaves& leaves) {
  size_t depth = 0, side = 0, counts[2] = {}, results = 0;
  for (char c : tuples) {
    results += side == 1 && depth == 0;
    if (c == '.') ++counts[side];
    else if (c == '(' && depth < 128) ++depth;
    else if (c == ')' && depth > 0) --depth;
    else if (c == ':' && depth == 0 && side == 0) side = 1;
    else return false;
  }
  return depth == 0 && results == 1 && counts[0] == leaves.operands && counts[1] == leaves.results;
}

// Builds the pointer table of the sequence at `spelling`, and those inside it, in `room`.
// Each of the three moves past what was used.
[[gnu::noinline]] inline void** Nest(const char*& spelling, void**& leaves, void**& room) {
  void** table = room;
  for (size_t i = 0, depth = 0; depth > 0 || (spelling[i] != ')' && spelling[i] != ':'); ++i) {
    room += depth == 0;
    depth += (spelling[i] == '(') - (spelling[i] == ')');
  }
  void** entry = table;
  while (*spelling != ')' && *spelling != ':') *entry++ = *spelling++ == '.' ? *leaves++ : Nest(spelling, leaves, room);
  ++spelling;
  return table;
}

inline Failure CallLegacy(const XlatoolKernel& kernel, Leaves leaves, std::string_view tuples, std::string_view opaque,
                          void* stream) {
  if (kernel.platform == XLATOOL_GPU) return Invoke(kernel, stream, leaves.data, opaque);
  if (!tuples.empty() && !Describes(tuples, leaves)) return "the recorded tuples do not match the call's buffers";
  void **in = leaves.data, **results = in + leaves.operands;
  bool one_array = tuples.empty() ? leaves.results == 1 : tuples.back() == '.';
  if (tuples.empty() || kernel.flat_tuples) return Invoke(kernel, one_array ? *results : results, in, opaque);

  // Each table entry stands for one character of the spelling.
  Scratch<void*, 256> tables(tuples.size());
  void** room = tables.data();
  const char* spelling = tuples.data();
  in = Nest(spelling, leaves.data, room);
  return Invoke(kernel, one_array ? *results : Nest(++spelling, results, room), in, opaque);
}

}  // namespace xlatool
