// The emulated device: its memory, its one stream, and counts of what was asked of it.
#include "native/platform.h"

#include <sanitizer/asan_interface.h>

#include "cuda/device.h"
#include "native/host_memory.h"
#include "scheduler.h"

namespace emulator {
namespace {

const auto kStream = reinterpret_cast<cudaStream_t>(0x5afe);

safeops::testing::HostMemory memory;
std::map<void*, size_t> guarded;  // poisoned except during device work, so the host cannot peek
Order order = Order::kForward;
int max_blocks = INT32_MAX;

struct Counters {
  int64_t launches, waits;
  int64_t launches_until_failure;  // 0 for never
  int64_t allocated_bytes, barriers;
} counters;

void with_device_memory(Body body) {
  for (const auto& [data, bytes] : guarded) ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  body();
  for (const auto& [data, bytes] : guarded) ASAN_POISON_MEMORY_REGION(data, bytes);
}

void require_stream(cudaStream_t stream) {
  if (stream != kStream) die("work was queued on another stream than the caller's");
}

}  // namespace

cudaError_t run_as_kernel(cudaStream_t stream, Body body) {
  require_stream(stream);
  if (counters.launches_until_failure > 0 && --counters.launches_until_failure == 0) {
    return cudaErrorInvalidConfiguration;
  }
  ++counters.launches;
  with_device_memory(body);
  return cudaSuccess;
}

cudaError_t launch(dim3 grid, dim3 block, cudaStream_t stream, Body kernel) {
  if (grid.x == 0 || grid.x > static_cast<unsigned>(max_blocks) || block.x * block.y > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  return run_as_kernel(stream, [&] { counters.barriers += run_grid(grid, block, order, kernel); });
}

extern "C" Counters* safeops_counters() { return &counters; }

// A tiny grid limit makes every kernel loop over its tasks.
extern "C" void safeops_select(const char* variant) {
  const std::string name = variant;
  order = name == "forward"    ? Order::kForward
          : name == "backward" ? Order::kBackward
                               : Order::kShuffled;
  max_blocks = order == Order::kShuffled ? 3 : INT32_MAX;
}

}  // namespace emulator

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  return *value = emulator::max_blocks, cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  emulator::require_stream(stream);
  return ++emulator::counters.waits, cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  emulator::require_stream(stream);
  return safeops::testing::transfer(to, from, bytes), cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int byte, size_t bytes, cudaStream_t stream) {
  return emulator::run_as_kernel(stream, [&] { memset(data, byte, bytes); });
}

namespace safeops::testing {

std::unique_ptr<Device> open_device(Memory& memory) {
  return std::make_unique<cuda::CudaDevice>(memory, emulator::kStream);
}

void* allocate(int64_t bytes) {
  void* const data = emulator::memory.allocate(bytes);
  emulator::counters.allocated_bytes += bytes;
  if (data && bytes < int64_t{HostMemory::kHuge}) {
    emulator::guarded[data] = bytes;
    ASAN_POISON_MEMORY_REGION(data, bytes);
  }
  return data;
}

void release(void* data) {
  emulator::guarded.erase(data);
  emulator::memory.release(data);
}

void transfer(void* to, const void* from, int64_t bytes) {
  emulator::with_device_memory([&] { memcpy(to, from, bytes); });
}

void finish() {}

}  // namespace safeops::testing
