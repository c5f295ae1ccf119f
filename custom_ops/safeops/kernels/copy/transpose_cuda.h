// The transposing path of the CUDA copy, which copy_cuda.cu tries first. transpose_cpu.h is the
// CPU's transpose.
#pragma once

#include "safeops/cuda/stream.h"
#include "safeops/device/copy_plan.h"

namespace safeops::cuda {

// Runs an aligned plan through shared-memory tiles, if it is a transpose that is large enough to
// fill them. Returns whether it did.
bool try_transpose(const Stream& stream, const CopyPlan& plan);

}  // namespace safeops::cuda
