#pragma once

#include "safeops/cuda/stream.h"
#include "safeops/device/copy_plan.h"

namespace safeops::cuda {

// Runs an aligned plan through shared-memory tiles, if it is a transpose that fills them.
bool try_transpose(const Stream& stream, const CopyPlan& plan);

}  // namespace safeops::cuda
