// Which instruction set the kernels use.
#pragma once

#include <string>
#include <vector>

namespace safeops::cpu {

enum class Isa { kPortable, kAvx2, kAvx512 };

Isa active_isa();
std::string isa_name(Isa isa);

// The names of those that this processor runs, best last.
std::vector<std::string> supported_isas();

// Throws unless `name` is supported.
void set_isa(const std::string& name);

}  // namespace safeops::cpu
