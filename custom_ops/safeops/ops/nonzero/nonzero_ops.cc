// The arguments of the nonzero family. None of it has a gradient.
#include "safeops/ops/nonzero/nonzero.h"
#include "safeops/ops/op.h"

namespace safeops {
namespace {

void run_on(OpCall& call, const char* name, void (*op)(Device&, const View&)) {
  const View x = call.tensor(name);
  op(call.device(), x);
}

void run_nonzero_static(OpCall& call) {
  const View x = call.tensor("x");
  const int64_t size = call.integer("size"), fill = call.integer("fill_value");
  nonzero_static(call.device(), x, size, fill);
}

}  // namespace

std::vector<Op> nonzero_ops() {
  return {
      {"nonzero", [](OpCall& call) { run_on(call, "x", nonzero); }},
      {"argwhere", [](OpCall& call) { run_on(call, "input", nonzero); }},
      {"nonzero_static", run_nonzero_static},
      {"split_columns", [](OpCall& call) { run_on(call, "x", split_columns); }},
  };
}

}  // namespace safeops
