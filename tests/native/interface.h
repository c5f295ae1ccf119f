// A C interface to the ops, for tests without Paddle. backend.py is its other half.
#pragma once

#include <memory>

#include "safeops/ops/op.h"

namespace safeops::testing {

// Adds ops that exist only for tests to those of all_ops.
struct Registration {
  explicit Registration(std::vector<Op> ops);
};

}  // namespace safeops::testing
