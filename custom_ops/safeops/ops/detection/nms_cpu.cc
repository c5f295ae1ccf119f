// nms: boxes are ranked and tested one batch at a time, so work stops at top_k.
#include "safeops/base/function_ref.h"
#include "safeops/cpu/device.h"
#include "safeops/kernels/greedy_nms/greedy_nms_cpu.h"
#include "safeops/kernels/topk/topk_cpu.h"
#include "safeops/ops/detection/nms.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kBatch = KeptBoxes<float>::kMaxOffer;

// Writes the indices of up to kBatch boxes from place `first` of the priority order on, and
// returns how many.
using Order = FunctionRef<int64_t(int64_t first, uint32_t* indices)>;

// Each box's category, counted from 0, or -1 if it is dropped.
struct Membership {
  int32_t* category_of;
  std::vector<int64_t> sizes;

  Membership(Device& device, const NmsPlan& plan)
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

// Produces the results. offer(indices, boxes, count) returns a bit for each box that stays.
template <class T, class Offer>
void keep_in_order(Device& device, const NmsPlan& plan, Order order, const Offer& offer) {
  uint32_t* const kept = device.scratch<uint32_t>(plan.limit);
  int64_t total = 0;
  uint32_t indices[kBatch];
  Box<T> boxes[kBatch];
  for (int64_t first = 0, count; total < plan.limit && (count = order(first, indices)) > 0;
       first += count) {
    for (int64_t i = 0; i < count; ++i) boxes[i] = plan.boxes.box_at<T>(indices[i]);
    for (uint64_t bits = offer(indices, boxes, count); bits != 0 && total < plan.limit;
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
void suppress(Device& device, const NmsPlan& plan, Order order) {
  const NmsRule<T> rule{plan.threshold};
  if (!plan.labels.data) {
    KeptBoxes<T> kept(device, plan.limit, rule);
    return keep_in_order<T>(
        device, plan, order,
        [&](uint32_t*, const Box<T>* boxes, int64_t count) { return kept.offer(boxes, count); });
  }

  const Membership members(device, plan);
  std::vector<std::optional<KeptBoxes<T>>> kept(members.sizes.size());
  keep_in_order<T>(device, plan, order, [&](uint32_t* indices, const Box<T>* boxes, int64_t count) {
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t category = members.category_of[indices[i]];
      if (category < 0) continue;
      auto& rivals = kept[category];
      if (!rivals) rivals.emplace(device, lesser(members.sizes[category], plan.limit), rule);
      bits |= rivals->offer(boxes + i, 1) << i;
    }
    return bits;
  });
}

void suppress_in(Device& device, const NmsPlan& plan, Order order) {
  (plan.dtype == DType::kFloat32 ? suppress<float> : suppress<double>)(device, plan, order);
}

template <class Score>
void suppress_by_score(Device& device, const NmsPlan& plan) {
  Ranking<Score> ranking(device, 1, plan.count, plan.count);
  ranking.select_with_nan(reinterpret_cast<const Score*>(plan.scores.data));
  suppress_in(device, plan, [&](int64_t first, uint32_t* indices) {
    const int64_t count = lesser(kBatch, ranking.size() - first);
    const auto* const entries = ranking.read(first, count);
    for (int64_t i = 0; i < count; ++i) indices[i] = entries[i].index;
    return count;
  });
}

}  // namespace

void CpuDevice::nms(const NmsPlan& plan) {
  if (plan.scores.dtype == DType::kFloat32) return suppress_by_score<float>(*this, plan);
  if (plan.scores.dtype == DType::kFloat64) return suppress_by_score<double>(*this, plan);
  suppress_in(*this, plan, [&](int64_t first, uint32_t* indices) {
    const int64_t count = lesser(kBatch, plan.count - first);
    for (int64_t i = 0; i < count; ++i) indices[i] = static_cast<uint32_t>(first + i);
    return count;
  });
}

}  // namespace safeops::cpu
