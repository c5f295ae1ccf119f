#include "safeops/cpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "safeops/base/error.h"
#include "safeops/base/portable.h"

namespace safeops::cpu {

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = kHugePageBytes;
  const uintptr_t address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kHugePage - 1) & -kHugePage;
  const uintptr_t end = (address + bytes) & -kHugePage;
  // Only advice: a refusal changes nothing but speed.
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

bool is_resident(const void* address) {
  const uintptr_t page = reinterpret_cast<uintptr_t>(address) & -sysconf(_SC_PAGESIZE);
  unsigned char state = 0;
  return mincore(reinterpret_cast<void*>(page), 1, &state) == 0 && (state & 1) != 0;
}

ScratchArena::~ScratchArena() {
  while (last_) std::free(std::exchange(last_, last_->previous));
}

void* ScratchArena::take(int64_t bytes) {
  if (bytes <= int64_t{sizeof inline_} - inline_used_) {
    const int64_t rounded = ceil_div(bytes, kAlignment) * kAlignment;
    return inline_ + std::exchange(inline_used_, inline_used_ + rounded);
  }
  // Aligned by hand, because glibc often cannot reuse a freed block for an aligned request.
  void* const memory = std::malloc(sizeof(Block) + kAlignment + bytes);
  if (!memory) fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes of scratch memory");
  last_ = new (memory) Block{last_};
  char* data = reinterpret_cast<char*>(last_ + 1);
  data += -reinterpret_cast<intptr_t>(data) & (kAlignment - 1);
  prefer_huge_pages(data, bytes);
  return data;
}

}  // namespace safeops::cpu
