// The prefix sum and the sort, as calls to CUB. Short prefix sums have a one-block kernel instead.
#include "safeops/cuda/cub_calls.h"

#include "safeops/cuda/block.cuh"

// Paddle's library holds another version of CUB, whose symbols must not meet ours.
#define THRUST_CUB_WRAPPED_NAMESPACE safeops_cub
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_scan.cuh>

namespace safeops::cuda {
namespace {

namespace cub = ::safeops_cub::cub;

// CUB is called twice: first to learn how much scratch memory it needs.
template <class Algorithm>
void run_cub(CudaDevice& device, int64_t count, const char* action, const Algorithm& algorithm) {
  if (count > INT32_MAX) fail(ErrorKind::kMemory, "cannot ", action, " ", count, " items at once");
  size_t bytes = 0;
  check(algorithm(nullptr, bytes, static_cast<int>(count)), action);
  void* const scratch = device.scratch<char>(max_of<int64_t>(bytes, 1));
  check(algorithm(scratch, bytes, static_cast<int>(count)), action);
}

constexpr int kScanThreads = 1024, kValuesPerThread = 4;

// A prefix sum of as many values as one block holds in registers, in one launch. CUB's scan takes
// two at any size, because it first resets the state through which its blocks pass on their sums.
__global__ void __launch_bounds__(kScanThreads) scan_in_block(int64_t* values, int count) {
  const int first = threadIdx.x * kValuesPerThread;
  int64_t sums[kValuesPerThread], sum = 0;
  SAFEOPS_UNROLL
  for (int i = 0; i < kValuesPerThread; ++i) {
    sum += first + i < count ? values[first + i] : 0;
    sums[i] = sum;
  }
  const int64_t before = block_prefix_sum<kScanThreads>(sum).before;
  SAFEOPS_UNROLL
  for (int i = 0; i < kValuesPerThread; ++i) {
    if (first + i < count) values[first + i] = before + sums[i];
  }
}

struct EntryOrder {
  template <class Entry>
  SAFEOPS_HD bool operator()(const Entry& a, const Entry& b) const {
    return a.list != b.list ? a.list < b.list : a.outranks(b);
  }
  SAFEOPS_HD bool operator()(const SortedEntry& a, const SortedEntry& b) const { return a < b; }
};

template <class Entry>
void merge_sort(CudaDevice& device, Entry* entries, int64_t count) {
  run_cub(device, count, "sort", [&](void* scratch, size_t& bytes, int items) {
    return cub::DeviceMergeSort::SortKeys(scratch, bytes, entries, items, EntryOrder{},
                                          device.stream().handle());
  });
}

}  // namespace

void inclusive_sum(CudaDevice& device, int64_t* values, int64_t count) {
  if (count < 2) return;
  if (count <= kScanThreads * kValuesPerThread) {
    return device.stream().launch(scan_in_block, 1, kScanThreads, values, static_cast<int>(count));
  }
  run_cub(device, count, "scan", [&](void* scratch, size_t& bytes, int items) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, values, values, items,
                                         device.stream().handle());
  });
}

template <class T>
void sort_entries(CudaDevice& device, ListEntry<T>* entries, int64_t count) {
  merge_sort(device, entries, count);
}

void sort_entries(CudaDevice& device, SortedEntry* entries, int64_t count) {
  merge_sort(device, entries, count);
}

template void sort_entries(CudaDevice&, ListEntry<float>*, int64_t);
template void sort_entries(CudaDevice&, ListEntry<double>*, int64_t);

}  // namespace safeops::cuda
