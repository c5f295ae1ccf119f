// The inner loops of gather and scatter on the CPU. gather_scatter_cpu.cc computes batches of
// offsets and shares out the work, and these loops move the elements at those offsets.
#pragma once

#include <optional>

#include "safeops/device/copy_plan.h"
#include "safeops/device/gather_scatter_plan.h"

namespace safeops::cpu {

// The offsets of consecutive entries of an index, or of those among them that one thread owns.
struct OffsetBatch {
  static constexpr int64_t kCapacity = 1024;

  int64_t first, count;
  const int64_t* offsets;
  const uint16_t* numbers;  // of the entries, counted from `first`; null if none is left out
};

// Runs a plan for one batch of entries and a range of blocks at a time. Here a block is one entry's
// elements at one position of the outer axes.
class GatherScatterLoop {
 public:
  // `scattered` says that the entries come in no order, so that prefetching pays.
  GatherScatterLoop(const GatherScatterPlan& plan, bool scattered);

  int64_t blocks_per_entry() const { return outer_.count(); }
  int64_t bytes_per_block() const { return block_bytes_; }

  // Whether a block is so large that it should be shared among threads itself.
  bool shares_blocks() const { return job_.copy_workers > 1; }

  void run(const OffsetBatch& batch, int64_t first_block, int64_t end_block) const;

  struct Job {
    char* indexed;
    char* values;
    int64_t values_step, prefetch_distance;
    int64_t prefetched_bytes;  // of each row of a sum
    Axis<2> blocks, row;
    const CopyPlan* copy;
    int copy_workers;
  };

 private:
  Walk<2> outer_;
  Job job_;
  void (*kernel_)(Job, OffsetBatch);
  std::optional<CopyPlan> block_copy_;  // for large blocks
  int64_t block_bytes_;
};

}  // namespace safeops::cpu
