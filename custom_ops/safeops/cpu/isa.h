// The choice of instruction set (ISA) for CPU kernels, which simd.h dispatches on. It starts as the
// best that the processor has; the package's settings and the tests can choose another.
#pragma once

#include <string>
#include <vector>

namespace safeops::cpu {

enum class Isa { kPortable, kAvx2, kAvx512 };

Isa active_isa();
std::string isa_name(Isa isa);

// Whether AVX-512 is active on an Intel processor. Measured: such a core copies fastest in one
// prefetched stream, where a Zen core gains from several streams and from non-temporal stores, and
// loses by prefetching in elementwise loops.
bool is_wide_xeon();

// The names of the instruction sets that this processor runs, best last.
std::vector<std::string> supported_isas();

// Throws unless `name` is supported.
void set_isa(const std::string& name);

}  // namespace safeops::cpu
