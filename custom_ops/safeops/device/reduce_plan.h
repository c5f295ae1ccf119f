// Reductions (sum, max and min). Reduction holds the caller's arguments and works out the result's
// shape and dtype. ReducePlan is the loop nest that ops/strided/reads.cc hands to the kernels in
// kernels/reduce/.
#pragma once

#include <string>

#include "safeops/tensor/walk.h"

namespace safeops {

enum class ReduceOp { kSum, kMax, kMin };

ReduceOp parse_reduce_op(const std::string& name);

struct Reduction {
  Dims axes;  // may count from the end
  ReduceOp op = ReduceOp::kSum;
  bool keepdim = false;

  // Both throw for an input that this reduction cannot take.
  Dims result_shape(const Dims& input) const;
  DType result_dtype(DType input) const;

  // Broadcasts a result, or a tensor of its shape, along the reduced axes to the input's shape.
  View spread(const View& result, const Dims& input) const;
};

// A reduction of a non-empty view. Both walks follow the input's memory order, and a complex
// input appears as its parts, on one more kept axis.
struct ReducePlan {
  ReduceOp op;
  DType dtype;
  const char* input;
  char* output;
  Walk<2> kept;  // over the input and the output
  Walk<1> reduced;
  int64_t repeats;  // how often each element counts in a sum

  // `from` has no broadcast axes, and `to` is the result spread to its shape.
  ReducePlan(ReduceOp op, const View& from, const View& to, int64_t repeats);

  // Whether neighbours in memory go to the same result.
  bool reduces_innermost() const;
};

}  // namespace safeops
