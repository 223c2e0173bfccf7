// Multiplies row r of a column-major matrix by r + 1. nvcc (with -x cu) builds the GPU's kernel too.
#include <cstddef>
#include <cstdint>
#include <cstring>

struct Sizes { int32_t rows, columns; };

// As on the CPU in jaxlib 0.4, the sizes come as an operand.
extern "C" void weigh_cpu(void* out, const void** in, void* /*status*/) {
  const Sizes sizes = *static_cast<const Sizes*>(in[0]);
  for (int i = 0; i < sizes.rows * sizes.columns; ++i) {
    static_cast<float*>(out)[i] = (i % sizes.rows + 1) * static_cast<const float*>(in[1])[i];
  }
}

#ifdef __CUDACC__
__global__ void Weigh(const float* x, float* out, int rows) { out[threadIdx.x] = (threadIdx.x % rows + 1) * x[threadIdx.x]; }

extern "C" void weigh_gpu(cudaStream_t stream, void** buffers, const char* opaque, size_t, void* /*status*/) {
  Sizes sizes;
  std::memcpy(&sizes, opaque, sizeof(sizes));
  Weigh<<<1, sizes.rows * sizes.columns, 0, stream>>>(static_cast<float*>(buffers[0]), static_cast<float*>(buffers[1]), sizes.rows);
}
#endif
