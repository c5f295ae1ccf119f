#include "cuda/upload.h"

namespace safeops::cuda {
namespace {

constexpr int kWords = 480;  // CUDA 11 takes 4 KiB of arguments

struct Parcel {
  uint64_t words[kWords];
};

__global__ void __launch_bounds__(kWords)
    unpack(const __grid_constant__ Parcel parcel, unsigned count, uint64_t* table) {
  if (threadIdx.x < count) table[threadIdx.x] = parcel.words[threadIdx.x];
}

}  // namespace

const void* upload_words(CudaDevice& device, const void* host, int64_t words) {
  uint64_t* const table = device.scratch<uint64_t>(words);
  for (int64_t first = 0; first < words; first += kWords) {
    const auto count = static_cast<unsigned>(lesser<int64_t>(words - first, kWords));
    Parcel parcel{};
    memcpy(parcel.words, static_cast<const uint64_t*>(host) + first, count * sizeof(uint64_t));
    device.stream().launch(unpack, 1, kWords, parcel, count, table + first);
  }
  return table;
}

View CudaDevice::upload(const View& host) {
  if (host.empty()) return host;
  const int64_t bytes = host.count() * host.width();
  if (uint64_t words[kWords]; bytes <= int64_t{sizeof words}) {
    words[(bytes - 1) / 8] = 0;
    memcpy(words, host.data, bytes);
    return View::dense(const_cast<void*>(upload_words(*this, words, ceil_div(bytes, 8))),
                       host.dtype, host.shape);
  }
  const View copy = scratch(host.dtype, host.shape);
  check(cudaMemcpyAsync(copy.data, host.data, bytes, cudaMemcpyDefault, stream_.handle()),
        "copy from the host");
  // Pinned memory is read only when the stream gets there, and the caller may change it.
  check(cudaStreamSynchronize(stream_.handle()), "finish its work");
  return copy;
}

}  // namespace safeops::cuda
