#include "safeops/ops/op.h"

namespace safeops {
namespace {

// Not every way in meets every kind of argument.
[[noreturn]] void fail_unsupported(const char* name) {
  fail(ErrorKind::kType, name, " cannot be passed in this kind of call");
}

}  // namespace

std::vector<View> OpCall::tensors(const char* name) { fail_unsupported(name); }
std::vector<std::vector<int64_t>> OpCall::counts(const char* name, bool) { fail_unsupported(name); }
std::vector<int64_t> OpCall::labels(const char* name) { fail_unsupported(name); }
Placement OpCall::placement(const char* name) { fail_unsupported(name); }

View OpCall::target(const char* name) { return result_from(tensor(name)); }

View OpCall::result_from(const View& incoming) {
  const View result = device().result(incoming.dtype, incoming.shape);
  device().copy(incoming, result);
  return result;
}

const std::vector<Op>& all_ops() {
  // Never freed, since grad nodes point into it and may outlive static objects.
  static const std::vector<Op>& ops = *[] {
    auto* const all = new std::vector<Op>;
    for (const auto family : {nonzero_ops, strided_ops, indexing_ops, gather_scatter_ops,
                              rearrange_ops, detection_ops, roi_ops}) {
      for (Op& op : family()) all->push_back(std::move(op));
    }
    return all;
  }();
  return ops;
}

const Op& find_op(std::string_view name) {
  for (const Op& op : all_ops()) {
    if (name == op.name) return op;
  }
  fail(ErrorKind::kValue, "there is no op named '", std::string(name), "'");
}

void view_or_copy(OpCall& call, const View& x, const Layout& layout, int64_t shift) {
  if (call.give_view(layout, shift)) return;
  View elements = x.at(layout);
  elements.data += shift;
  call.device().copy(elements, call.device().result(x.dtype, layout.shape));
}

}  // namespace safeops
