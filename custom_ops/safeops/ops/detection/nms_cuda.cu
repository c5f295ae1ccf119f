// nms: rank, line the boxes up, suppress, and write the indices. A result of variable size costs
// one wait for the count, and a fixed shape none.
#include "safeops/ops/detection/nms.h"

#include "safeops/cuda/upload.h"
#include "safeops/kernels/greedy_nms/greedy_nms_cuda.h"
#include "safeops/kernels/topk/topk_cuda.cuh"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;

// The input in priority order.
template <class T>
struct Lineup {
  Box<T>* boxes;
  uint8_t* usable;
  int64_t* labels;
  uint32_t* indices;
};

// `entries` is null for input order.
template <class T, class Score>
__global__ void __launch_bounds__(kThreads)
    line_up(Matrix boxes, Matrix labels, Categories categories, const ListEntry<Score>* entries,
            int64_t count, Lineup<T> lineup) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t slot = task * kThreads + threadIdx.x;
    if (slot >= count) return;
    const uint32_t index = entries ? entries[slot].index : static_cast<uint32_t>(slot);
    lineup.indices[slot] = index;
    lineup.boxes[slot] = boxes.box_at<T>(index);
    bool listed = true;
    if (labels.data) {
      const int64_t label = lineup.labels[slot] = labels.at<int64_t>(index, 0);
      listed = categories.count == 0 || categories.find(label) >= 0;
    }
    lineup.usable[slot] = listed;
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
    entries = rank_lists<Score>(device, list, 1, count);
  }
  Categories categories = plan.categories;
  if (categories.count > 0) categories.labels = upload(device, categories.labels, categories.count);
  const Lineup<T> lineup{device.scratch<Box<T>>(count), device.scratch<uint8_t>(count),
                         plan.labels.data ? device.scratch<int64_t>(count) : nullptr,
                         device.scratch<uint32_t>(count)};
  device.stream().launch(line_up<T, Score>, ceil_div(count, kThreads), kThreads, plan.boxes,
                         plan.labels, categories, entries, count, lineup);

  const NmsRule<T> rule{plan.threshold};
  const NmsProblem<T> problem{1,          count, lineup.boxes, lineup.usable, lineup.labels,
                              plan.limit, rule};
  const NmsResult<T> kept = suppress<T>(device, problem, [](const NmsResult<T>&, int64_t) {});

  const auto results = NmsResults::allocate(device, plan, [&] {
    int32_t total;
    device.read(kept.counts, &total, sizeof total);
    return int64_t{total};
  });
  device.stream().launch(write_indices, ceil_div(results.size, kThreads), kThreads, kept.slots,
                         kept.counts, lineup.indices, results);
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
