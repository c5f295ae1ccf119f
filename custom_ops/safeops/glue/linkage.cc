#include "safeops/glue/linkage.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace safeops::glue {

namespace {

// Calls visit(symbol, slot) for each entry of a library's linkage table.
template <class Visit>
void for_each_slot(const link_map& library, const Visit& visit) {
  std::map<ElfW(Sxword), ElfW(Addr)> tags;
  for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    tags[entry->d_tag] = entry->d_un.d_ptr;
  }
  if (tags[DT_PLTREL] != DT_RELA) return;
  // Whether the loader has made these absolute depends on the platform.
  const auto address = [&](int tag) {
    return tags[tag] + (tags[tag] < library.l_addr ? library.l_addr : 0);
  };
  const auto* const symbols = reinterpret_cast<const ElfW(Sym)*>(address(DT_SYMTAB));
  const auto* const names = reinterpret_cast<const char*>(address(DT_STRTAB));
  const auto* const calls = reinterpret_cast<const ElfW(Rela)*>(address(DT_JMPREL));
  for (size_t i = 0, count = tags[DT_PLTRELSZ] / sizeof *calls; i < count; ++i) {
    visit(names + symbols[ELF64_R_SYM(calls[i].r_info)].st_name,
          reinterpret_cast<void**>(library.l_addr + calls[i].r_offset));
  }
}

std::vector<const link_map*> paddles_libraries() {
  std::vector<const link_map*> libraries;
  for (const char* name :
       {"libpaddle.so", "libpaddle_inference.so", "libphi.so", "libphi_core.so"}) {
    void* const handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    link_map* library;
    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &library) == 0) libraries.push_back(library);
  }
  return libraries;
}

}  // namespace

std::map<std::string, Linkage> Linkage::starting_with(std::string_view prefix) {
  std::map<std::string, Linkage> found;
  for (const link_map* library : paddles_libraries()) {
    for_each_slot(*library, [&](const char* symbol, void** slot) {
      if (std::strncmp(symbol, prefix.data(), prefix.size()) != 0) return;
      Linkage& linkage = found[symbol];
      linkage.function_ = dlsym(RTLD_DEFAULT, symbol);  // the slot may not be bound yet
      linkage.slots_.push_back(slot);
    });
  }
  return found;
}

bool Linkage::redirect(void* stand_in) const {
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  for (void** const slot : slots_) {
    // A library that was linked with full RELRO has made the page read-only.
    void* const start = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(slot) & -page);
    if (mprotect(start, page, PROT_READ | PROT_WRITE) != 0) return false;
    __atomic_store_n(slot, stand_in, __ATOMIC_RELEASE);
  }
  return !slots_.empty();
}

}  // namespace safeops::glue
