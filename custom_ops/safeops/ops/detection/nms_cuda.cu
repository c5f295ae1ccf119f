// The nms op on CUDA: sort the scores, gather the boxes in that order, run greedy NMS, and write
// the indices. A result of variable size costs one wait for the count, and a fixed shape costs
// none. nms_cpu.cc is the CPU's version.
#include "safeops/ops/detection/nms.h"

#include "safeops/cuda/upload.h"
#include "safeops/kernels/greedy_nms/greedy_nms_cuda.h"
#include "safeops/kernels/topk/topk_cuda.cuh"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;

// The input in priority order.
template <class T>
struct SortedBoxes {
  Box<T>* boxes;
  uint8_t* usable;
  int64_t* labels;
  uint32_t* indices;
};

// `entries` is null for input order.
template <class T, class Score>
__global__ void __launch_bounds__(kThreads)
    gather_in_order(Matrix boxes, Matrix labels, Categories categories,
                    const ListEntry<Score>* entries, int64_t count, SortedBoxes<T> sorted) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t slot = task * kThreads + threadIdx.x;
    if (slot >= count) return;
    const uint32_t index = entries ? entries[slot].index : static_cast<uint32_t>(slot);
    sorted.indices[slot] = index;
    sorted.boxes[slot] = boxes.box_at<T>(index);
    bool is_wanted = true;
    if (labels.data) {
      const int64_t label = sorted.labels[slot] = labels.at<int64_t>(index, 0);
      is_wanted = categories.count == 0 || categories.find(label) >= 0;
    }
    sorted.usable[slot] = is_wanted;
  }
}

__global__ void __launch_bounds__(kThreads)
    write_indices(const int32_t* slots, const int32_t* count, const uint32_t* indices,
                  NmsResults results) {
  const int32_t kept = *count;
  SAFEOPS_FOR_TASKS(task, ceil_div(results.size, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i >= results.size) return;
    results.indices[i] = i < kept ? int64_t{indices[slots[i]]} : NmsResults::kPadding;
    if (i == 0 && results.count) *results.count = kept;
  }
}

template <class T, class Score>
void run_nms(CudaDevice& device, const NmsPlan& plan) {
  const int64_t count = plan.count;
  const ListEntry<Score>* entries = nullptr;
  if (plan.scores.data) {
    const auto size = static_cast<uint32_t>(count);
    const OneList<Score> list{reinterpret_cast<const Score*>(plan.scores.data), size, size};
    entries = top_k_sorted<Score>(device, list, 1, count);
  }
  Categories categories = plan.categories;
  if (categories.count > 0) categories.labels = upload(device, categories.labels, categories.count);
  const SortedBoxes<T> sorted{device.scratch<Box<T>>(count), device.scratch<uint8_t>(count),
                              plan.labels.data ? device.scratch<int64_t>(count) : nullptr,
                              device.scratch<uint32_t>(count)};
  device.stream().launch(gather_in_order<T, Score>, ceil_div(count, kThreads), kThreads, plan.boxes,
                         plan.labels, categories, entries, count, sorted);

  const NmsRule<T> rule{plan.threshold};
  const NmsProblem<T> problem{1,          count, sorted.boxes, sorted.usable, sorted.labels,
                              plan.limit, rule};
  const NmsResult<T> kept = greedy_nms<T>(device, problem, [](const NmsResult<T>&, int64_t) {});

  const auto results = NmsResults::allocate(device, plan, [&] {
    int32_t total;
    device.read(kept.counts, &total, sizeof total);
    return int64_t{total};
  });
  device.stream().launch(write_indices, ceil_div(results.size, kThreads), kThreads, kept.slots,
                         kept.counts, sorted.indices, results);
}

template <class T>
void run_nms(CudaDevice& device, const NmsPlan& plan) {
  plan.scores.dtype == DType::kFloat64 ? run_nms<T, double>(device, plan)
                                       : run_nms<T, float>(device, plan);
}

}  // namespace

void CudaDevice::nms(const NmsPlan& plan) {
  plan.dtype == DType::kFloat32 ? run_nms<float>(*this, plan) : run_nms<double>(*this, plan);
}

}  // namespace safeops::cuda
