// Arithmetic in which an operand is broadcast, for speed. Stock finds that operand's element anew
// for each of the result's. The bits are the same.
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/tensor/broadcast.h"

namespace safeops::glue::kernel_table {
namespace {

bool broadcasts_to(const Dims& shape, const Dims& whole) {
  const auto fits = [](int64_t size, int64_t full) { return size == 1 || size == full; };
  return shape.size() <= whole.size() &&
         std::equal(shape.begin(), shape.end(), whole.end() - shape.size(), fits);
}

template <BinaryOp kOp>
void broadcasting(KernelCall& call, Input x, Input y, Output out) {
  constexpr int64_t kFewestElements = 1024, kShortestRun = 16;
  const int64_t count = borrowed(*out).numel();
  if (count < kFewestElements || (borrowed(x).numel() == count && borrowed(y).numel() == count)) {
    return call.pass();
  }
  const Dims shape = shape_of(*out);
  const View left = call.input(x, "x"), right = call.input(y, "y");
  if (left.dtype != right.dtype || borrowed(*out).dtype() != borrowed(x).dtype() ||
      !broadcasts_to(left.shape, shape) || !broadcasts_to(right.shape, shape) ||
      !left.is_aligned() || !right.is_aligned()) {
    return call.pass();
  }
  const View first = broadcast(left, shape), second = broadcast(right, shape);
  // An op in place has storage already, which may be either operand's.
  if (walk_over(first, second).innermost().size < kShortestRun ||
      storage_of(borrowed(*out)).identity == storage_of(borrowed(y)).identity ||
      (storage_of(borrowed(*out)).identity == storage_of(borrowed(x)).identity &&
       (left.shape != shape || borrowed(*out).data() != left.data))) {
    return call.pass();
  }
  call.device().update(kOp, second, call.copy_into(out, first));
}

}  // namespace

std::vector<Replacement*> broadcast_replacements() {
  constexpr DTypes kFloats = DTypes::kSingleAndDouble;
  return {
      speed_up<broadcasting<BinaryOp::kAdd>>("add", kFloats),
      speed_up<broadcasting<BinaryOp::kSubtract>>("subtract", kFloats),
      speed_up<broadcasting<BinaryOp::kMultiply>>("multiply", kFloats),
      speed_up<broadcasting<BinaryOp::kDivide>>("divide", kFloats),
  };
}

}  // namespace safeops::glue::kernel_table
