// The device-neutral part of the FPN ops: checks the arguments, turns the counts per image into
// runs of rows, and allocates the outputs of each plan.
#include "safeops/ops/detection/fpn.h"

namespace safeops {
namespace {

// Runs the kernel. With `joins`, all four outputs are results of the op. Otherwise only the
// positions are, and the rest is scratch memory.
DistributePlan distribute(Device& device, const View& rois, const std::optional<Counts>& counts,
                          const DistributeOptions& options, bool joins) {
  const DType dtype = arithmetic_dtype(rois.dtype, "fpn_rois");
  const int64_t rows = count_boxes(rois, "fpn_rois");
  options.validate();
  Counts ends;
  append_ends(counts ? *counts : Counts{rows}, "rois_num", rows, ends);

  const auto output = [&](DType type, const Dims& shape) {
    return joins ? device.result(type, shape) : device.scratch(type, shape);
  };
  DistributePlan plan{rows,
                      rows > 0 ? Matrix::of(device, rois) : Matrix{},
                      runs_of(ends),
                      options,
                      device.result(DType::kInt32, {rows, 1}),
                      output(dtype, {rows, 4}),
                      device.zeroed(output(DType::kInt32, {options.levels(), runs_of(ends).count})),
                      output(DType::kInt32, {options.levels() + 1})};
  if (rows > 0) {
    device.distribute_proposals(plan);
  } else {
    device.zeroed(plan.bounds);
  }
  plan.images.ends = nullptr;
  return plan;
}

void give_copy(Device& device, const View& dense, int64_t offset, const Dims& shape) {
  const View result = device.result(dense.dtype, shape);
  if (!result.empty()) device.copy(dense.at({shape, result.strides, offset}), result);
}

}  // namespace

std::vector<Counts> read_counts(Device& device, const std::vector<View>& tensors,
                                const char* argument) {
  int64_t total = 0;
  for (const View& tensor : tensors) {
    require_integers(tensor.dtype, argument);
    require(tensor.rank() <= 1 && tensor.count() <= INT32_MAX, argument,
            " must have shape [N], with N under 2^31, got ", tensor.shape);
    total += tensor.count();
  }
  // Each tensor is staged in its own dtype, with room for the widest.
  Counts words(total);
  if (total > 0) {
    int64_t* const staged = device.scratch<int64_t>(total);
    int64_t* next = staged;
    for (const View& tensor : tensors) {
      device.copy(tensor, View::dense(next, tensor.dtype, tensor.shape));
      next += tensor.count();
    }
    device.read(staged, words.data(), total * sizeof(int64_t));
  }

  std::vector<Counts> lists;
  const int64_t* next = words.data();
  for (const View& tensor : tensors) {
    const Matrix column{reinterpret_cast<const char*>(next), tensor.dtype, tensor.width(), 0};
    Counts& counts = lists.emplace_back(tensor.count());
    for (size_t i = 0; i < counts.size(); ++i) counts[i] = column.at<int64_t>(i, 0);
    next += counts.size();
  }
  return lists;
}

void append_ends(const Counts& counts, const char* argument, int64_t rows, Counts& ends) {
  const int64_t first = ends.empty() ? 0 : ends.back();
  int64_t total = 0;
  for (int64_t count : counts) {
    require(count >= 0, argument, " must not be negative, got ", count);
    require(count <= rows, argument, " must add up to the ", rows, " rois, got a count of ", count);
    ends.push_back(first + (total += count));
  }
  require(total == rows, argument, " must add up to the ", rows, " rois, got a sum of ", total);
}

void DistributeOptions::validate() const {
  constexpr int64_t kHighest = 1 << 20;  // far inside the integers that a float32 holds
  for (const auto& [argument, level] : {std::pair{"min_level", min_level},
                                        {"max_level", max_level},
                                        {"refer_level", refer_level}}) {
    require(level >= -kHighest && level <= kHighest, argument, " must lie in [-2^20, 2^20], got ",
            level);
  }
  require(levels() >= 1 && levels() <= kMaxLevels, "min_level to max_level must span from 1 to ",
          kMaxLevels, " levels, got ", min_level, " to ", max_level);
  require(refer_scale > 0 && std::isfinite(refer_scale),
          "refer_scale must be positive and finite, got ", refer_scale);
}

void distribute_fpn_proposals(Device& device, const View& rois, const std::optional<Counts>& counts,
                              const DistributeOptions& options) {
  const DistributePlan plan = distribute(device, rois, counts, options, false);
  const int64_t levels = options.levels(), images = plan.images.count;
  int32_t bounds[DistributeOptions::kMaxLevels + 1];
  device.read(plan.bounds.data, bounds, (levels + 1) * sizeof(int32_t));
  for (int64_t i = 0; i < levels; ++i) {
    give_copy(device, plan.joined, int64_t{4} * bounds[i], {bounds[i + 1] - bounds[i], 4});
  }
  if (!counts) return;
  for (int64_t i = 0; i < levels; ++i) give_copy(device, plan.counts, i * images, {images});
}

void distribute_and_join(Device& device, const View& rois, const std::optional<Counts>& counts,
                         const DistributeOptions& options) {
  distribute(device, rois, counts, options, true);
}

void collect_fpn_proposals(Device& device, const std::vector<View>& rois,
                           const std::vector<View>& scores, const std::vector<Counts>& counts,
                           int64_t post_nms_top_n) {
  require_levels(scores.size(), "multi_scores", rois.size(), "multi_rois");
  require_levels(counts.size(), "rois_num_per_level", rois.size(), "multi_rois");
  require(post_nms_top_n >= 0, "post_nms_top_n must not be negative, got ", post_nms_top_n);
  const auto images = static_cast<int64_t>(counts[0].size());
  Counts ends;
  std::vector<View> columns;
  check_levels(rois.size(), [&](size_t i) {
    require_same_arithmetic(scores[i].dtype, "multi_scores", rois[i].dtype, "multi_rois");
    require_same_arithmetic(rois[i].dtype, "multi_rois", rois[0].dtype, "the first level");
    const int64_t rows = count_boxes(rois[i], "multi_rois");
    columns.push_back(one_per_box(scores[i], "multi_scores", rows));
    require(counts[i].size() == counts[0].size(), "rois_num_per_level must count ", images,
            " images on every level, got ", counts[i].size());
    append_ends(counts[i], "rois_num_per_level", rows, ends);
  });
  const int64_t rows = ends.empty() ? 0 : ends.back();
  require(rows <= INT32_MAX, "multi_rois must have under 2^31 rows in all, got ", rows);

  const DType dtype = arithmetic_dtype(rois[0].dtype, "multi_rois");
  const View best = device.result(dtype, {min_of(rows, post_nms_top_n), 4});
  const View best_counts = device.zeroed(device.result(DType::kInt32, {images}));
  if (best.empty()) return;

  const View joined = device.scratch(dtype, {rows});
  std::vector<Matrix> levels(rois.size());
  for (size_t i = 0; i < rois.size(); ++i) {
    if (rois[i].empty()) continue;
    levels[i] = Matrix::of(device, rois[i]);
    device.cast(columns[i], joined.at({columns[i].shape, {1}, i ? ends[i * images - 1] : 0}));
  }
  device.collect_proposals({{levels.data(), images, runs_of(ends)}, joined, best, best_counts});
}

}  // namespace safeops
