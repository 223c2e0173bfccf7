// Calls a typed FFI handler where XLA gives no call frame. Written by xlatool.
#pragma once

#include <type_traits>
#include <vector>

#include "call_legacy.h"
#include "ffi_abi.h"

namespace xlatool {

struct Shape {
  abi::DataType dtype;
  std::vector<int64_t> dims;
};

struct Attribute {
  std::string_view name;
  abi::AttrType type;
  std::shared_ptr<const void> value;
};

// Attributes as a call frame holds them. They must come sorted by name.
class Attributes : public abi::Attrs {
 public:
  Attributes(std::initializer_list<Attribute> attributes) : attributes_(attributes) {
    for (const Attribute& attribute : attributes_) {
      types_.push_back(attribute.type);
      names_.push_back({attribute.name.data(), attribute.name.size()});
      values_.push_back(attribute.value.get());
    }
    for (const abi::Bytes& name : names_) name_pointers_.push_back(&name);
    static_cast<abi::Attrs&>(*this) = {
        sizeof(abi::Attrs), nullptr, int64_t(types_.size()), types_.data(), name_pointers_.data(), values_.data()};
  }
  Attributes(const Attributes&) = delete;

 private:
  std::vector<Attribute> attributes_;
  std::vector<abi::AttrType> types_;
  std::vector<abi::Bytes> names_;
  std::vector<const abi::Bytes*> name_pointers_;
  std::vector<const void*> values_;
};

template <typename T>
constexpr abi::DataType DataTypeOf() {
  if (std::is_same_v<T, bool>) return abi::PRED;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? abi::F32 : abi::F64;
  return abi::DataType((std::is_signed_v<T> ? abi::S8 : abi::U8) + __builtin_ctz(sizeof(T)));
}

// For the floats that have no literal.
template <typename T>
T FromBits(std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> bits) {
  T value;
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <typename T>
Attribute Scalar(std::string_view name, T value) {
  struct Owner { abi::Scalar view; T value; };
  auto owner = std::make_shared<Owner>(Owner{{DataTypeOf<T>(), nullptr}, value});
  owner->view.value = &owner->value;
  return {name, abi::kScalar, {owner, &owner->view}};
}

template <typename T>
Attribute Array(std::string_view name, std::initializer_list<T> values) {
  struct Owner { abi::Array view; std::vector<T> values; };
  auto owner = std::make_shared<Owner>(Owner{{DataTypeOf<T>(), values.size(), nullptr}, values});
  owner->view.data = owner->values.data();
  return {name, abi::kArray, {owner, &owner->view}};
}

inline Attribute String(std::string_view name, std::string_view literal) {
  return {name, abi::kString, std::make_shared<abi::Bytes>(abi::Bytes{literal.data(), literal.size()})};
}

inline Attribute Dictionary(std::string_view name, std::initializer_list<Attribute> entries) {
  return {name, abi::kDictionary, std::shared_ptr<abi::Attrs>(std::make_shared<Attributes>(entries))};
}

// The little that a legacy call can offer a handler: errors, and the stream.
namespace host {

struct Error { std::string message; abi::Code code; };
struct Context { XlatoolPlatform platform; void* stream; };

inline abi::Error* Fail(abi::Code code, const char* message) {
  return reinterpret_cast<abi::Error*>(new Error{message, code});
}

inline abi::Error* Lacks(const char* what) {
  return Fail(abi::kUnimplemented, (std::string(what) + " cannot be given to a handler through a legacy custom call").c_str());
}

inline const abi::Api* Api() {
  auto state = [](void*) { return Lacks("state"); };
  auto memory = [](void*) { return Lacks("scratch memory"); };
  auto pool = [](void*) { return Lacks("a thread pool"); };
  auto future = [](void*) { return Lacks("a future"); };
  auto context = [](void*) { return Lacks("XLA's execution context"); };
  static const abi::Api api = {
      sizeof(abi::Api), nullptr, {sizeof(abi::Version), nullptr, abi::kMajorVersion, abi::kMinorVersion}, nullptr,
      [](abi::ErrorCreateArgs* args) { return Fail(args->code, args->message); },
      [](abi::ErrorDetailsArgs* args) {
        auto* error = reinterpret_cast<Error*>(args->error);
        args->message = error->message.c_str();
        if (args->struct_size > offsetof(abi::ErrorDetailsArgs, code)) args->code = error->code;
      },
      [](abi::ErrorDestroyArgs* args) { delete reinterpret_cast<Error*>(args->error); },
      context,
      [](abi::StreamGetArgs* args) {
        auto* call = static_cast<Context*>(args->context);
        args->stream = call->stream;
        return call->platform == XLATOOL_GPU ? nullptr : Fail(abi::kUnimplemented, "there is no stream on the CPU");
      },
      state, context, state, state, memory, memory, pool, pool, future, future, future, context, context, context};
  return &api;
}

inline Failure Execute(void* handler, Context context, abi::Buffers operands, abi::Buffers results, abi::Attrs attrs) {
  return Guarded([&]() -> Failure {
    abi::CallFrame frame = {abi::kCallFrameSize, nullptr, Api(), &context, abi::kExecuteStage, operands, results, attrs, nullptr};
    std::unique_ptr<Error> error(reinterpret_cast<Error*>(reinterpret_cast<abi::Handler*>(handler)(&frame)));
    if (error) return std::move(error->message);
    return {};
  });
}

}  // namespace host

inline Failure CallTyped(const XlatoolKernel& kernel, Leaves leaves, const Shape* shapes, const abi::Attrs& attrs,
                         void* stream) {
  size_t count = leaves.operands + leaves.results;
  Scratch<abi::Buffer, 32> buffers(count);
  Scratch<abi::Buffer*, 32> items(count);
  Scratch<int, 32> kinds(count);
  for (size_t i = 0; i < count; ++i) {
    const Shape& shape = shapes[i];
    buffers.data()[i] = {sizeof(abi::Buffer), nullptr, shape.dtype, leaves.data[i], int64_t(shape.dims.size()), shape.dims.data()};
    items.data()[i] = &buffers.data()[i];
    kinds.data()[i] = abi::kBufferKind;
  }
  auto part = [&](size_t first, size_t size) {
    return abi::Buffers{sizeof(abi::Buffers), nullptr, int64_t(size), kinds.data() + first, items.data() + first};
  };
  return host::Execute(kernel.function, {kernel.platform, stream}, part(0, leaves.operands),
                       part(leaves.operands, leaves.results), attrs);
}

}  // namespace xlatool
