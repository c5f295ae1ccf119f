// The multiclass_nms ops on CUDA. multiclass_nms_cpu.cc is the CPU's version.
//
// Each step takes every image and class at once: top-k and greedy NMS in each class, top-k in each
// image, and one sort into the order of the results. List number image * classes + label holds one
// class of one image. Results of variable size cost one wait for the counts, and fixed shapes none.
#include "safeops/ops/detection/multiclass_nms.h"

#include "safeops/cuda/upload.h"
#include "safeops/kernels/greedy_nms/greedy_nms_cuda.h"
#include "safeops/kernels/topk/topk_cuda.cuh"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256;

// Lists of scores for both top-k steps, so that their kernels are compiled once. An image has
// `per_image` lists, as long as its run of boxes, or else all lists are `longest`.
template <class T>
struct Lists {
  const T* scores;
  const int64_t* ends;  // null if the lists are equally long, and follow each other
  int64_t per_image, label_step, background, longest, wanted;

  __device__ ScoreList<T> operator()(int64_t list) const {
    const int64_t image = list / per_image, label = list % per_image;
    const int64_t first = ends && image > 0 ? ends[image - 1] : 0;
    const int64_t size = label == background ? 0 : ends ? ends[image] - first : longest;
    return {scores + (ends ? label * label_step + first : list * longest), 1,
            static_cast<uint32_t>(size), static_cast<uint32_t>(min_of(size, wanted))};
  }
};

template <class T>
Lists<T> class_lists(CudaDevice& device, const MulticlassPlan& plan) {
  View scores = plan.scores;
  const int64_t rows = scores.shape[0];
  if (!plan.shares_boxes)
    scores = device.dense(scores.at({{plan.classes, rows}, {1, plan.classes}}));
  return {reinterpret_cast<const T*>(scores.data),
          plan.shares_boxes ? nullptr : plan.runs.ends,
          plan.classes,
          rows,
          plan.options.background_label,
          plan.most_boxes,
          plan.class_candidates};
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    gather_candidates(const __grid_constant__ MulticlassPlan plan, const ListEntry<T>* entries,
                      int64_t count, Box<T>* boxes, uint8_t* usable) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i >= count) return;
    const ListEntry<T> entry = entries[i];
    // The key of padding is that of NaN.
    const bool passes = score_of_key<T>(entry.key) > T(plan.options.score_threshold);
    const auto classes = static_cast<uint32_t>(plan.classes);
    boxes[i] =
        passes ? plan.box_at<T>(entry.list / classes, entry.list % classes, entry.index) : Box<T>{};
    usable[i] = passes;
  }
}

// Scores fall along a list, so one that has reached the threshold has no candidates left.
__global__ void __launch_bounds__(kThreads)
    close_spent_lists(const uint8_t* next_usable, int64_t lists, int64_t slots, uint8_t* closed) {
  SAFEOPS_FOR_TASKS(task, ceil_div(lists, kThreads)) {
    const int64_t list = task * kThreads + threadIdx.x;
    if (list < lists && !next_usable[list * slots]) closed[list] = 1;
  }
}

// What NMS has kept, as [lists, limit] places.
template <class T>
struct Survivors {
  NmsResult<T> kept;
  const ListEntry<T>* entries;
  int64_t slots, limit;

  __device__ const ListEntry<T>& at(int64_t list, int64_t place) const {
    return entries[list * slots + kept.slots[list * limit + place]];
  }
};

// Gives each place its score, or NaN if it is empty.
template <class T>
__global__ void __launch_bounds__(kThreads)
    gather_scores(Survivors<T> survivors, int64_t count, T* scores) {
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i >= count) return;
    const int64_t list = i / survivors.limit, place = i % survivors.limit;
    const bool is_filled = place < survivors.kept.counts[list];
    scores[i] = score_of_key<T>(is_filled ? survivors.at(list, place).key : kNanKey<T>);
  }
}

// Counts each image's best, and changes their entries so that a sort puts them in the order of the
// results: the key becomes the label, and the index the place in its class or the box.
template <class T>
__global__ void __launch_bounds__(kThreads)
    key_by_label(const __grid_constant__ MulticlassPlan plan, Survivors<T> survivors,
                 ListEntry<T>* best, int32_t* counts) {
  const int64_t count = plan.images * plan.image_limit;
  SAFEOPS_FOR_TASKS(task, ceil_div(count, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    if (i >= count) return;
    const ListEntry<T> entry = best[i];
    if (entry.key == kNanKey<T>) continue;
    const auto limit = static_cast<uint32_t>(survivors.limit);
    const uint32_t label = entry.index / limit, place = entry.index % limit;
    const uint32_t box = survivors.at(entry.list * plan.classes + label, place).index;
    best[i] = {label, plan.shares_boxes ? place : box, entry.list};
    atomicAdd(&counts[entry.list], 1);
  }
}

// A thread takes one of `places` of an image. `first_rows` is null for a fixed shape.
template <class T>
__global__ void __launch_bounds__(kThreads)
    write_detections(const __grid_constant__ MulticlassPlan plan, Survivors<T> survivors,
                     const ListEntry<T>* best, const int32_t* counts, const int64_t* first_rows,
                     int64_t places, MulticlassResults results) {
  SAFEOPS_FOR_TASKS(task, ceil_div(plan.images * places, kThreads)) {
    const int64_t i = task * kThreads + threadIdx.x;
    const int64_t image = i / places, place = i % places;
    if (image >= plan.images) return;
    if (place == 0) results.counts[image] = counts[image];
    if (place >= counts[image]) {
      if (!first_rows) results.pad<T>(i);
      continue;
    }
    const ListEntry<T> entry = best[image * plan.image_limit + place];
    const auto label = static_cast<int64_t>(entry.key);
    const uint32_t box = plan.shares_boxes
                             ? survivors.at(image * plan.classes + label, entry.index).index
                             : entry.index;
    results.write<T>(plan, first_rows ? first_rows[image] + place : i, image, label, box);
  }
}

template <class T>
Survivors<T> suppress(CudaDevice& device, const MulticlassPlan& plan) {
  const Stream& stream = device.stream();
  const int64_t lists = plan.images * plan.classes, slots = plan.class_candidates;
  const int64_t count = lists * slots;
  const ListEntry<T>* const entries =
      top_k_sorted<T>(device, class_lists<T>(device, plan), lists, slots);
  Box<T>* const boxes = device.scratch<Box<T>>(count);
  uint8_t* const usable = device.scratch<uint8_t>(count);
  stream.launch(gather_candidates<T>, ceil_div(count, kThreads), kThreads, plan, entries, count,
                boxes, usable);
  const NmsProblem<T> problem{lists,         slots, boxes, usable, nullptr, plan.class_limit,
                              plan.rule<T>()};
  const NmsResult<T> kept =
      greedy_nms<T>(device, problem, [&](const NmsResult<T>& so_far, int64_t next_slot) {
        stream.launch(close_spent_lists, ceil_div(lists, kThreads), kThreads, usable + next_slot,
                      lists, slots, so_far.closed);
      });
  return {kept, entries, slots, plan.class_limit};
}

template <class T>
void detect(CudaDevice& device, MulticlassPlan plan) {
  const Stream& stream = device.stream();
  const int64_t images = plan.images;
  require(images * plan.classes <= INT32_MAX, "a GPU takes under 2^31 images times classes, got ",
          images, " times ", plan.classes);
  plan.runs.ends = upload(device, plan.runs.ends, images);
  const Survivors<T> survivors = suppress<T>(device, plan);

  const int64_t places = plan.classes * plan.class_limit, limit = plan.image_limit;
  T* const scores = device.scratch<T>(images * places);
  stream.launch(gather_scores<T>, ceil_div(images * places, kThreads), kThreads, survivors,
                images * places, scores);
  const Lists<T> image_lists{scores, nullptr, 1, 0, /*background=*/-1, places, limit};
  ListEntry<T>* const best = top_k_unsorted<T>(device, image_lists, images, limit);
  int32_t* const counts = device.scratch<int32_t>(images);
  device.zero(counts, images * sizeof *counts);
  stream.launch(key_by_label<T>, ceil_div(images * limit, kThreads), kThreads, plan, survivors,
                best, counts);
  sort_entries(device, best, images * limit);

  const int64_t* first_rows = nullptr;
  const MulticlassResults results = MulticlassResults::allocate(device, plan, [&] {
    std::vector<int32_t> found(images);
    device.read(counts, found.data(), images * sizeof *counts);
    Counts firsts{0};
    for (const int32_t count : found) firsts.push_back(firsts.back() + count);
    first_rows = upload(device, firsts.data(), images);
    return firsts.back();
  });
  const int64_t rows = plan.options.fixed_shape ? plan.options.keep_top_k : limit;
  stream.launch(write_detections<T>, ceil_div(images * rows, kThreads), kThreads, plan, survivors,
                best, counts, first_rows, rows, results);
}

}  // namespace

void CudaDevice::multiclass_nms(const MulticlassPlan& plan) {
  plan.dtype == DType::kFloat32 ? detect<float>(*this, plan) : detect<double>(*this, plan);
}

}  // namespace safeops::cuda
