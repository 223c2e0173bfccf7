// Legacy CPU kernels. They import XLA's status function, and need no header of XLA's.
#include <cstdint>
#include <cstring>
#include <stdexcept>

struct XlaCustomCallStatus;
extern "C" void XlaCustomCallStatusSetFailure(XlaCustomCallStatus*, const char*, size_t);

namespace {
const float* In(const void* buffer) { return static_cast<const float*>(buffer); }
float* Out(void* buffer) { return static_cast<float*>(buffer); }
const void* const* Table(const void* tuple) { return static_cast<const void* const*>(tuple); }
void* const* Table(void* tuple) { return static_cast<void* const*>(tuple); }

void Axpy(float scale, const void* x, const void* y, void* out) {
  for (int i = 0; i < 4; ++i) Out(out)[i] = scale * In(x)[i] + In(y)[i];
}
}  // namespace

extern "C" {

void add_v1(void* out, const void** in) { Axpy(1, in[0], in[1], out); }

// The sum and the difference.
void pair_v2(void* out, const void** in, XlaCustomCallStatus*) {
  Axpy(1, in[1], in[0], Table(out)[0]);
  Axpy(-1, in[1], in[0], Table(out)[1]);
}

void fail_v2(void*, const void**, XlaCustomCallStatus* status) { XlaCustomCallStatusSetFailure(status, "out of luck", 11); }

// The descriptor is the scale as a float, then the bytes FF 22 7D 5C.
void axpy_v3(void* out, const void** in, const char* opaque, size_t size, XlaCustomCallStatus* status) {
  if (size != 8 || std::memcmp(opaque + 4, "\xff\"}\\", 4) != 0) return XlaCustomCallStatusSetFailure(status, "out of luck", 11);
  float scale;
  std::memcpy(&scale, opaque, 4);
  Axpy(scale, in[0], in[1], out);
}

void throws(void*, const void**) { throw std::runtime_error("no such matrix"); }

// ((a, (b)), c) to (a + c, (2 b + c)).
void nested(void* out, const void** in) {
  Axpy(1, Table(in[0])[0], in[1], Table(out)[0]);
  Axpy(2, Table(Table(in[0])[1])[0], in[1], Table(Table(out)[1])[0]);
}

// The same, as recent runtimes pass it.
void flat(void* out, const void** in) {
  Axpy(1, in[0], in[2], Table(out)[0]);
  Axpy(2, in[1], in[2], Table(out)[1]);
}

// (token, x) to (token, 2 x).
void with_token(void* out, const void** in) {
  if (!in[0] || !Table(out)[0]) throw std::runtime_error("a token is null");
  Axpy(1, in[1], in[1], Table(out)[1]);
}

// Doubles its operand in place, and relies on the result being the same memory.
void in_place(void* out, const void**) { Axpy(1, out, out, out); }

// Takes a count, and that many scalars.
void sum_all(void* out, const void** in) {
  *Out(out) = 0;
  for (int32_t i = 1; i <= *static_cast<const int32_t*>(in[0]); ++i) *Out(out) += *In(in[i]);
}

// Takes a count, and writes that many ones.
void fill(void* out, const void** in) {
  for (int32_t i = 0; i < *static_cast<const int32_t*>(in[0]); ++i) Out(out)[i] = 1;
}

}  // extern "C"
