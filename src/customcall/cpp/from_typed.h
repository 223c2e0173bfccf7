// Answers a typed FFI call with a kernel of any API version. Written by xlatool.
#pragma once

#include <charconv>

#include "call_legacy.h"
#include "ffi_abi.h"

namespace xlatool {

[[gnu::cold, gnu::noinline]] inline abi::Error* Fail(const abi::Api* api, abi::Code code, const std::string& message) {
  abi::ErrorCreateArgs args = {sizeof(args), nullptr, message.c_str(), code};
  return api->error_create(&args);
}

inline bool AsksForMetadata(const abi::CallFrame* frame) {
  return frame->extensions && frame->extensions->type == abi::kMetadataExtension;
}

// A host silently ignores a handler that is newer than itself, so the lower version is declared.
inline abi::Error* Describe(abi::CallFrame* frame, uint32_t traits, int minor_version = abi::kMinorVersion) {
  abi::Metadata* metadata = reinterpret_cast<abi::MetadataExtension*>(frame->extensions)->metadata;
  // A host of version 0.1 asks without its table.
  int of_host = frame->api ? frame->api->version.minor_version : 1;
  metadata->version = {sizeof(abi::Version), nullptr, abi::kMajorVersion, std::min(minor_version, of_host)};
  metadata->traits = traits;
  return nullptr;
}

// An older host's table at today's length, so that asking for what it lacks is an error and no crash.
[[gnu::noinline]] inline const abi::Api* Padded(const abi::Api* host) {
  thread_local abi::Api api;
  thread_local const abi::Api* source = nullptr;
  if (source == host) return &api;
  source = host;
  abi::Api::Service* lacking = [](void*) {
    return Fail(&api, abi::kUnimplemented, "the handler asks for a service that this XLA's FFI, version 0." +
                std::to_string(api.version.minor_version) + ", does not have: use a newer plugin");
  };
  api.pool_schedule = api.pool_threads = api.future_create = api.future_set_available = api.future_set_error = lacking;
  api.memory_allocate = api.memory_free = api.run_id_get = api.device_ordinal_get = api.find_extension = lacking;
  std::memcpy(&api, host, host->struct_size);
  api.struct_size = sizeof(api);
  // The arguments of these changed between versions.
  api.state_set = api.state_get = lacking;
  return &api;
}

inline abi::Error* Forward(const XlatoolKernel& kernel, abi::CallFrame* frame) {
  const abi::Api* host = frame->api;
  abi::Error* error = nullptr;
  if (host && host->struct_size < sizeof(abi::Api)) frame->api = Padded(host);
  Failure failure = Guarded([&] {
    error = reinterpret_cast<abi::Handler*>(kernel.function)(frame);
    return Failure();
  });
  frame->api = host;
  return failure ? Fail(host, abi::kInternal, kernel.name + (": " + *failure)) : error;
}

[[gnu::cold, gnu::noinline]] inline abi::Error* DescribeKernel(const XlatoolKernel& kernel, abi::CallFrame* frame) {
  uint32_t traits = kernel.command_buffer ? abi::kCommandBufferTrait : 0;
  if (kernel.api_version < 4) return Describe(frame, traits);
  // A newer handler may write more than an older host has room for.
  abi::Metadata own = {abi::kMetadataSize, {}, 0, 0};
  abi::MetadataExtension extension = {{sizeof(extension), abi::kMetadataExtension, nullptr}, &own};
  abi::CallFrame query = {abi::kCallFrameSize, &extension.base, frame->api, nullptr, abi::kExecuteStage, {}, {}, {}, nullptr};
  if (abi::Error* error = Forward(kernel, &query)) return error;
  return Describe(frame, traits | own.traits, own.version.minor_version);
}

// What a typed call holds for a legacy kernel.
struct LegacyAttributes {
  std::string_view opaque = "", tuples;

  Failure Read(const abi::Attrs& attrs, int api_version) {
    std::string_view fields, stray;
    int64_t others = 0;
    for (int64_t i = 0; i < attrs.size; ++i) {
      std::string_view name = Name(attrs, i);
      auto* text = attrs.types[i] == abi::kString ? static_cast<const abi::Bytes*>(attrs.values[i]) : nullptr;
      auto* scalar = attrs.types[i] == abi::kScalar ? static_cast<const abi::Scalar*>(attrs.values[i]) : nullptr;
      if (text && name == "opaque") {
        opaque = {text->data, text->size};
      } else if (text && name == "xlatool.v1.tuples") {
        tuples = {text->data, text->size};
      } else if (text && name == "xlatool.v1.fields") {
        fields = {text->data, text->size};
      } else if (scalar && scalar->dtype == abi::S32 && name == "xlatool.v1.api_version") {
        if (*static_cast<const int32_t*>(scalar->value) != api_version) {
          return "the module and the trampolines differ on the kernel's API version: write the trampolines again";
        }
      } else {
        stray = name;
        ++others;
      }
    }
    if (!fields.empty()) return Pack(attrs, fields, others);
    if (others) return "a legacy kernel takes only the string attribute `opaque`, not `" + std::string(stray) + "`";
    return {};
  }

 private:
  static std::string_view Name(const abi::Attrs& attrs, int64_t i) { return {attrs.names[i]->data, attrs.names[i]->size}; }

  // Takes the text before the next separator.
  static std::string_view Word(std::string_view& text, char separator) {
    std::string_view word = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    return word;
  }

  static size_t Number(std::string_view word) {
    uint32_t number = 0;
    std::from_chars(word.data(), word.data() + word.size(), number);
    return number;
  }

  static size_t Width(abi::DataType dtype) {
    if (dtype >= abi::S8 && dtype <= abi::U64) return size_t{1} << (dtype - abi::S8) % 4;
    return dtype == abi::PRED ? 1 : dtype == abi::F32 ? 4 : dtype == abi::F64 ? 8 : 0;
  }

  // The bytes of a number or an array. Empty for any other attribute.
  static std::string_view Find(const abi::Attrs& attrs, std::string_view name) {
    for (int64_t i = 0; i < attrs.size; ++i) {
      if (Name(attrs, i) != name) continue;
      auto* scalar = static_cast<const abi::Scalar*>(attrs.values[i]);
      auto* array = static_cast<const abi::Array*>(attrs.values[i]);
      if (attrs.types[i] == abi::kScalar) return {static_cast<const char*>(scalar->value), Width(scalar->dtype)};
      if (attrs.types[i] == abi::kArray) return {static_cast<const char*>(array->data), array->size * Width(array->dtype)};
    }
    return {};
  }

  // `fields` is the descriptor's size, then `name:offset:size` for each of the `count` attributes.
  [[gnu::noinline]] Failure Pack(const abi::Attrs& attrs, std::string_view fields, int64_t count) {
    size_t total = Number(Word(fields, ' '));
    packed_.reset(new char[total + 1]());
    for (; !fields.empty(); --count) {
      std::string_view name = Word(fields, ':'), value = Find(attrs, name);
      size_t offset = Number(Word(fields, ':')), size = Number(Word(fields, ' '));
      if (value.empty() || value.size() != size || offset + size > total) {
        return "the descriptor's field `" + std::string(name) + "` needs an attribute of " + std::to_string(size) + " bytes";
      }
      std::memcpy(packed_.get() + offset, value.data(), size);
    }
    if (count != 0) return "the call has an attribute that is not a field of the descriptor";
    opaque = {packed_.get(), total};
    return {};
  }

  std::unique_ptr<char[]> packed_;
};

// A legacy kernel gets a null pointer for a token on the GPU, and a valid one on the CPU.
inline void** Collect(const abi::Buffers& buffers, XlatoolPlatform platform, void** leaves) {
  static int64_t room;
  void* token = platform == XLATOOL_CPU ? &room : nullptr;
  for (int64_t i = 0; i < buffers.size; ++i) {
    const abi::Buffer& buffer = *buffers.items[i];
    *leaves++ = buffer.dtype == abi::TOKEN ? token : buffer.data;
  }
  return leaves;
}

// Flattened, since the calls between its parts would cost more than they do.
[[gnu::flatten]] inline abi::Error* FromTyped(const XlatoolKernel& kernel, abi::CallFrame* frame) {
  auto fail = [&](abi::Code code, const std::string& why) { return Fail(frame->api, code, kernel.name + (": " + why)); };
  if (!kernel.function) return fail(abi::kInternal, "no kernel is bound to this target");
  if (AsksForMetadata(frame)) return DescribeKernel(kernel, frame);
  if (kernel.api_version == 4) return Forward(kernel, frame);

  LegacyAttributes attributes;
  if (Failure failure = attributes.Read(frame->attrs, kernel.api_version)) return fail(abi::kInvalidArgument, *failure);
  abi::StreamGetArgs stream = {sizeof(stream), nullptr, frame->context, nullptr};
  if (kernel.platform == XLATOOL_GPU) {
    if (abi::Error* error = frame->api->stream_get(&stream)) return error;
  }
  size_t operands = frame->operands.size, results = frame->results.size;
  Scratch<void*, 32> leaves(operands + results);
  Collect(frame->results, kernel.platform, Collect(frame->operands, kernel.platform, leaves.data()));
  Failure failure = CallLegacy(kernel, {leaves.data(), operands, results}, attributes.tuples, attributes.opaque, stream.stream);
  return failure ? fail(abi::kInternal, *failure) : nullptr;
}

}  // namespace xlatool
