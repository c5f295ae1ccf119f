// The proposal ops on CUDA. generate_proposals_cpu.cc is the CPU's version.
//
// Each step takes every image and level at once: top-k, decoding, greedy NMS, and packing the
// results. List number image * levels + level holds the candidates of one level of one image.
// Results of variable size cost one wait for the counts, and fixed shapes cost none.
#include "safeops/ops/detection/generate_proposals.h"

#include "safeops/base/search.h"
#include "safeops/cuda/upload.h"
#include "safeops/kernels/greedy_nms/greedy_nms_cuda.h"
#include "safeops/kernels/topk/topk_cuda.cuh"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;

template <class T>
struct LevelScores {
  const ProposalLevel* levels;
  int64_t level_count, longest;

  __device__ ScoreList<T> operator()(int64_t list) const {
    const ProposalLevel& level = levels[list % level_count];
    return {level.scores_of<T>(list / level_count), static_cast<uint32_t>(level.anchors_per_cell),
            static_cast<uint32_t>(level.cells), static_cast<uint32_t>(level.pre_nms_limit)};
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    decode(const __grid_constant__ ProposalPlan plan, const ListEntry<T>* entries, int64_t count,
           Box<T>* boxes, T* scores, uint8_t* usable) {
  const auto levels = static_cast<uint32_t>(plan.level_count);
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i >= count) return;
    const ListEntry<T> entry = entries[i];
    Box<T> box{};
    bool fits = false;
    if (entry.key != kNanKey<T>) {
      const int64_t image = entry.list / levels;
      const auto candidate =
          Candidate<T>::read(plan.levels[entry.list % levels], image, entry.index);
      scores[i] = candidate.score;
      fits = Decoder<T>(plan, image).decode(candidate.anchor, candidate.delta, box);
    }
    boxes[i] = box;
    usable[i] = fits;
  }
}

// The boxes that NMS has kept in each list, from which an image's result is merged.
template <class T>
struct LevelProposals {
  NmsResult<T> kept;
  const ListEntry<T>* entries;
  int64_t levels, slots, list_limit, image_limit;
  int least;  // 1 if a list without boxes gives an all-zero one

  __device__ int count(int64_t list) const { return max_of(kept.counts[list], least); }

  // The number of boxes in lists [first, last).
  __device__ int64_t count(int64_t first, int64_t last) const {
    int64_t total = 0;
    for (int64_t list = first; list < last; ++list) total += count(list);
    return total;
  }

  __device__ int64_t count_of_image(int64_t image) const {
    return count(image * levels, (image + 1) * levels);
  }

  // Where a kept box is among all candidates.
  __device__ int64_t source(int64_t list, int64_t place) const {
    return list * slots + kept.slots[list * list_limit + place];
  }

  __device__ RankKey<T> key(int64_t list, int64_t place) const {
    return place < kept.counts[list] ? entries[source(list, place)].key : rank_key(T{0});
  }

  // How many boxes of the image's other lists go before one of this list with this key.
  __device__ int64_t rivals_ahead(int64_t list, RankKey<T> own) const {
    const int64_t first = list - list % levels;
    int64_t ahead = 0;
    for (int64_t other = first; other < first + levels; ++other) {
      if (other == list) continue;
      ahead += count_leading(count(other), [&](int64_t place) {
        const RankKey<T> rival = key(other, place);
        return rival < own || (rival == own && other < list);
      });
    }
    return ahead;
  }
};

// Closes each list whose next candidate cannot reach the output. Writes nothing that it reads.
template <class T>
__global__ void __launch_bounds__(kThreads)
    close_lists(LevelProposals<T> proposals, int64_t lists, int64_t next_slot) {
  SAFEOPS_FOR_TASKS(task, ceil_div(lists, kThreads)) {
    const int64_t list = task * kThreads + threadIdx.x;
    if (list >= lists) return;
    const RankKey<T> next = proposals.entries[list * proposals.slots + next_slot].key;
    const int own = proposals.kept.counts[list];
    // A list without boxes goes on, since only its end shows whether it gives an all-zero one.
    const bool too_late =
        own > 0 && own + proposals.rivals_ahead(list, next) > proposals.image_limit;
    if (next == kNanKey<T> || too_late) proposals.kept.closed[list] = 1;
  }
}

// The number of boxes of all images before this one. The whole block must call it.
template <class T>
__device__ int64_t rows_before(const LevelProposals<T>& proposals, int64_t image) {
  int64_t share = 0;
  for (int64_t earlier = threadIdx.x; earlier < image; earlier += kThreads) {
    share += min_of(proposals.count_of_image(earlier), proposals.image_limit);
  }
  return block_prefix_sum<kThreads>(share).total;
}

// Each thread finds the place of one box in the results. `rows_per_image` is as in ProposalResults.
template <class T>
__global__ void __launch_bounds__(kThreads)
    pack(LevelProposals<T> proposals, int64_t lists, const T* scores, int64_t rows_per_image,
         Box<T>* out_boxes, T* out_scores, int32_t* out_counts) {
  const int64_t tasks_per_list = ceil_div(proposals.list_limit, kThreads);
  SAFEOPS_FOR_TASKS(task, lists * tasks_per_list) {
    const int64_t list = task / tasks_per_list, image = list / proposals.levels;
    const int64_t place = task % tasks_per_list * kThreads + threadIdx.x;
    const int64_t first_row =
        rows_per_image > 0 ? image * rows_per_image : rows_before(proposals, image);

    const int64_t total = proposals.count_of_image(image);
    if (place == 0 && list % proposals.levels == 0) {
      out_counts[image] = static_cast<int32_t>(min_of(total, proposals.image_limit));
    }
    if (place >= proposals.count(list)) continue;
    const int64_t row = place + (total > proposals.image_limit
                                     ? proposals.rivals_ahead(list, proposals.key(list, place))
                                     : proposals.count(image * proposals.levels, list));
    if (row >= proposals.image_limit) continue;
    const bool real = place < proposals.kept.counts[list];
    out_boxes[first_row + row] =
        real ? proposals.kept.boxes[list * proposals.list_limit + place] : Box<T>{};
    out_scores[first_row + row] = real ? scores[proposals.source(list, place)] : 0;
  }
}

// The number of boxes of all images. Waits for the device.
int64_t count_rows(CudaDevice& device, const ProposalPlan& plan, const int32_t* list_counts) {
  std::vector<int32_t> counts(plan.images * plan.level_count);
  device.read(list_counts, counts.data(), counts.size() * sizeof(int32_t));
  int64_t rows = 0;
  for (int64_t image = 0; image < plan.images; ++image) {
    int64_t total = 0;
    for (int64_t level = 0; level < plan.level_count; ++level) {
      total += max_of<int32_t>(counts[image * plan.level_count + level], plan.options.pad_empty);
    }
    rows += min_of(total, plan.limit);
  }
  return rows;
}

template <class T>
void generate(CudaDevice& device, ProposalPlan plan) {
  const Stream& stream = device.stream();
  const int64_t levels = plan.level_count, lists = plan.images * levels;
  int64_t longest = 0, slots = 0, list_limit = 0;
  for (int64_t i = 0; i < levels; ++i) {
    longest = max_of(longest, plan.levels[i].candidates());
    slots = max_of(slots, plan.levels[i].pre_nms_limit);
    list_limit = max_of(list_limit, plan.levels[i].limit);
  }
  plan.levels = upload(device, plan.levels, levels);
  const LevelScores<T> level_scores{plan.levels, levels, longest};
  const ListEntry<T>* const entries = top_k_sorted<T>(device, level_scores, lists, slots);

  const int64_t count = lists * slots;
  Box<T>* const boxes = device.scratch<Box<T>>(count);
  T* const scores = device.scratch<T>(count);
  uint8_t* const usable = device.scratch<uint8_t>(count);
  stream.launch(decode<T>, ceil_div(count, kThreads), kThreads, plan, entries, count, boxes, scores,
                usable);

  const auto proposals = [&](const NmsResult<T>& kept, int least) {
    return LevelProposals<T>{kept, entries, levels, slots, list_limit, plan.limit, least};
  };
  const NmsProblem<T> problem{
      lists, slots, boxes, usable, nullptr, list_limit, plan.options.nms_rule<T>()};
  const NmsResult<T> kept =
      greedy_nms<T>(device, problem, [&](const NmsResult<T>& so_far, int64_t next_slot) {
        if (levels == 1) return;
        stream.launch(close_lists<T>, ceil_div(lists, kThreads), kThreads, proposals(so_far, 0),
                      lists, next_slot);
      });

  const auto results =
      ProposalResults::allocate(device, plan.dtype, plan.images, plan.options,
                                [&] { return count_rows(device, plan, kept.counts); });
  stream.launch(pack<T>, lists * ceil_div(list_limit, kThreads), kThreads,
                proposals(kept, plan.options.pad_empty), lists, scores, results.rows_per_image,
                reinterpret_cast<Box<T>*>(results.rois.data),
                reinterpret_cast<T*>(results.scores.data),
                reinterpret_cast<int32_t*>(results.counts.data));
}

}  // namespace

void CudaDevice::generate_proposals(const ProposalPlan& plan) {
  plan.dtype == DType::kFloat32 ? generate<float>(*this, plan) : generate<double>(*this, plan);
}

}  // namespace safeops::cuda
