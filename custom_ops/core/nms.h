#pragma once

#include <optional>
#include <vector>

#include "core/box_inputs.h"
#include "core/search.h"

namespace safeops {

struct NmsInputs {
  View boxes;
  std::optional<View> scores, labels;
};

struct NmsOptions {
  float iou_threshold;
  std::optional<std::vector<int64_t>> categories;  // the labels to keep; all if not given
  int64_t top_k;
};

// Produces the int64 indices of the boxes kept, in order of priority.
void nms(Device& device, const NmsInputs& inputs, NmsOptions options);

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
};

}  // namespace safeops
