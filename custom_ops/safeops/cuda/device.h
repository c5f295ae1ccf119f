// CudaDevice, the GPU's implementation of device/device.h. glue/gpu.cc makes one for each call on
// GPU tensors. cpu/device.h is the CPU's version.
#pragma once

#include "safeops/cuda/index_log.h"
#include "safeops/cuda/known_values.h"
#include "safeops/cuda/stream.h"
#include "safeops/device/device.h"

namespace safeops::cuda {

// Queues all work on one stream of the current device. Only `read` and a large `upload` of pinned
// memory wait for it. The other methods are defined with their kernels, in the *_cuda.cu files of
// kernels/ and ops/.
class CudaDevice : public Device {
 public:
  // `op` must be a string literal.
  CudaDevice(Memory& memory, cudaStream_t stream, const char* op)
      : Device(memory), stream_(stream), op_(op) {}

  void raise_deferred_error() const override {
    if (!stream_.is_capturing()) IndexLog::raise_if_filled(stream_.device());
  }

  const Stream& stream() const { return stream_; }
  const char* op() const { return op_; }

  bool is_capturing() const override { return stream_.is_capturing(); }

  // Whether a bad index goes to the IndexLog, rather than being waited for.
  bool defers_checks() const { return defers_index_checks || follows_checks_ || is_capturing(); }
  bool follows_checks() const { return follows_checks_; }

  View upload(const View& host) override;

  std::optional<Extent> known_range(const View& integers) const override {
    return known_.range_of(integers);
  }

  void read(const void* from, void* host, int64_t bytes) override {
    if (is_capturing()) {
      fail(ErrorKind::kDevice, "cannot be captured in a CUDA graph, because the host needs the ",
           "values of a GPU tensor: a 0-D index, a bound, a count or the size of a result");
    }
    check(cudaMemcpyAsync(host, from, bytes, cudaMemcpyDeviceToHost, stream_.handle()),
          "copy to the host");
    check(cudaStreamSynchronize(stream_.handle()), "finish its work");
  }

  void zero(void* data, int64_t bytes) override {
    check(cudaMemsetAsync(data, 0, bytes, stream_.handle()), "clear memory");
  }

  void run_copy(const CopyPlan& plan) override;
  void reduce(const ReducePlan& plan) override;
  void nonzero(const View& x) override;
  void nonzero_static(const View& x, int64_t fill, const View& rows) override;
  std::unique_ptr<IndexOffsets> index_offsets(std::vector<IndexArray> arrays,
                                              int64_t count) override;
  std::unique_ptr<IndexOffsets> index_offsets(const View& mask, const Walk<1>& places) override;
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

 private:
  Stream stream_;
  const char* op_;
  KnownValues known_;
};

// A CudaDevice whose GPU is the thread's current one for as long as it lives.
class GuardedDevice : private DeviceGuard, public CudaDevice {
 public:
  GuardedDevice(Memory& memory, int device, cudaStream_t stream, const char* op)
      : DeviceGuard(device), CudaDevice(memory, stream, op) {}
};

}  // namespace safeops::cuda
