// A kernel of API version 3. Its descriptor holds the factor and the length.
#include <cstdint>
#include <cstring>

struct XlaCustomCallStatus;
extern "C" void XlaCustomCallStatusSetFailure(XlaCustomCallStatus*, const char* message, size_t size);

extern "C" void scale(void* out, const void** in, const char* opaque, size_t size, XlaCustomCallStatus* status) {
  struct { float factor; int32_t length; } descriptor;
  if (size != sizeof(descriptor)) return XlaCustomCallStatusSetFailure(status, "bad descriptor", 14);
  std::memcpy(&descriptor, opaque, size);
  for (int32_t i = 0; i < descriptor.length; ++i) {
    static_cast<float*>(out)[i] = descriptor.factor * static_cast<const float*>(in[0])[i];
  }
}
