// A gather of a few rows from a row-major tensor. Setting up the general one, in
// gather_scatter_cpu.cc, takes longer than all of this, and graphs are full of such gathers.
#pragma once

#include <cstring>

#include "safeops/device/gather_scatter_plan.h"

namespace safeops::cpu {

// x[:, ..., index[:, 0], index[:, 1], ...], where the `columns` of the index go to the axes of x
// from `axis` on. Both views are row-major, and x has those axes.
class SmallGather {
 public:
  SmallGather(const View& x, const View& index, int axis, int columns) : source_(x.data) {
    const bool is_wide = index.dtype == DType::kInt64;
    if (x.empty() || index.empty() || !(is_wide || index.dtype == DType::kInt32)) return;
    entries_ = index.count() / columns;
    row_bytes_ = x.byte_stride(axis + columns - 1);
    block_bytes_ = x.shape[axis] * x.byte_stride(axis);
    for (int outer = 0; outer < axis; ++outer) blocks_ *= x.shape[outer];
    if (max_of(entries_, blocks_) > kMostRows || entries_ * blocks_ > kMostRows ||
        row_bytes_ > kMostBytes || entries_ * blocks_ * row_bytes_ > kMostBytes) {
      return;
    }
    uint64_t misses = 0;
    const char* next = index.data;
    for (int64_t entry = 0; entry < entries_; ++entry) {
      uint64_t offset = 0;
      for (int k = axis; k < axis + columns; ++k, next += index.width()) {
        const int64_t position = is_wide ? load<int64_t>(next) : load<int32_t>(next);
        offset += IndexedAxis{x.shape[k], x.byte_stride(k)}.offset_of(position, misses);
      }
      offsets_[entry] = static_cast<int64_t>(offset);
    }
    applies_ = misses == 0;
  }

  // False if the gather is larger or unusual, or a position is out of range.
  bool applies() const { return applies_; }

  void run(char* target) const {
    for (int64_t block = 0; block < blocks_; ++block) {
      for (int64_t entry = 0; entry < entries_; ++entry, target += row_bytes_) {
        std::memcpy(target, source_ + block * block_bytes_ + offsets_[entry], row_bytes_);
      }
    }
  }

 private:
  // Up to this size the general one would use one thread too, and the rows stay in its cache.
  static constexpr int64_t kMostRows = 256, kMostBytes = 384 << 10;

  const char* source_;
  int64_t entries_ = 0, blocks_ = 1, row_bytes_ = 0, block_bytes_ = 0;
  int64_t offsets_[kMostRows];
  bool applies_ = false;
};

}  // namespace safeops::cpu
