// What the two libraries for servers know of each other. The one that a server loads (loader.cc)
// needs nothing of Paddle. It opens the other (kernels.cc), with the kernels and the registered
// ops, only once it has found the Paddle that those were built for.
#pragma once

#include <string>

namespace safeops::glue::server {

struct EntryPoints {
  // Returns why it cannot, or nothing.
  std::string (*switch_kernels)(bool on);
  std::string (*report)();
};

inline constexpr const char* kKernelsLibrary = "libsafeops_kernels.so";
inline constexpr const char* kEntryPointsSymbol = "safeops_entry_points";

}  // namespace safeops::glue::server
