// The nms op on the CPU. Boxes go from top-k to greedy NMS one batch at a time, so work stops as
// soon as top_k boxes are kept. Each category has a GreedyNms of its own. nms_cuda.cu is the GPU's
// version.
#include "safeops/base/function_ref.h"
#include "safeops/cpu/device.h"
#include "safeops/kernels/greedy_nms/greedy_nms_cpu.h"
#include "safeops/kernels/topk/topk_cpu.h"
#include "safeops/ops/detection/nms.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kBatch = GreedyNms<float>::kMaxBatch;

// Writes the indices of up to kBatch boxes from place `first` of the priority order on, and
// returns how many.
using Order = FunctionRef<int64_t(int64_t first, uint32_t* indices)>;

// Each box's category, counted from 0, or -1 if it is dropped.
struct BoxCategories {
  int32_t* category_of;
  std::vector<int64_t> sizes;

  BoxCategories(Device& device, const NmsPlan& plan)
      : category_of(device.scratch<int32_t>(plan.count)) {
    std::vector<int64_t> present;
    Categories categories = plan.categories;
    if (categories.count == 0) {
      present.resize(plan.count);
      for (int64_t i = 0; i < plan.count; ++i) present[i] = plan.labels.at<int64_t>(i, 0);
      categories = as_categories(present);
    }
    sizes.resize(categories.count);
    for (int64_t i = 0; i < plan.count; ++i) {
      category_of[i] = static_cast<int32_t>(categories.find(plan.labels.at<int64_t>(i, 0)));
      if (category_of[i] >= 0) ++sizes[category_of[i]];
    }
  }
};

// Produces the results. filter(indices, boxes, count) returns a bit for each box that stays.
template <class T, class Filter>
void keep_in_order(Device& device, const NmsPlan& plan, Order order, const Filter& filter) {
  uint32_t* const kept = device.scratch<uint32_t>(plan.limit);
  int64_t total = 0;
  uint32_t indices[kBatch];
  Box<T> boxes[kBatch];
  for (int64_t first = 0, count; total < plan.limit && (count = order(first, indices)) > 0;
       first += count) {
    for (int64_t i = 0; i < count; ++i) boxes[i] = plan.boxes.box_at<T>(indices[i]);
    for (uint64_t bits = filter(indices, boxes, count); bits != 0 && total < plan.limit;
         bits &= bits - 1) {
      kept[total++] = indices[__builtin_ctzll(bits)];
    }
  }
  const auto results = NmsResults::allocate(device, plan, [&] { return total; });
  std::copy_n(kept, total, results.indices);
  std::fill_n(results.indices + total, results.size - total, NmsResults::kPadding);
  if (results.count) *results.count = static_cast<int32_t>(total);
}

template <class T>
void run_nms(Device& device, const NmsPlan& plan, Order order) {
  const NmsRule<T> rule{plan.threshold};
  if (!plan.labels.data) {
    GreedyNms<T> kept(device, plan.limit, rule);
    return keep_in_order<T>(device, plan, order,
                            [&](uint32_t*, const Box<T>* boxes, int64_t count) {
                              return kept.add_candidates(boxes, count);
                            });
  }

  const BoxCategories members(device, plan);
  std::vector<std::optional<GreedyNms<T>>> kept(members.sizes.size());
  keep_in_order<T>(device, plan, order, [&](uint32_t* indices, const Box<T>* boxes, int64_t count) {
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t category = members.category_of[indices[i]];
      if (category < 0) continue;
      auto& category_nms = kept[category];
      if (!category_nms)
        category_nms.emplace(device, min_of(members.sizes[category], plan.limit), rule);
      bits |= category_nms->add_candidates(boxes + i, 1) << i;
    }
    return bits;
  });
}

void run_in_order(Device& device, const NmsPlan& plan, Order order) {
  (plan.dtype == DType::kFloat32 ? run_nms<float> : run_nms<double>)(device, plan, order);
}

template <class Score>
void run_by_score(Device& device, const NmsPlan& plan) {
  TopK<Score> top_k(device, 1, plan.count, plan.count);
  top_k.select_with_nan(reinterpret_cast<const Score*>(plan.scores.data));
  run_in_order(device, plan, [&](int64_t first, uint32_t* indices) {
    const int64_t count = min_of(kBatch, top_k.size() - first);
    const auto* const entries = top_k.read(first, count);
    for (int64_t i = 0; i < count; ++i) indices[i] = entries[i].index;
    return count;
  });
}

}  // namespace

void CpuDevice::nms(const NmsPlan& plan) {
  if (plan.scores.dtype == DType::kFloat32) return run_by_score<float>(*this, plan);
  if (plan.scores.dtype == DType::kFloat64) return run_by_score<double>(*this, plan);
  run_in_order(*this, plan, [&](int64_t first, uint32_t* indices) {
    const int64_t count = min_of(kBatch, plan.count - first);
    for (int64_t i = 0; i < count; ++i) indices[i] = static_cast<uint32_t>(first + i);
    return count;
  });
}

}  // namespace safeops::cpu
