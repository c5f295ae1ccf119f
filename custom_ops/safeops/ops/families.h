// The families of patch(): the groups of stock's ops that a user can switch to ours.
#pragma once

#include <iterator>

namespace safeops {

// Bits, since one of Paddle's kernels may serve several. Bit i has the name kFamilyNames[i].
enum Family {
  kNoFamily = 0,  // of an op that stock does not have
  kNonzero = 1,
  kSlices = 2,
  kIndexing = 4,
  kGatherScatter = 8,
  kProposals = 16,
  kHeads = 32,
  kGuards = 64,
};

inline constexpr const char* kFamilyNames[] = {"nonzero",   "slices", "indexing", "gather_scatter",
                                               "proposals", "heads",  "guards"};
inline constexpr int kAllFamilies = (1 << std::size(kFamilyNames)) - 1;

}  // namespace safeops
