// The ops that move regions of interest (rois) to and from the levels of a feature pyramid network
// (FPN). distribute_fpn_proposals assigns each roi to a level by its size, and
// collect_fpn_proposals keeps the best rois of all levels. The glue calls them, and their plans go
// to the kernels in fpn_cpu.cc and fpn_cuda.cu.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "safeops/base/search.h"
#include "safeops/ops/detection/inputs.h"

namespace safeops {

// How many rois each image has, on the host. Reading them is a step of its own so that they may be
// on another device than the rois, and so that what is checked is what is used.
using Counts = std::vector<int64_t>;

// Reads tensors of counts to the host, with one wait for all of them. Throws unless each is a
// vector of integers.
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

// Appends where each image's rows end, counting on from the last entry. Throws unless the counts
// add up to `rows`, and none is negative.
void append_ends(const Counts& counts, const char* argument, int64_t rows, Counts& ends);

inline Runs runs_of(const Counts& ends) { return {ends.data(), static_cast<int64_t>(ends.size())}; }

struct DistributeOptions {
  static constexpr int kMaxLevels = 256;

  int64_t min_level, max_level, refer_level;
  float refer_scale;
  bool pixel_offset;

  void validate() const;
  SAFEOPS_HD int levels() const { return static_cast<int>(max_level - min_level + 1); }

  // The level of a box, counted from min_level. It has no branches, so that loops over it
  // vectorise.
  template <class T>
  SAFEOPS_HD int level_of(const Box<T>& box) const {
    const T pixel = static_cast<int>(pixel_offset);
    const bool inverted = (box.x2 < box.x1) | (box.y2 < box.y1);
    const T size = std::sqrt(area(box, pixel)) / T(refer_scale);
    const T ratio = (inverted ? 0 : size) + T(1e-6);

    // The level needs the floor of a logarithm, and platforms round log2 differently. So this uses
    // the tangent of log2 at the next power of two, which has the same floor, even where rounding
    // lifts the logarithm or the sum to the next integer.
    using Bits = Word<sizeof(T)>;
    constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
    const Bits bits = bit_cast<Bits>(ratio), half = bit_cast<Bits>(T(0.5));
    const T mantissa = bit_cast<T>(half | (bits & ((Bits{1} << kFractionBits) - 1)));
    const int exponent = static_cast<int>(bits >> kFractionBits) - int(half >> kFractionBits);
    const T log2 = ratio - ratio == 0 ? T(exponent) + (mantissa - 1) * T(kLog2E) : ratio;

    const auto lowest = static_cast<int>(min_level), highest = static_cast<int>(max_level);
    const T level = min_of(max_of(T(lowest), log2 + T(int(refer_level))), T(highest));  // not NaN
    const int whole = static_cast<int>(level);
    return whole - (level < T(whole)) - lowest;
  }
};

// Produces the int32 [R, 1] position of each roi in the joined levels, then each level's rois, and
// then, if `counts` is given, each level's int32 counts.
void distribute_fpn_proposals(Device& device, const View& rois, const std::optional<Counts>& counts,
                              const DistributeOptions& options);

// The same with a fixed number of results, as a registered op needs. They are the four outputs of
// DistributePlan, in which the levels are joined into one tensor.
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

// Produces the post_nms_top_n best rois of all levels, grouped by image, and each image's int32
// count.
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
