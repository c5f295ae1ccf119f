// Joins matrices side by side on the CPU, or cuts one into such parts. A stack or a concatenation
// along any axis of dense tensors comes down to that.
#pragma once

#include <vector>

#include "safeops/cpu/device.h"

namespace safeops::cpu {

// A dense matrix with the rows of the whole. One without data is skipped.
struct JoinedPart {
  char* data;
  int64_t columns;
};

// `whole` is a dense matrix that is not empty, and has as many columns as all parts together.
void join_columns(const std::vector<JoinedPart>& parts, const View& whole);
void split_columns(const View& whole, const std::vector<JoinedPart>& parts);

}  // namespace safeops::cpu
