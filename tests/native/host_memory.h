#pragma once

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <map>

namespace safeops::testing {

// Buffers that end at a guard page, as nearly as their 16-byte alignment allows, and start after
// one. AddressSanitizer guards the bytes between. Huge buffers take memory only where touched.
class HostMemory {
 public:
  static constexpr size_t kHuge = size_t{1} << 30;

  void* allocate(size_t bytes) {
    if (bytes > size_t{1} << 40) return nullptr;
    const size_t usable = (bytes + page_ - 1) & -page_;
    void* const start = mmap(nullptr, usable + 2 * page_, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    const Pages pages{static_cast<char*>(start) + page_, usable};
    mprotect(pages.first, usable, PROT_READ | PROT_WRITE);
    char* const data = pages.first + ((usable - bytes) & -size_t{16});
    if (bytes < kHuge) memset(data, 0xa5, bytes);
    ASAN_POISON_MEMORY_REGION(pages.first, data - pages.first);
    ASAN_POISON_MEMORY_REGION(data + bytes, pages.first + usable - (data + bytes));
    buffers_[data] = pages;
    return data;
  }

  void release(void* data) {
    const auto buffer = buffers_.extract(data);
    if (!buffer) return;
    const auto [first, size] = buffer.mapped();
    const size_t ends = size < kHuge ? size : page_;  // only these can be poisoned
    ASAN_UNPOISON_MEMORY_REGION(first, ends);
    ASAN_UNPOISON_MEMORY_REGION(first + size - ends, ends);
    munmap(first - page_, size + 2 * page_);
  }

 private:
  struct Pages {
    char* first;
    size_t size;
  };

  const size_t page_ = sysconf(_SC_PAGESIZE);
  std::map<void*, Pages> buffers_;
};

}  // namespace safeops::testing
