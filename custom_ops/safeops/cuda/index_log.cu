// The host's side of deferred index checks: it allocates each GPU's log and raises its entry. The
// side that writes the log is CheckedAxis in kernels/gather_scatter/gather_scatter_cuda.cu.
#include "safeops/cuda/index_log.h"

#include <map>
#include <mutex>

#include "safeops/cuda/runtime.h"

namespace safeops::cuda {
namespace {

// Never freed: a captured graph may write to its log for as long as the process lives.
std::mutex logs_mutex;
auto& logs = *new std::map<int, IndexLog*>;
unsigned last_generation = 0;

IndexLog* allocate_log() {
  // Capture forbids allocating unless the thread declares that the graph does not depend on it.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode), "allow an allocation");
  void* memory = nullptr;
  const cudaError_t status = cudaHostAlloc(&memory, sizeof(IndexLog), cudaHostAllocMapped);
  cudaThreadExchangeStreamCaptureMode(&mode);
  check(status, "allocate the log of bad indices");
  return new (memory) IndexLog{++last_generation, 0, nullptr, 0, 0, 0, nullptr, 0};
}

}  // namespace

IndexLog* IndexLog::open(int device) {
  const std::lock_guard lock(logs_mutex);
  if (!logs.count(device)) logs.emplace(device, allocate_log());
  return logs[device];
}

void IndexLog::raise_if_filled(int device) {
  const std::lock_guard lock(logs_mutex);
  const auto found = logs.find(device);
  if (found == logs.end()) return;
  IndexLog& log = *found->second;
  if (!__atomic_load_n(&log.is_filled, __ATOMIC_ACQUIRE)) return;

  // Wait before emptying the log, or the threads of the same kernel that are still running would
  // fill it again.
  check(cudaDeviceSynchronize(), "finish its work");
  const IndexLog entry = log;
  log.is_filled = 0;
  __atomic_store_n(&log.generation, ++last_generation, __ATOMIC_RELEASE);
  if (entry.argument) {
    fail(ErrorKind::kEarlierIndex, "in an earlier ", entry.op, " on GPU ", device, ", ",
         entry.argument, " had to lie in [", entry.first, ", ", entry.size, "), got ",
         entry.position);
  }
  fail(ErrorKind::kEarlierIndex, "an earlier ", entry.op, " on GPU ", device, " skipped index ",
       entry.position, ", which is out of range for axis ", entry.axis, " of size ", entry.size);
}

void IndexLog::wait_and_raise(FunctionRef<cudaStream_t(int)> stream_of) {
  const auto opened = [] {
    const std::lock_guard lock(logs_mutex);
    return logs;
  }();
  for (const auto& [device, log] : opened) {
    const DeviceGuard guard(device);
    cudaStreamCaptureStatus capture;
    check(cudaStreamIsCapturing(stream_of(device), &capture), "tell whether it is capturing");
    if (capture != cudaStreamCaptureStatusNone) {
      fail(ErrorKind::kDevice, "cannot wait for GPU ", device,
           " during graph capture. Call it after a replay");
    }
    check(cudaDeviceSynchronize(), "finish its work");
    raise_if_filled(device);
  }
}

}  // namespace safeops::cuda
