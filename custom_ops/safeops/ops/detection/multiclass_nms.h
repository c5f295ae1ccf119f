// The multiclass_nms ops, with which most detectors end: NMS within each class of each image, and
// then the best detections of all classes. The glue calls `multiclass_nms`, which checks the
// arguments and passes a MulticlassPlan to multiclass_nms_cpu.cc or multiclass_nms_cuda.cu.
#pragma once

#include "safeops/base/function_ref.h"
#include "safeops/ops/detection/fpn.h"

namespace safeops {

// Either bboxes [N, M, 4] with scores [N, C, M], where the classes share their boxes, or bboxes
// [R, C, 4] with scores [R, C], where each has its own and `counts` divides the rows among images.
struct MulticlassInputs {
  View bboxes, scores;
  std::optional<Counts> counts;
};

struct MulticlassOptions {
  float score_threshold;
  int64_t nms_top_k, keep_top_k;  // negative for no limit
  float nms_threshold;
  bool normalized;
  float nms_eta;
  int64_t background_label;
  bool fixed_shape;  // whether each image is padded to keep_top_k rows
};

// Produces the three tensors of MulticlassResults.
void multiclass_nms(Device& device, const MulticlassInputs& inputs,
                    const MulticlassOptions& options);

// Throws unless a result of a fixed shape can have this many rows for each image.
void validate_fixed_keep_top_k(int64_t keep_top_k);

struct MulticlassPlan {
  MulticlassOptions options;
  DType dtype;  // float32 or float64
  bool shares_boxes;
  int64_t images, classes;
  // Boxes are numbered through the batch, and these are each image's. There are fewer than 2^31
  // scores.
  Runs runs;
  int64_t most_boxes;  // of any image

  View scores;  // dense, in `dtype`
  // Row 0 is the first box. The steps are in bytes, and one that the form lacks is 0.
  Matrix boxes;
  int64_t image_step, class_step;

  // The most that a class passes to NMS, that it keeps, and that an image keeps. All are positive.
  int64_t class_candidates, class_limit, image_limit;

  SAFEOPS_HD int64_t first_box(int64_t image) const { return image > 0 ? runs.ends[image - 1] : 0; }

  // `box` counts within the image.
  template <class T>
  SAFEOPS_HD Box<T> box_at(int64_t image, int64_t label, int64_t box) const {
    Matrix matrix = boxes;
    matrix.data += image * image_step + label * class_step;
    return matrix.box_at<T>(shares_boxes ? box : first_box(image) + box);
  }

  template <class T>
  NmsRule<T> rule() const {
    return {options.nms_threshold, options.nms_eta, options.normalized ? T{0} : T{1}};
  }
};

// The results, in their order. With a fixed shape the first two have a leading axis of images.
struct MulticlassResults {
  static constexpr int kColumns = 6;

  char* detections;  // [rows, kColumns]: label, score and box
  int32_t* indices;  // [rows, 1]
  int32_t* counts;   // [images]

  // `count_rows` may wait for the device, since a fixed shape does not call it.
  static MulticlassResults allocate(Device& device, const MulticlassPlan& plan,
                                    FunctionRef<int64_t()> count_rows);

  template <class T>
  SAFEOPS_HD void write(const MulticlassPlan& plan, int64_t row, int64_t image, int64_t label,
                        int64_t box) const {
    const int64_t first = plan.first_box(image), boxes = plan.runs.ends[image] - first;
    const int64_t index = plan.shares_boxes ? first + box : (first + box) * plan.classes + label;
    const int64_t place = plan.shares_boxes ? first * plan.classes + label * boxes + box : index;
    const T score = reinterpret_cast<const T*>(plan.scores.data)[place];
    put(row, T(label), score, plan.box_at<T>(image, label, box), index);
  }

  template <class T>
  SAFEOPS_HD void pad(int64_t row) const {
    put<T>(row, -1, 0, {}, -1);
  }

 private:
  template <class T>
  SAFEOPS_HD void put(int64_t row, T label, T score, const Box<T>& box, int64_t index) const {
    const T values[kColumns] = {label, score, box.x1, box.y1, box.x2, box.y2};
    T* const to = reinterpret_cast<T*>(detections) + row * kColumns;
    for (int i = 0; i < kColumns; ++i) to[i] = values[i];
    indices[row] = static_cast<int32_t>(index);
  }
};

}  // namespace safeops
