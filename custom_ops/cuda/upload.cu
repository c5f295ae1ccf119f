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

}  // namespace safeops::cuda
