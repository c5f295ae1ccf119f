// The multiclass_nms ops on the CPU. multiclass_nms_cuda.cu is the GPU's version.
//
// Whether a box stays depends only on better boxes of its class. So the scores of all classes are
// taken in one falling order, each to the NMS of its class, until the image has keep_top_k
// detections. Nearly all scores are then read once, by a vector comparison, and never ranked.
#include "safeops/cpu/device.h"
#include "safeops/kernels/greedy_nms/greedy_nms_cpu.h"
#include "safeops/kernels/topk/topk_cpu.h"
#include "safeops/ops/detection/multiclass_nms.h"

namespace safeops::cpu {
namespace {

// The first top-k takes this many scores for each detection that is wanted. If NMS runs out of
// them, the next takes this many times as many.
constexpr int64_t kFirstSurplus = 32, kGrowth = 8;

struct Detection {
  int32_t label, box;
  int32_t place;  // by which a class's detections are put in order
};

template <class T>
class Detector {
 public:
  Detector(Device& device, const MulticlassPlan& plan)
      : device_(device), plan_(plan), state_of_(plan.classes, kUnseen) {}

  // Appends the detections of an image, and returns how many.
  int64_t detect(int64_t image, std::vector<Detection>& found) {
    const size_t first = found.size();
    take_best(image, found, first + plan_.image_limit);
    std::sort(found.begin() + first, found.end(), [](const Detection& a, const Detection& b) {
      return a.label != b.label ? a.label < b.label : a.place < b.place;
    });
    for (; states_in_use_ > 0; --states_in_use_)
      state_of_[states_[states_in_use_ - 1].label] = kUnseen;
    return static_cast<int64_t>(found.size() - first);
  }

 private:
  static constexpr int32_t kUnseen = -1;

  // Only a class that has a candidate gets one, and the next image uses it again.
  struct ClassState {
    GreedyNms<T> nms;
    int32_t label = 0, candidates = 0;
  };

  ClassState& state_of(int32_t label) {
    if (state_of_[label] != kUnseen) return states_[state_of_[label]];
    if (states_in_use_ == states_.size()) {
      states_.push_back({GreedyNms<T>(device_, plan_.class_limit, plan_.rule<T>())});
    }
    ClassState& state = states_[state_of_[label] = static_cast<int32_t>(states_in_use_++)];
    state.nms.clear();
    state.label = label;
    state.candidates = 0;
    return state;
  }

  void take_best(int64_t image, std::vector<Detection>& found, size_t end) {
    const int64_t first = plan_.first_box(image), classes = plan_.classes;
    const auto boxes = static_cast<uint32_t>(plan_.runs.ends[image] - first);
    const T* const scores = reinterpret_cast<const T*>(plan_.scores.data) + first * classes;
    const T threshold = plan_.options.score_threshold;
    const int64_t total = boxes * classes, background = plan_.options.background_label;
    int64_t open_classes = classes - (background >= 0 && background < classes);

    for (int64_t next = 0, k = kFirstSurplus * plan_.image_limit; next < total; k *= kGrowth) {
      // In both forms a score's index is label * boxes + box, which is how stock breaks ties.
      const int64_t planes = plan_.shares_boxes ? 1 : boxes;
      TopK<T> top_k(device_, planes, total / planes, min_of(k, total));
      top_k.select(scores, std::nextafter(threshold, std::numeric_limits<T>::infinity()));
      for (; next < top_k.size(); ++next) {
        const TopKEntry<T> entry = *top_k.read(next, 1);
        // The floor lets an equal score through if it is infinite, or subnormal and flushed to 0.
        if (!(score_of_key<T>(entry.key) > threshold)) return;
        const int32_t label = entry.index / boxes, box = entry.index % boxes;
        if (label == background) continue;
        ClassState& state = state_of(label);
        if (state.candidates == plan_.class_candidates) continue;
        const Box<T> candidate = plan_.box_at<T>(image, label, box);
        if (state.nms.add_candidates(&candidate, 1)) {
          found.push_back({label, box, plan_.shares_boxes ? state.candidates : box});
        }
        if (++state.candidates == plan_.class_candidates) --open_classes;
        if (found.size() == end || open_classes == 0) return;
      }
      if (top_k.size() < k) return;
    }
  }

  Device& device_;
  const MulticlassPlan& plan_;
  std::vector<int32_t> state_of_;
  std::vector<ClassState> states_;
  size_t states_in_use_ = 0;
};

template <class T>
void detect(Device& device, const MulticlassPlan& plan) {
  Detector<T> detector(device, plan);
  std::vector<Detection> found;
  Counts counts(plan.images);
  for (int64_t image = 0; image < plan.images; ++image)
    counts[image] = detector.detect(image, found);

  const MulticlassResults results =
      MulticlassResults::allocate(device, plan, [&] { return static_cast<int64_t>(found.size()); });
  const Detection* next = found.data();
  for (int64_t image = 0, row = 0; image < plan.images; ++image) {
    results.counts[image] = static_cast<int32_t>(counts[image]);
    for (const Detection* const end = next + counts[image]; next != end; ++next) {
      results.write<T>(plan, row++, image, next->label, next->box);
    }
    while (plan.options.fixed_shape && row < (image + 1) * plan.options.keep_top_k) {
      results.pad<T>(row++);
    }
  }
}

}  // namespace

void CpuDevice::multiclass_nms(const MulticlassPlan& plan) {
  plan.dtype == DType::kFloat32 ? detect<float>(*this, plan) : detect<double>(*this, plan);
}

}  // namespace safeops::cpu
