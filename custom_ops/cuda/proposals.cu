// generate_proposals for the whole batch at once: rank, decode, suppress, and one wait for the
// counts, which size the results.
#include "core/proposals.h"

#include <limits>
#include <vector>

#include "cuda/nms.h"
#include "cuda/ranking.cuh"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;

template <class T>
struct ImageScores {
  ProposalLevel level;

  __device__ ScoreList<T> operator()(int64_t image) const {
    return {level.scores_of<T>(image), static_cast<uint32_t>(level.anchors_per_cell),
            static_cast<uint32_t>(level.cells), static_cast<uint32_t>(level.pre_nms_limit)};
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    decode(const __grid_constant__ ProposalPlan plan, const ListEntry<T>* entries, int64_t count,
           Box<T>* boxes, T* scores, uint8_t* usable) {
  const ProposalLevel& level = plan.level;
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i >= count) return;
    const ListEntry<T> entry = entries[i];
    Box<T> box{};
    bool fits = false;
    if (entry.key != kNanKey<T>) {
      const auto anchors = static_cast<uint32_t>(level.anchors_per_cell);
      const int64_t cell = entry.index / anchors, anchor = entry.index % anchors;
      scores[i] = level.scores_of<T>(entry.list)[anchor * level.cells + cell];
      fits = decode_proposal(plan, entry.list, cell, anchor, box);
    }
    boxes[i] = box;
    usable[i] = fits;
  }
}

// One block per image moves its kept boxes behind those of the images before it.
template <class T>
__global__ void __launch_bounds__(kThreads)
    pack(NmsProblem<T> problem, NmsResult<T> kept, const T* scores, int least, Box<T>* out_boxes,
         T* out_scores, int32_t* out_counts) {
  SAFEOPS_FOR_TASKS(image, problem.lists) {
    int64_t share = 0;
    for (int64_t i = threadIdx.x; i < image; i += kThreads) share += greater(kept.counts[i], least);
    const int64_t first = block_prefix_sum<kThreads>(share).total;
    const int32_t count = kept.counts[image];
    if (threadIdx.x == 0) out_counts[image] = greater(count, least);
    for (int64_t i = threadIdx.x; i < greater(count, least); i += kThreads) {
      const int64_t source = image * problem.limit + i;
      out_boxes[first + i] = i < count ? kept.boxes[source] : Box<T>{};
      out_scores[first + i] = i < count ? scores[image * problem.slots + kept.slots[source]] : 0;
    }
  }
}

template <class T>
void generate(CudaDevice& device, const ProposalPlan& plan) {
  const ProposalOptions& options = plan.options;
  const int64_t slots = plan.level.pre_nms_limit, count = plan.images * slots;
  const auto* entries = rank_lists<T>(device, ImageScores<T>{plan.level}, plan.images, slots);

  Box<T>* const boxes = device.scratch<Box<T>>(count);
  T* const scores = device.scratch<T>(count);
  uint8_t* const usable = device.scratch<uint8_t>(count);
  device.stream().launch(decode<T>, ceil_div(count, kThreads), kThreads, plan, entries, count,
                         boxes, scores, usable);

  const T threshold =
      options.nms_thresh > 0 ? options.nms_thresh : std::numeric_limits<T>::infinity();
  const NmsProblem<T> problem{
      plan.images,      slots,     boxes,       usable,
      plan.level.limit, threshold, options.eta, static_cast<T>(options.pixel_offset)};
  const NmsResult<T> kept = suppress(device, problem);

  std::vector<int32_t> counts(plan.images);
  device.read(kept.counts, counts.data(), plan.images * sizeof(int32_t));
  const int least = options.pad_empty;
  int64_t rows = 0;
  for (int32_t kept_count : counts) rows += greater(kept_count, least);
  const ProposalResults results(device, plan.dtype, rows, plan.images);
  device.stream().launch(pack<T>, plan.images, kThreads, problem, kept, scores, least,
                         reinterpret_cast<Box<T>*>(results.rois.data),
                         reinterpret_cast<T*>(results.scores.data),
                         reinterpret_cast<int32_t*>(results.counts.data));
}

}  // namespace

void CudaDevice::generate_proposals(const ProposalPlan& plan) {
  plan.dtype == DType::kFloat32 ? generate<float>(*this, plan) : generate<double>(*this, plan);
}

}  // namespace safeops::cuda
