// Host-to-device copies. Small data travels in chunks as the argument of a kernel that stores it,
// because CUDA copies arguments at the launch: nothing waits, and a captured graph keeps them.
#include "safeops/cuda/upload.h"

namespace safeops::cuda {
namespace {

constexpr int kWords = 480;  // CUDA 11 takes 4 KiB of arguments

struct ArgumentChunk {
  uint64_t words[kWords];
};

__global__ void __launch_bounds__(kWords)
    unpack(const __grid_constant__ ArgumentChunk chunk, unsigned count, uint64_t* table) {
  if (threadIdx.x < count) table[threadIdx.x] = chunk.words[threadIdx.x];
}

// The caller may change or free the host's memory once this returns.
void* copy_bytes(CudaDevice& device, const void* host, int64_t bytes) {
  const cudaStream_t stream = device.stream().handle();
  cudaPointerAttributes source;
  check(cudaPointerGetAttributes(&source, host), "tell whether memory is pinned");
  char* const copy = device.scratch<char>(bytes);
  check(cudaMemcpyAsync(copy, host, bytes, cudaMemcpyDefault, stream), "copy from the host");
  // CUDA has staged pageable memory by now, but reads any other only when the stream gets there.
  if (source.type != cudaMemoryTypeUnregistered) {
    check(cudaStreamSynchronize(stream), "finish its work");
  }
  return copy;
}

}  // namespace

void* upload_bytes(CudaDevice& device, const void* host, int64_t bytes) {
  uint64_t* const table = device.scratch<uint64_t>(ceil_div(bytes, sizeof(uint64_t)));
  for (int64_t done = 0; done < bytes; done += sizeof(ArgumentChunk)) {
    const int64_t size = min_of<int64_t>(bytes - done, sizeof(ArgumentChunk));
    ArgumentChunk chunk{};
    memcpy(chunk.words, static_cast<const char*>(host) + done, size);
    const auto words = static_cast<unsigned>(ceil_div(size, sizeof(uint64_t)));
    device.stream().launch(unpack, 1, kWords, chunk, words, table + done / sizeof(uint64_t));
  }
  return table;
}

View CudaDevice::upload(const View& host) {
  if (host.empty()) return host;
  const int64_t bytes = host.count() * host.width();
  // A captured copy would read the host's memory again at each replay, when it may be gone.
  const bool is_argument = bytes <= int64_t{sizeof(ArgumentChunk)} || is_capturing();
  void* const data = (is_argument ? upload_bytes : copy_bytes)(*this, host.data, bytes);
  const View copy = View::dense(data, host.dtype, host.shape);
  known_.note_copy(host, copy);
  return copy;
}

}  // namespace safeops::cuda
