// The nms and nms_static ops: non-maximum suppression of one list of boxes, optionally by score and
// within categories. The glue calls `nms`, which checks the arguments and passes an NmsPlan to
// nms_cpu.cc or nms_cuda.cu. The algorithm itself is in kernels/greedy_nms/.
#pragma once

#include <optional>
#include <vector>

#include "safeops/base/function_ref.h"
#include "safeops/base/search.h"
#include "safeops/ops/detection/inputs.h"

namespace safeops {

struct NmsInputs {
  View boxes;
  std::optional<View> scores, labels;
};

struct NmsOptions {
  float iou_threshold;
  std::optional<std::vector<int64_t>> categories;  // the labels to keep; all if not given
  int64_t top_k;
  bool fixed_shape;  // whether the indices are padded to top_k, which nms_static calls `size`
};

// Produces the int64 indices of the boxes kept, in order of priority, and with a fixed shape their
// count.
void nms(Device& device, const NmsInputs& inputs, NmsOptions options);

// The shape of the padded indices. Throws if `size` is out of range.
Dims nms_static_shape(int64_t size);

// Distinct labels in rising order.
struct Categories {
  const int64_t* labels;
  int64_t count;

  // The label's position, or -1.
  SAFEOPS_HD int64_t find(int64_t label) const {
    const int64_t* const sorted = labels;
    const int64_t place = count_leading(count, [=](int64_t i) { return sorted[i] < label; });
    return place < count && labels[place] == label ? place : -1;
  }
};

// Sorts the labels and removes repeats. The result points into them.
Categories as_categories(std::vector<int64_t>& labels);

struct NmsPlan {
  DType dtype;  // in which boxes are compared
  int64_t count;
  Matrix boxes;
  View scores;            // dense float32 or float64; without data, priority is input order
  Matrix labels;          // one column, if given
  Categories categories;  // in host memory; if there are none, no label is dropped
  int64_t limit;          // from 1 to `count`
  float threshold;
  std::optional<int64_t> fixed_size;  // at least `limit`
};

// The results of nms, in their order.
struct NmsResults {
  static constexpr int64_t kPadding = -1;

  int64_t* indices;  // [size]: those of the kept boxes, and then kPadding
  int64_t size;
  int32_t* count;  // null unless the shape is fixed

  // `count_kept` may wait for the device, since a fixed shape does not call it.
  static NmsResults allocate(Device& device, const NmsPlan& plan,
                             FunctionRef<int64_t()> count_kept);
};

}  // namespace safeops
