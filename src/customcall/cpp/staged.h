// Runs a typed handler that has stages before `execute`, on a host that is given only that one.
//
// Hosts differ in which stages they run and in how state is passed, and the CPU plugin registers no stage at all.
// So the state is kept here: that of `instantiate` for each call site, and that of the others for one execution.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "from_typed.h"

namespace xlatool {

class Staged {
 public:
  // The handlers of instantiate, prepare and initialize; null where there is none.
  using Earlier = std::array<void*, abi::kExecuteStage>;

  Staged(const XlatoolKernel& kernel, const Earlier& earlier) : kernel_(kernel), earlier_(earlier) {}

  abi::Error* Call(abi::CallFrame* frame) {
    if (AsksForMetadata(frame)) {
      abi::Error* error = DescribeKernel(kernel_, frame);
      // The earlier stages may allocate, which a CUDA graph cannot capture.
      reinterpret_cast<abi::MetadataExtension*>(frame->extensions)->metadata->traits &= ~abi::kCommandBufferTrait;
      return error;
    }
    const abi::Api* host = frame->api;
    abi::Api api = *(host->struct_size < sizeof(abi::Api) ? Padded(host) : host);
    api.struct_size = sizeof(api);
    api.state_set = [](void* args) -> abi::Error* {
      // Nobody has registered the state's type, whose id comes before the state, and handlers insist on one.
      int64_t* type_id = static_cast<int64_t*>(Value(args)[-1]);
      if (*type_id == 0) *type_id = reinterpret_cast<intptr_t>(type_id);
      *Slot(args) = *Value(args);
      return nullptr;
    };
    api.state_get = [](void* args) -> abi::Error* {
      *Value(args) = *Slot(args);
      return *Value(args) ? nullptr : Fail(current_->api, abi::kInternal, "the handler asks for a state that no stage has set");
    };
    Execution execution = {&api, {}};
    Execution* outer = std::exchange(current_, &execution);
    frame->api = &api;
    abi::Error* error = Instantiate(frame, &execution.states[0]);
    for (int stage = 1; stage <= abi::kExecuteStage && !error; ++stage) error = Run(stage, frame);
    frame->api = host;
    frame->stage = abi::kExecuteStage;
    current_ = outer;
    return error;
  }

 private:
  struct Execution { const abi::Api* api; void* states[abi::kExecuteStage]; };
  static inline thread_local Execution* current_ = nullptr;

  // From FFI 0.3 on, the fourth word of the arguments is a stage. Before, the type's address came there.
  static constexpr int kStageWord = 3;
  static uint32_t Word(void* args) { return *reinterpret_cast<uint32_t*>(static_cast<void**>(args) + kStageWord); }
  static bool NamesStage(void* args) { return Word(args) < abi::kExecuteStage; }
  static void** Value(void* args) { return static_cast<void**>(args) + kStageWord + 1 + NamesStage(args); }
  static void** Slot(void* args) { return &current_->states[NamesStage(args) ? Word(args) : 0]; }

  abi::Error* Run(int stage, abi::CallFrame* frame) {
    XlatoolKernel kernel = kernel_;
    if (stage < abi::kExecuteStage) kernel.function = earlier_[stage];
    frame->stage = stage;
    return kernel.function ? Forward(kernel, frame) : nullptr;
  }

  abi::Error* Instantiate(abi::CallFrame* frame, void** state) {
    // XLA keeps a frame for each call site, so its tables tell the sites apart.
    std::vector<intptr_t> site = {intptr_t(frame->attrs.values), intptr_t(frame->results.items)};
    for (const abi::Buffers& buffers : {frame->operands, frame->results}) {
      for (int64_t i = 0; i < buffers.size; ++i) {
        const abi::Buffer& buffer = *buffers.items[i];
        site.insert(site.end(), {buffer.dtype, buffer.rank});
        site.insert(site.end(), buffer.dims, buffer.dims + buffer.rank);
      }
    }
    std::lock_guard<std::mutex> lock(mutex_);
    if (auto known = instances_.find(site); known != instances_.end()) {
      *state = known->second;
      return nullptr;
    }
    abi::Error* error = Run(0, frame);
    if (!error) instances_[site] = *state;
    return error;
  }

  XlatoolKernel kernel_;
  Earlier earlier_;
  std::mutex mutex_;
  std::map<std::vector<intptr_t>, void*> instances_;
};

}  // namespace xlatool
