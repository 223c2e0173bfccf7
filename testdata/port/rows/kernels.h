// Legacy kernels, which the files of ../bindings hand to Python.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>

struct XlaCustomCallStatus;
extern "C" void XlaCustomCallStatusSetFailure(XlaCustomCallStatus*, const char*, size_t);

// Multiplies row r of a column-major matrix by r + 1. The sizes come first, at 64 bits.
template <typename T>
void weigh(void* out, const void** in) {
  const int64_t rows = *static_cast<const int64_t*>(in[0]), size = *static_cast<const int64_t*>(in[1]);
  if (size == 13) throw std::runtime_error("thirteen elements");
  for (int64_t i = 0; i < size; ++i) static_cast<T*>(out)[i] = (i % rows + 1) * static_cast<const T*>(in[2])[i];
}

struct Shift { int32_t size; float amount; };

// Adds to its first result, which must share the operand's memory. The second gets the size.
inline void shift(void* out, const void**, const char* opaque, size_t, XlaCustomCallStatus* status) {
  Shift by;
  std::memcpy(&by, opaque, sizeof(by));
  if (by.amount < 0) return XlaCustomCallStatusSetFailure(status, "the amount is less than zero", 28);
  for (int i = 0; i < by.size; ++i) static_cast<float**>(out)[0][i] += by.amount;
  *static_cast<int32_t**>(out)[1] = by.size;
}
