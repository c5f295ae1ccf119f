// Device, the interface between ops and kernels: memory, transfers, and one virtual method per
// kernel. cpu/device.h and cuda/device.h implement it. Everything above it, from validation to the
// choice of kernels, is written once, in ops/.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "safeops/device/copy_plan.h"
#include "safeops/device/gather_scatter_plan.h"
#include "safeops/device/reduce_plan.h"

namespace safeops {

// Defined beside their ops, in ops/detection/ and ops/roi/.
struct CollectPlan;
struct DistributePlan;
struct MulticlassPlan;
struct NmsPlan;
struct ProposalPlan;
struct RoiPlan;

// The process-wide setting that lets a GPU report a bad index later, instead of waiting for it.
inline std::atomic<bool> defers_index_checks{false};

// If this points to true, a GPU adds up floats in a fixed order, and not with atomics.
inline std::atomic<const bool*> wants_repeatable_sums{nullptr};

inline bool sums_must_repeat() {
  const bool* const is_wanted = wants_repeatable_sums;
  return is_wanted && *is_wanted;
}

enum class BinaryOp { kAdd, kSubtract, kMultiply, kDivide };

// The host framework's allocator, for the length of one op. Kernels allocate nothing themselves.
// Both calls return 16-byte-aligned memory on the op's device, or throw.
class Memory {
 public:
  // Returns temporary memory, which lasts until the op's work is done.
  virtual void* scratch(int64_t bytes) = 0;

  // Returns the memory of the op's next result, a dense tensor. An op "produces" a result by
  // calling this, so the order of the calls is the order of its results.
  virtual void* result(DType dtype, const Dims& shape, int64_t bytes) = 0;

 protected:
  ~Memory() = default;
};

inline bool can_update(BinaryOp op, DType dtype) {
  return is_float(dtype) || (op != BinaryOp::kDivide && (is_integer(dtype) || is_complex(dtype)));
}

// Kernels get validated arguments and, unless noted, no empty views.
class Device {
 public:
  explicit Device(Memory& memory) : memory_(memory) {}
  virtual ~Device() = default;

  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(memory_.scratch(byte_count(count, sizeof(T))));
  }

  View scratch(DType dtype, const Dims& shape) {
    return View::dense(memory_.scratch(bytes_of(dtype, shape)), dtype, shape);
  }

  View result(DType dtype, const Dims& shape) {
    return View::dense(memory_.result(dtype, shape, bytes_of(dtype, shape)), dtype, shape);
  }

  // The helpers from here to `staged` take empty views too.
  void copy(const View& from, const View& to) {
    if (!to.empty()) run_copy(CopyPlan(from, to));
  }

  View zeroed(const View& dense) {
    if (!dense.empty()) zero(dense.data, dense.count() * dense.width());
    return dense;
  }

  View scratch_copy(const View& view) {
    const View staged = scratch(view.dtype, view.shape);
    copy(view, staged);
    return staged;
  }

  View dense(const View& view) {
    return view.is_dense() && view.is_aligned() ? view : scratch_copy(view);
  }

  // The view, or a copy of it if its elements straddle their natural alignment.
  View aligned(const View& view) { return view.is_aligned() ? view : scratch_copy(view); }

  // Copies to an aligned view, and casts if the dtypes differ.
  void cast(const View& from, const View& to);

  // The view if it is dense, aligned and of this dtype, or else a copy that is.
  View dense_as(const View& view, DType dtype);

  // Returns a copy in scratch memory, cast to `dtype`. Broadcast axes stay broadcast, so each
  // distinct element is stored once.
  View staged(const View& view, DType dtype);

  // Throws while a CUDA graph is captured, and recommends the op's `fixed_shape_form`. An op calls
  // this if the size of its result depends on the data, because learning it takes a wait.
  void refuse_capture(const char* fixed_shape_form) const;
  virtual bool is_capturing() const { return false; }

  // Throws for a bad index that an earlier op has logged. A way in calls this before an op's work.
  virtual void raise_deferred_error() const {}

  // Says that this is a derivative, whose positions the op itself has checked. A GPU then does not
  // wait for the same answer again. It still skips and logs a position that is out of range. It
  // also takes a mask's count from the shapes at hand (IndexOffsets::count_expecting).
  void follow_checked_call() { follows_checks_ = true; }

  // Makes dense host memory a view for this device. A GPU takes a copy, and the CPU does not.
  virtual View upload(const View& host) = 0;

  // A range that holds all of these integers, if the host knows one without reading them.
  virtual std::optional<Extent> known_range(const View& /* integers */) const { return {}; }

  // Copies bytes to the host, after waiting for the device's earlier work.
  virtual void read(const void* from, void* host, int64_t bytes) = 0;
  virtual void zero(void* data, int64_t bytes) = 0;
  virtual void run_copy(const CopyPlan& plan) = 0;
  virtual void reduce(const ReducePlan& plan) = 0;

  // Produces the [n, rank] result.
  virtual void nonzero(const View& x) = 0;
  // Fills `rows`, which is [size, rank]. `x` may be empty.
  virtual void nonzero_static(const View& x, int64_t fill, const View& rows) = 0;

  // The offsets of an index of integer arrays, each broadcast to `count` positions. Entry i has the
  // sum of the offsets that position i of each array gives.
  virtual std::unique_ptr<IndexOffsets> index_offsets(std::vector<IndexArray> arrays,
                                                      int64_t count) = 0;
  // The offsets of a boolean index: those of `places` at which `mask`, which has as many elements,
  // is set.
  virtual std::unique_ptr<IndexOffsets> index_offsets(const View& mask, const Walk<1>& places) = 0;

  // Checks dense int32 or int64 ids. The CPU throws for a bad one. A GPU never waits: it logs the
  // bad one (cuda/index_log.h), and copies the ids to `clean` with the spare value in its place.
  virtual void check_ids(const View& ids, const IdRange& range, const View& clean) = 0;

  // True only if the positions do not change along their last axis, as after Paddle's expand, which
  // copies. A GPU would have to wait for the answer, and so always says no.
  virtual bool has_constant_rows(const View& /* positions */) { return false; }

  // The casts of safeops/base/cast.h, between aligned views.
  virtual void convert(const View& from, const View& to) = 0;

  // The functors of safeops/kernels/elementwise/elementwise.h, over aligned views of float dtypes.
  virtual void mark_extremes(const View& x, const View& extremes, const View& marks) = 0;
  virtual void share_among_marks(const View& marks, const View& values, const View& mark_counts,
                                 const View& shares) = 0;

  // targets[i] op= values[i], for the dtypes that can_update accepts. Both are aligned, and the
  // targets overlap neither themselves nor the values.
  virtual void update(BinaryOp op, const View& values, const View& targets) = 0;

  // results[i] = mask[i] ? set[i] : clear[i], over aligned views. `results` may be `clear` itself.
  virtual void choose(const View& mask, const View& set, const View& clear,
                      const View& results) = 0;

  // Brings each of the aligned int64 `positions` into [0, size), by wrapping or by clamping.
  virtual void confine(const View& positions, int64_t size, bool wraps) = 0;

  // totals[i] += values[i], where `totals` has the Sum total type of `values` and may overlap
  // itself. Both are aligned.
  virtual void accumulate(const View& values, const View& totals) = 0;

  // Produces the rois, their scores and each image's count.
  virtual void generate_proposals(const ProposalPlan& plan) = 0;
  // Each produces the results that its plan describes.
  virtual void distribute_proposals(const DistributePlan& plan) = 0;
  virtual void collect_proposals(const CollectPlan& plan) = 0;
  virtual void nms(const NmsPlan& plan) = 0;
  virtual void multiclass_nms(const MulticlassPlan& plan) = 0;

  // These three fill the plan's bins from its levels. The last takes the pixels that `argmax`
  // names.
  virtual void roi_align(const RoiPlan& plan) = 0;
  virtual void roi_pool(const RoiPlan& plan) = 0;
  virtual void take_at_argmax(const RoiPlan& plan) = 0;
  // Their adjoints, which fill dense levels from the bins.
  virtual void roi_align_grad(const RoiPlan& plan) = 0;
  virtual void add_at_argmax(const RoiPlan& plan) = 0;

 protected:
  bool follows_checks_ = false;

 private:
  static int64_t bytes_of(DType dtype, const Dims& shape) {
    return byte_count(element_count(shape), width_of(dtype));
  }

  Memory& memory_;
};

}  // namespace safeops
