#pragma once

#include "core/copy_plan.h"
#include "cuda/stream.h"

namespace safeops::cuda {

// Runs an aligned plan through shared-memory tiles, if it is a transpose that fills them.
bool try_transpose(const Stream& stream, const CopyPlan& plan);

}  // namespace safeops::cuda
