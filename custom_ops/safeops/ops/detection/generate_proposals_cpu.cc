// The proposal ops on the CPU. generate_proposals_cuda.cu is the GPU's version.
//
// Each level of an image is a lazy stream of boxes by falling score, which runs top-k, decoding and
// greedy NMS one batch at a time. The image merges its streams and stops when it is full, so
// candidates that cannot reach the output are never touched.
#include <numeric>

#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/cpu/simd.h"
#include "safeops/kernels/greedy_nms/greedy_nms_cpu.h"
#include "safeops/kernels/topk/topk_cpu.h"
#include "safeops/ops/detection/generate_proposals.h"

namespace safeops::cpu {
namespace {

// Reading a batch before decoding it lets its cache misses overlap.
constexpr int64_t kDecodedBatch = 32;
// Keeping one box takes about as long as copying this much.
constexpr int64_t kBytesPerBox = 1024;

template <class T>
class LevelStream {
 public:
  LevelStream(Device& device, const ProposalPlan& plan, const ProposalLevel& level)
      : plan_(plan),
        level_(level),
        top_k_(device, level.anchors_per_cell, level.cells, level.pre_nms_limit),
        nms_(device, level.limit, plan.options.nms_rule<T>()),
        scores_(device.scratch<T>(level.limit)) {}

  // Does the work that does not depend on other levels.
  void start(int64_t image) {
    image_ = image;
    top_k_.select(level_.scores_of<T>(image));
    nms_.clear();
    decoded_ = 0;
    if (!has(0) && plan_.options.pad_empty) {
      const Box<T> nothing{};
      nms_.add_candidates(&nothing, 1);
      scores_[0] = 0;
    }
    if (!plan_.may_exceed_limit) has(level_.limit);
  }

  // Works until the level has a box at this place, or cannot have one.
  bool has(int64_t place) {
    while (place >= size() && !nms_.full() && decoded_ < top_k_.size()) advance();
    return place < size();
  }

  int64_t size() const { return nms_.size(); }
  const Box<T>* boxes() const { return nms_.boxes(); }
  const T* scores() const { return scores_; }

 private:
  __attribute__((noinline)) void advance() {
    const int64_t count = min_of(kDecodedBatch, top_k_.size() - decoded_);
    const auto* const entries = top_k_.read(decoded_, count);
    decoded_ += count;
    Box<T> anchors[kDecodedBatch], deltas[kDecodedBatch], boxes[kDecodedBatch];
    T scores[kDecodedBatch];
    for (int64_t i = 0; i < count; ++i) {
      const auto candidate = Candidate<T>::read(level_, image_, entries[i].index);
      anchors[i] = candidate.anchor;
      deltas[i] = candidate.delta;
      scores[i] = candidate.score;
    }

    Word<sizeof(T)> fits[kDecodedBatch];
    dispatch([&, count, decoder = Decoder<T>(plan_, image_)](auto) {
      for (int64_t i = 0; i < count; ++i) fits[i] = decoder.decode(anchors[i], deltas[i], boxes[i]);
    });
    int64_t fitting = 0;
    for (int64_t i = 0; i < count; ++i) {
      boxes[fitting] = boxes[i];
      scores[fitting] = scores[i];
      fitting += fits[i];
    }

    T* out = scores_ + size();
    for (uint64_t bits = nms_.add_candidates(boxes, fitting); bits != 0; bits &= bits - 1) {
      *out++ = scores[__builtin_ctzll(bits)];
    }
  }

  const ProposalPlan& plan_;
  const ProposalLevel& level_;
  TopK<T> top_k_;
  GreedyNms<T> nms_;
  T* scores_;
  int64_t image_ = 0, decoded_ = 0;
};

// The streams of all levels, for one image at a time.
template <class T>
class ImageWorkspace {
 public:
  ImageWorkspace(Device& device, const ProposalPlan& plan)
      : plan_(plan), heads_(device.scratch<Head>(plan.level_count)) {
    streams_.reserve(plan.level_count);
    for (int64_t i = 0; i < plan.level_count; ++i) {
      streams_.emplace_back(device, plan, plan.levels[i]);
    }
  }

  void start(int64_t image, int64_t level) { streams_[level].start(image); }

  // Once every level has started: writes up to plan.limit boxes and scores, and returns how many.
  int64_t finish(Box<T>* boxes, T* scores) {
    if (plan_.may_exceed_limit && merge(boxes, scores)) return plan_.limit;
    int64_t count = 0;
    for (const LevelStream<T>& stream : streams_) {
      std::copy_n(stream.boxes(), stream.size(), boxes + count);
      std::copy_n(stream.scores(), stream.size(), scores + count);
      count += stream.size();
    }
    return count;
  }

 private:
  // A stream's next box.
  struct Head {
    int64_t place;
    RankKey<T> key;  // that of NaN at the end of the stream
  };

  Head head_of(int64_t level, int64_t place) {
    LevelStream<T>& stream = streams_[level];
    if (!stream.has(place)) return {place, kNanKey<T>};
    // A score that another thread has made NaN since it was ranked must not end the stream.
    return {place, min_of<RankKey<T>>(rank_key(stream.scores()[place]), kNanKey<T> - 1)};
  }

  // Merges the streams by score, and writes the best plan.limit boxes. Returns false, with every
  // stream at its end, if there are no more boxes than that.
  bool merge(Box<T>* boxes, T* scores) {
    const int64_t levels = plan_.level_count;
    for (int64_t level = 0; level < levels; ++level) heads_[level] = head_of(level, 0);
    for (int64_t count = 0;; ++count) {
      int64_t best = 0;
      RankKey<T> best_key = heads_[0].key;
      for (int64_t level = 1; level < levels; ++level) {
        best = heads_[level].key < best_key ? level : best;
        best_key = min_of(best_key, heads_[level].key);
      }
      if (best_key == kNanKey<T>) return false;
      if (count == plan_.limit) return true;
      const int64_t place = heads_[best].place;
      boxes[count] = streams_[best].boxes()[place];
      scores[count] = streams_[best].scores()[place];
      heads_[best] = head_of(best, place + 1);
    }
  }

  const ProposalPlan& plan_;
  std::vector<LevelStream<T>> streams_;
  Head* heads_;
};

template <class T>
void generate(Device& device, const ProposalPlan& plan) {
  const int64_t images = plan.images, levels = plan.level_count, limit = plan.limit;
  Box<T>* const boxes = device.scratch<Box<T>>(images * limit);
  T* const scores = device.scratch<T>(images * limit);
  int64_t* const counts = device.scratch<int64_t>(images);

  int64_t cost = 0, heaviest = 0;  // of starting an image's levels
  for (int64_t i = 0; i < levels; ++i) {
    const ProposalLevel& level = plan.levels[i];
    const int64_t own =
        level.candidates() * sizeof(T) + (plan.may_exceed_limit ? 0 : level.limit * kBytesPerBox);
    cost += own;
    heaviest = max_of(heaviest, own);
  }
  const int workers =
      workers_for(images * (cost + (plan.may_exceed_limit ? limit * kBytesPerBox : 0)));
  const auto images_at_once = static_cast<int>(min_of<int64_t>(images, workers));
  std::vector<ImageWorkspace<T>> workspaces;
  for (int i = 0; i < images_at_once; ++i) workspaces.emplace_back(device, plan);

  // With more threads than images, each image gets its own workspace and its levels start in
  // parallel. That saves only the time of the lighter levels, which must repay moving their state
  // between cores.
  const bool by_level = images < workers && workers_for(cost - heaviest) > 1;
  if (by_level) {
    parallel_for(images * levels, workers, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) workspaces[i % images].start(i % images, i / images);
    });
  }
  parallel_for(images, images_at_once, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t image = begin; image < end; ++image) {
      ImageWorkspace<T>& workspace = workspaces[by_level ? image : worker];
      for (int64_t level = 0; level < levels && !by_level; ++level) workspace.start(image, level);
      counts[image] = workspace.finish(boxes + image * limit, scores + image * limit);
    }
  });

  const auto results = ProposalResults::allocate(device, plan.dtype, images, plan.options, [&] {
    return std::accumulate(counts, counts + images, int64_t{0});
  });
  auto* const out_boxes = reinterpret_cast<Box<T>*>(results.rois.data);
  auto* const out_scores = reinterpret_cast<T*>(results.scores.data);
  for (int64_t image = 0, row = 0; image < images; ++image) {
    std::copy_n(boxes + image * limit, counts[image], out_boxes + row);
    std::copy_n(scores + image * limit, counts[image], out_scores + row);
    row += results.rows_per_image > 0 ? results.rows_per_image : counts[image];
    reinterpret_cast<int32_t*>(results.counts.data)[image] = static_cast<int32_t>(counts[image]);
  }
}

}  // namespace

void CpuDevice::generate_proposals(const ProposalPlan& plan) {
  plan.dtype == DType::kFloat32 ? generate<float>(*this, plan) : generate<double>(*this, plan);
}

}  // namespace safeops::cpu
