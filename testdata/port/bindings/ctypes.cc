#include "kernels.h"

#define DEFINE_WEIGH(suffix, T)                                \
  extern "C" void weigh_##suffix(void* out, const void** in) { \
    weigh<T>(out, in);                                         \
  }

DEFINE_WEIGH(f32, float)
DEFINE_WEIGH(f64, double)

extern "C" {

void shift_cpu(void* out, const void** in, const char* opaque, size_t size, XlaCustomCallStatus* status) {
  shift(out, in, opaque, size, status);
}

}  // extern "C"
