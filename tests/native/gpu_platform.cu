// A real GPU. The "checked" variant allocates exact, garbage-filled buffers and waits after each
// op. The "timed" one reuses buffers and does not wait, as a framework's allocator would.
#include "native/platform.h"

#include <cstdio>
#include <map>

#include "safeops/cuda/device.h"

namespace safeops::testing {
namespace {

using cuda::check;

bool timed = false;
std::map<void*, int64_t> sizes;
std::multimap<int64_t, void*> spare;

// Not ordered with the default stream, so that work queued there by mistake gives wrong results.
cudaStream_t checked_stream() {
  static const cudaStream_t created = [] {
    cudaStream_t handle;
    check(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), "create a stream");
    return handle;
  }();
  return created;
}

// Timed work shares the default stream with PyTorch, which makes its inputs.
cudaStream_t stream() { return timed ? nullptr : checked_stream(); }

}  // namespace

std::unique_ptr<Device> open_device(Memory& memory, const char* op) {
  return std::make_unique<cuda::GuardedDevice>(memory, 0, stream(), op);
}

void* allocate(int64_t bytes) {
  if (const auto reused = spare.extract(bytes)) return reused.mapped();
  void* data = nullptr;
  if (bytes == 0) return nullptr;
  if (const cudaError_t status = cudaMalloc(&data, bytes); status != cudaSuccess) {
    if (cudaGetLastError() != cudaErrorMemoryAllocation) {
      fprintf(stderr, "the GPU has failed earlier: %s\n", cudaGetErrorString(status));
    }
    return nullptr;
  }
  sizes[data] = bytes;
  if (!timed && cudaMemsetAsync(data, 0xa5, bytes, stream()) != cudaSuccess) return nullptr;
  return data;
}

void release(void* data) {
  if (!data) return;
  if (timed) return void(spare.emplace(sizes[data], data));
  sizes.erase(data);
  cudaFree(data);
}

// Failures are sticky, so the next op reports them.
void transfer(void* to, const void* from, int64_t bytes) {
  cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream());
  cudaStreamSynchronize(stream());
}

void finish() {
  if (!timed) check(cudaStreamSynchronize(stream()), "finish its work");
}

extern "C" void safeops_select(const char* variant) {
  for (const auto& [bytes, data] : spare) cudaFree(data);
  spare.clear();
  timed = std::string(variant) == "timed";
}

}  // namespace safeops::testing
