// The FPN ops on the CPU. distribute_fpn_proposals is a counting sort by level, and
// collect_fpn_proposals is a top-k followed by a counting sort by image. fpn_cuda.cu is the GPU's
// version.
#include "safeops/cpu/device.h"
#include "safeops/cpu/simd.h"
#include "safeops/kernels/topk/topk_cpu.h"
#include "safeops/ops/detection/fpn.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kLevelBatch = 64;

template <class T>
void distribute(const DistributePlan& plan) {
  const DistributeOptions options = plan.options;
  const Matrix rois = plan.rois;
  // Until a row has its position, that slot holds its level.
  auto* const positions = reinterpret_cast<int32_t*>(plan.positions.data);
  auto* const counts = reinterpret_cast<int32_t*>(plan.counts.data);
  auto* const bounds = reinterpret_cast<int32_t*>(plan.bounds.data);
  const int64_t images = plan.images.count;
  for (int64_t first = 0; first < plan.rows; first += kLevelBatch) {
    const int64_t count = min_of(kLevelBatch, plan.rows - first);
    Box<T> boxes[kLevelBatch];
    for (int64_t i = 0; i < count; ++i) boxes[i] = rois.box_at<T>(first + i);
    dispatch([&boxes, count, options, levels = positions + first](auto) {
      for (int64_t i = 0; i < count; ++i) levels[i] = options.level_of(boxes[i]);
    });
  }
  for (int64_t image = 0, row = 0; image < images; ++image) {
    for (; row < plan.images.ends[image]; ++row) ++counts[positions[row] * images + image];
  }

  // bounds[level + 1] starts as the level's first position, and each row advances it.
  bounds[0] = 0;
  for (int level = 0, before = 0; level < options.levels(); ++level) {
    bounds[level + 1] = before;
    for (int64_t image = 0; image < images; ++image) before += counts[level * images + image];
  }
  auto* const joined = reinterpret_cast<Box<T>*>(plan.joined.data);
  for (int64_t row = 0; row < plan.rows; ++row) {
    const int32_t position = bounds[positions[row] + 1]++;
    positions[row] = position;
    joined[position] = rois.box_at<T>(row);
  }
}

template <class T>
void collect(Device& device, const CollectPlan& plan) {
  const int64_t wanted = plan.best.shape[0];
  TopK<T> top_k(device, 1, plan.scores.shape[0], wanted);
  top_k.select_with_nan(reinterpret_cast<const T*>(plan.scores.data));
  const auto* const entries = top_k.read(0, wanted);

  auto* const counts = reinterpret_cast<int32_t*>(plan.counts.data);
  int32_t* const images = device.scratch<int32_t>(wanted);
  for (int64_t i = 0; i < wanted; ++i) {
    images[i] = static_cast<int32_t>(plan.rois.image_of(entries[i].index));
    ++counts[images[i]];
  }
  int32_t* const next = device.scratch<int32_t>(plan.rois.images);
  for (int32_t image = 0, before = 0; image < plan.rois.images; before += counts[image++]) {
    next[image] = before;
  }
  auto* const best = reinterpret_cast<Box<T>*>(plan.best.data);
  for (int64_t i = 0; i < wanted; ++i) best[next[images[i]]++] = plan.rois.at<T>(entries[i].index);
}

}  // namespace

void CpuDevice::distribute_proposals(const DistributePlan& plan) {
  plan.joined.dtype == DType::kFloat32 ? distribute<float>(plan) : distribute<double>(plan);
}

void CpuDevice::collect_proposals(const CollectPlan& plan) {
  plan.best.dtype == DType::kFloat32 ? collect<float>(*this, plan) : collect<double>(*this, plan);
}

}  // namespace safeops::cpu
