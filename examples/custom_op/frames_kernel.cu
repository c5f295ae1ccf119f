#include "safeops/tile.cuh"

using Offsets = safeops::OffsetCalculator<uint64_t>;

constexpr int kThreads = 128, kPerThread = 4, kTile = kThreads * kPerThread;

__global__ void frames_kernel(const float* signal, Offsets samples, const float* window,
                              Offsets weights, float* out, int64_t count) {
  using namespace safeops::cuda;
  for (int64_t first = int64_t{blockIdx.x} * kTile; first < count;
       first += int64_t{gridDim.x} * kTile) {
    const Striped tile = Striped::row(kThreads, count - first);  // the last may be partial
    float values[1][kPerThread], factors[1][kPerThread];
    read_broadcast(values, signal, samples, static_cast<uint64_t>(first), tile);
    read_broadcast(factors, window, weights, static_cast<uint64_t>(first), tile);
    for (int x = 0; x < kPerThread; ++x) values[0][x] *= factors[0][x];
    write_tile(out + first, values, tile);
  }
}

#ifdef __CUDACC__
void launch_frames(const float* signal, const Offsets& samples, const float* window,
                   const Offsets& weights, float* out, int64_t count, void* stream) {
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(count / kTile + 1, 65536));
  frames_kernel<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(signal, samples, window,
                                                                            weights, out, count);
}
#endif
