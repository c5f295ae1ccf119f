// Host memory for CPU ops: the scratch arena behind the glue's Memory (device/device.h), and the
// page-level hints and queries that make large copies fast.
#pragma once

#include <cstdint>

namespace safeops::cpu {

inline constexpr int64_t kHugePageBytes = 2 << 20;

// Asks for huge pages under a fresh large buffer. Otherwise the first write to each 4 KiB faults,
// which takes several times as long as the write.
void prefer_huge_pages(void* data, int64_t bytes);

// Whether the page at an address is already in memory, so that writing to it will not fault.
bool is_resident(const void* address);

// Scratch memory that is freed all at once. It starts with an inline buffer, so small ops never
// reach the heap.
class ScratchArena {
 public:
  ScratchArena() {}  // leaves the inline buffer uninitialised
  ScratchArena(const ScratchArena&) = delete;
  ScratchArena& operator=(const ScratchArena&) = delete;
  ~ScratchArena();

  void* take(int64_t bytes);

 private:
  static constexpr int64_t kAlignment = 64;

  struct Block {
    Block* previous;
  };

  alignas(kAlignment) char inline_[4096];
  int64_t inline_used_ = 0;
  Block* last_ = nullptr;
};

}  // namespace safeops::cpu
