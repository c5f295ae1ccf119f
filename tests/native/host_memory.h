#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>

namespace safeops::testing {

// Buffers of the exact size, so that AddressSanitizer sees a one-byte overrun. Huge ones are
// sparse mappings, which take memory only where they are touched.
class HostMemory {
 public:
  static constexpr size_t kHuge = size_t{1} << 30;

  void* allocate(size_t bytes) {
    if (bytes > size_t{1} << 40) return nullptr;
    if (bytes < kHuge) return memset(malloc(bytes), 0xa5, bytes);
    void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) return nullptr;
    mappings_[data] = bytes;
    return data;
  }

  void release(void* data) {
    const auto mapping = mappings_.extract(data);
    mapping ? void(munmap(data, mapping.mapped())) : free(data);
  }

 private:
  std::map<void*, size_t> mappings_;
};

}  // namespace safeops::testing
