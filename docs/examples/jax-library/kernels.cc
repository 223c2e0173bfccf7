// A kernel of API version 3 in LAPACK's manner: column-major, and in place.
#include <cstdint>
#include <cstring>

// Adds to each row a multiple of the row above it.
extern "C" void sweep_rows(void* out, const void**, const char* opaque, size_t, void* /*status*/) {
  struct { int32_t rows, columns; float factor; } descriptor;
  std::memcpy(&descriptor, opaque, sizeof(descriptor));
  for (int32_t column = 0; column < descriptor.columns; ++column) {
    float* values = static_cast<float*>(out) + column * descriptor.rows;
    for (int32_t row = 1; row < descriptor.rows; ++row) values[row] += descriptor.factor * values[row - 1];
  }
}
