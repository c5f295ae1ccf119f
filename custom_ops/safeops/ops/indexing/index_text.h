// An index as the attribute of a registered op. Saved models hold this format, so it never changes.
//
// Entries stand between commas: an integer, "start:end:step" with each part optional, "None",
// "...", "True" and "False". The op's index tensors take their turns for "?" (integers, of which a
// 0-D tensor is a basic index), for "mask", and for a "?" inside a slice.
#pragma once

#include <string_view>

#include "safeops/device/device.h"
#include "safeops/ops/indexing/index.h"

namespace safeops {

// For shape inference `device` is null, and only the tensors' shapes count.
Index parse_index(std::string_view text, const std::vector<View>& tensors, Device* device);

}  // namespace safeops
