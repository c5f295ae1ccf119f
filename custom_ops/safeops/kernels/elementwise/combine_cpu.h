// Arithmetic with broadcasting on the CPU, in one pass, for float32 and float64.
#pragma once

#include "safeops/device/device.h"

namespace safeops::cpu {

// results[i] = left[i] op right[i], over aligned views of one shape that are not empty. The results
// are dense, and the operands are dense tensors broadcast to their common shape. An operand either
// is the results, or shares no memory with them.
void combine(BinaryOp op, const View& left, const View& right, const View& results);

}  // namespace safeops::cpu
