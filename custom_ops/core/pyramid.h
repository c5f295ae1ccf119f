// Moving rois to and from the levels of a feature pyramid.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "core/box_inputs.h"
#include "core/search.h"

namespace safeops {

// How many rois each image has, on the host. Reading them is a step of its own so that they may be
// on another device than the rois, and so that what is checked is what is used.
using Counts = std::vector<int64_t>;

// Waits once for all of them. Throws unless each is a vector of integers.
std::vector<Counts> read_counts(Device& device, const std::vector<View>& tensors,
                                const char* argument);

// Consecutive runs of rows, some of which may be empty.
struct Runs {
  const int64_t* ends;  // in host memory, in a plan
  int64_t count;

  SAFEOPS_HD int64_t run_of(int64_t row) const {
    const int64_t* const sorted = ends;
    return count_leading(count, [=](int64_t i) { return sorted[i] <= row; });
  }
};

struct DistributeOptions {
  static constexpr int kMaxLevels = 256;

  int64_t min_level, max_level, refer_level;
  float refer_scale;
  bool pixel_offset;

  void validate() const;
  SAFEOPS_HD int levels() const { return static_cast<int>(max_level - min_level + 1); }

  // Counted from min_level.
  template <class T>
  SAFEOPS_HD int level_of(const Box<T>& box) const {
    const T size = box.x2 < box.x1 || box.y2 < box.y1 ? 0 : area(box, T(pixel_offset));
    const double ratio = std::sqrt(size) / T(refer_scale) + T(1e-6);
    if (!(ratio < 0x1p1023)) return ratio != ratio ? 0 : levels() - 1;

    // Platforms round log2 differently. Its tangent at the next power of two has the same floor,
    // even where rounding lifts the logarithm or the sum to the next integer.
    const uint64_t bits = bit_cast<uint64_t>(ratio);
    const double mantissa = bit_cast<double>(bits << 12 >> 12 | uint64_t{1022} << 52);
    const double log2 = (static_cast<int>(bits >> 52) - 1022) + (mantissa - 1) * kLog2E;
    const T level = T(log2) + T(refer_level);
    const T clamped = lesser(greater(level, T(min_level)), T(max_level));
    const int whole = static_cast<int>(clamped);
    return whole - (clamped < T(whole)) - static_cast<int>(min_level);
  }
};

// Produces the int32 [R, 1] position of each roi in the joined levels, then each level's rois, and
// then, if `counts` is given, each level's int32 counts.
void distribute_fpn_proposals(Device& device, const View& rois, const std::optional<Counts>& counts,
                              const DistributeOptions& options);

// The same with a fixed number of results, as a registered op needs: those of DistributePlan.
void distribute_and_join(Device& device, const View& rois, const std::optional<Counts>& counts,
                         const DistributeOptions& options);

struct DistributePlan {
  int64_t rows;
  Matrix rois;
  Runs images;
  DistributeOptions options;

  // To be filled. All are dense, and all but `joined` are int32.
  View positions;  // [rows, 1]
  View joined;     // [rows, 4]
  View counts;     // [levels, images], which starts at zero
  View bounds;     // [levels + 1]: where each level starts in `joined`, and then `rows`
};

// Produces rois and int32 counts.
void collect_fpn_proposals(Device& device, const std::vector<View>& rois,
                           const std::vector<View>& scores, const std::vector<Counts>& counts,
                           int64_t post_nms_top_n);

// The levels' rois, with rows numbered on from one level to the next.
struct JoinedRois {
  const Matrix* levels;  // in host memory, in a plan
  int64_t images;
  Runs runs;  // one for each level and image

  SAFEOPS_HD int64_t image_of(int64_t row) const { return runs.run_of(row) % images; }

  template <class T>
  SAFEOPS_HD Box<T> at(int64_t row) const {
    const int64_t level = runs.run_of(row) / images;
    return levels[level].box_at<T>(level > 0 ? row - runs.ends[level * images - 1] : row);
  }
};

struct CollectPlan {
  JoinedRois rois;
  View scores;  // a dense copy, one for each joined row

  // To be filled.
  View best;    // dense [n, 4], in the dtype of `scores`
  View counts;  // int32 [images], which starts at zero
};

}  // namespace safeops
