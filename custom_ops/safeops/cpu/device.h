// CpuDevice, the CPU's implementation of device/device.h. The glue makes one for each call on CPU
// tensors. cuda/device.h is the GPU's version.
#pragma once

#include "safeops/device/device.h"

namespace safeops::cpu {

// The methods are defined with their kernels, in the *_cpu.cc files of kernels/ and ops/.
class CpuDevice final : public Device {
 public:
  using Device::Device;

  View upload(const View& host) override { return host; }
  void read(const void* from, void* host, int64_t bytes) override;
  void zero(void* data, int64_t bytes) override;
  void run_copy(const CopyPlan& plan) override;
  void reduce(const ReducePlan& plan) override;
  void nonzero(const View& x) override;
  void nonzero_static(const View& x, int64_t fill, const View& rows) override;
  std::unique_ptr<IndexOffsets> index_offsets(std::vector<IndexArray> arrays,
                                              int64_t count) override;
  std::unique_ptr<IndexOffsets> index_offsets(const View& mask, const Walk<1>& places) override;
  bool has_constant_rows(const View& positions) override;
  void convert(const View& from, const View& to) override;
  void mark_extremes(const View& x, const View& extremes, const View& marks) override;
  void share_among_marks(const View& marks, const View& values, const View& mark_counts,
                         const View& shares) override;
  void update(BinaryOp op, const View& values, const View& targets) override;
  void choose(const View& mask, const View& set, const View& clear, const View& results) override;
  void check_ids(const View& ids, const IdRange& range, const View& clean) override;
  void confine(const View& positions, int64_t size, bool wraps) override;
  void accumulate(const View& values, const View& totals) override;
  void generate_proposals(const ProposalPlan& plan) override;
  void distribute_proposals(const DistributePlan& plan) override;
  void collect_proposals(const CollectPlan& plan) override;
  void nms(const NmsPlan& plan) override;
  void multiclass_nms(const MulticlassPlan& plan) override;
  void roi_align(const RoiPlan& plan) override;
  void roi_pool(const RoiPlan& plan) override;
  void take_at_argmax(const RoiPlan& plan) override;
  void roi_align_grad(const RoiPlan& plan) override;
  void add_at_argmax(const RoiPlan& plan) override;
};

// The copy kernel with a given number of threads, for other kernels that already run on a worker.
void copy(const CopyPlan& plan, int workers);

}  // namespace safeops::cpu
