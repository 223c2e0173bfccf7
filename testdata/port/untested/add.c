#include <stdint.h>

void add_int(void* out, const void** in) {
  for (int i = 0; i < 2; ++i) ((int*)out)[i] = *(const int64_t*)in[0] + ((const int*)in[1])[i];
}

void add_float(void* out, const void** in) {
  for (int i = 0; i < 2; ++i) ((float*)out)[i] = *(const double*)in[0] + ((const float*)in[1])[i];
}
