// generate_proposals: candidates are ranked, decoded and tested one batch at a time, so work stops
// as soon as an image has its boxes.
#include "core/proposals.h"

#include <vector>

#include "cpu/device.h"
#include "cpu/kept_boxes.h"
#include "cpu/parallel.h"
#include "cpu/ranking.h"

namespace safeops::cpu {
namespace {

// Decoding a batch before NMS looks at it lets its cache misses overlap.
constexpr int64_t kBatch = 64;

// One worker's memory.
template <class T>
class Proposer {
 public:
  Proposer(Device& device, const ProposalPlan& plan)
      : plan_(plan), ranking_(device, plan.level.candidates()), kept_(device, plan.level.limit) {}

  // Writes up to level.limit boxes and scores, and returns how many.
  int64_t propose(int64_t image, Box<T>* boxes, T* scores) {
    const ProposalLevel& level = plan_.level;
    ranking_.select(level.scores_of<T>(image), level.anchors_per_cell, level.cells,
                    level.pre_nms_limit);
    kept_.clear();
    const T pixel = plan_.options.pixel_offset, eta = plan_.options.eta;
    const bool uses_nms = plan_.options.nms_thresh > 0;
    T threshold = plan_.options.nms_thresh;

    int64_t count = 0;
    for (int64_t first = 0; first < ranking_.size() && count < level.limit; first += kBatch) {
      const int64_t decoded = decode(image, first, lesser(kBatch, ranking_.size() - first));
      dispatch([&](auto) {
        for (int64_t i = 0; i < decoded && count < level.limit; ++i) {
          const Box<T> box = batch_boxes_[i];
          if (uses_nms) {
            if (kept_.suppresses(box, area(box, pixel), pixel, threshold)) continue;
            kept_.add(box, area(box, pixel));
            threshold = adapt_threshold(threshold, eta);
          }
          boxes[count] = box;
          scores[count++] = batch_scores_[i];
        }
      });
    }
    if (count == 0 && plan_.options.pad_empty) {
      boxes[count] = {};
      scores[count++] = 0;
    }
    return count;
  }

 private:
  // Fills the batch with those of `count` ranked candidates that pass the size filter.
  int64_t decode(int64_t image, int64_t first, int64_t count) {
    const ProposalLevel& level = plan_.level;
    const auto* entries = ranking_.read(first, count);
    const auto anchors = static_cast<uint32_t>(level.anchors_per_cell);
    int64_t decoded = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t cell = entries[i].index / anchors, anchor = entries[i].index % anchors;
      batch_scores_[decoded] = level.scores_of<T>(image)[anchor * level.cells + cell];
      decoded += decode_proposal(plan_, image, cell, anchor, batch_boxes_[decoded]);
    }
    return decoded;
  }

  const ProposalPlan& plan_;
  Ranking<T> ranking_;
  KeptBoxes<T> kept_;
  Box<T> batch_boxes_[kBatch];
  T batch_scores_[kBatch];
};

template <class T>
void generate(Device& device, const ProposalPlan& plan) {
  const int64_t limit = plan.level.limit;
  Box<T>* const boxes = device.scratch<Box<T>>(plan.images * limit);
  T* const scores = device.scratch<T>(plan.images * limit);
  int64_t* const counts = device.scratch<int64_t>(plan.images);

  // Keeping one box takes about as long as copying a kilobyte.
  const int64_t cost = plan.level.candidates() * sizeof(T) + limit * 1024;
  const int workers =
      static_cast<int>(lesser<int64_t>(plan.images, workers_for(plan.images * cost)));
  std::vector<Proposer<T>> proposers;
  proposers.reserve(workers);
  for (int i = 0; i < workers; ++i) proposers.emplace_back(device, plan);
  parallel_for(plan.images, workers, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t image = begin; image < end; ++image) {
      counts[image] =
          proposers[worker].propose(image, boxes + image * limit, scores + image * limit);
    }
  });

  int64_t rows = 0;
  for (int64_t image = 0; image < plan.images; ++image) rows += counts[image];
  const ProposalResults results(device, plan.dtype, rows, plan.images);
  auto* out_boxes = reinterpret_cast<Box<T>*>(results.rois.data);
  auto* out_scores = reinterpret_cast<T*>(results.scores.data);
  for (int64_t image = 0; image < plan.images; ++image) {
    out_boxes = std::copy_n(boxes + image * limit, counts[image], out_boxes);
    out_scores = std::copy_n(scores + image * limit, counts[image], out_scores);
    reinterpret_cast<int32_t*>(results.counts.data)[image] = static_cast<int32_t>(counts[image]);
  }
}

}  // namespace

void CpuDevice::generate_proposals(const ProposalPlan& plan) {
  plan.dtype == DType::kFloat32 ? generate<float>(*this, plan) : generate<double>(*this, plan);
}

}  // namespace safeops::cpu
