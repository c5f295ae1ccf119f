#include "safeops/cpu/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <atomic>

#include "safeops/base/error.h"

namespace safeops::cpu {
namespace {

constexpr const char* kNames[] = {"portable", "avx2", "avx512"};

#ifdef __x86_64__
// Not every compiler's __builtin_cpu_supports knows this one.
bool has_f16c() {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C) != 0;
}
#endif

// For AVX2, checks exactly the features that simd.h compiles for.
Isa best_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
      __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt") && has_f16c()) {
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? Isa::kAvx512 : Isa::kAvx2;
  }
#endif
  return Isa::kPortable;
}

std::atomic<Isa> active{best_isa()};

}  // namespace

Isa active_isa() { return active.load(std::memory_order_relaxed); }

bool is_wide_xeon() {
#ifdef __x86_64__
  return active_isa() == Isa::kAvx512 && __builtin_cpu_is("intel");
#else
  return false;
#endif
}

std::string isa_name(Isa isa) { return kNames[static_cast<int>(isa)]; }

std::vector<std::string> supported_isas() {
  return {kNames, kNames + static_cast<int>(best_isa()) + 1};
}

void set_isa(const std::string& name) {
  std::string choices;
  for (int i = 0; i <= static_cast<int>(best_isa()); ++i) {
    if (name == kNames[i]) return active.store(static_cast<Isa>(i), std::memory_order_relaxed);
    choices += (i > 0 ? ", " : "") + to_text(kNames[i]);
  }
  fail(ErrorKind::kValue, "name must be an instruction set of this processor (", choices,
       "), got '", name, "'");
}

}  // namespace safeops::cpu
