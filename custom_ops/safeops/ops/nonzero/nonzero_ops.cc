// The records of nonzero and its kin. None of them has a gradient.
#include "safeops/ops/nonzero/nonzero.h"
#include "safeops/ops/op.h"

namespace safeops {
namespace {

template <void kFunction(Device&, const View&)>
void run_on_x(OpCall& call) {
  const View x = call.tensor("x");
  kFunction(call.device(), x);
}

void run_nonzero_static(OpCall& call) {
  const View x = call.tensor("x");
  const int64_t size = call.integer("size"), fill = call.integer("fill_value");
  nonzero_static(call.device(), x, size, fill);
}

}  // namespace

std::vector<Op> nonzero_ops() {
  using namespace arg;
  return {
      {"nonzero", kNonzero, {x()}, run_on_x<nonzero>},
      {"argwhere", kNonzero, {x("input")}, run_on_x<nonzero>, {}, 0, "nonzero"},
      {"nonzero_static",
       kNoFamily,
       {x(), integer("size"), integer("fill_value")},
       run_nonzero_static},
      {"split_columns", kNoFamily, {x()}, run_on_x<split_columns>},
  };
}

}  // namespace safeops
