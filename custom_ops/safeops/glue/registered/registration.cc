// Hands the registered ops to Paddle as the library is loaded.
#include <list>

#include "safeops/glue/registered/inference.h"

namespace safeops::glue {
namespace {

constexpr const char* kPrefix = "safeops_";

// Paddle takes plain functions, so each op needs its own, and their number must be fixed.
constexpr size_t kMostRegisteredOps = 48;
const std::vector<Signature>* signatures_of[kMostRegisteredOps];

struct Callbacks {
  paddle::KernelFunc kernels[3];  // by Order
  paddle::InferShapeFunc shapes;
  paddle::InferDtypeFunc dtypes;
};

template <size_t kOp, Order kOrder>
void kernel_of(paddle::CustomOpKernelContext* context) {
  run_kernel(registered_ops()[kOp], (*signatures_of[kOp])[kOrder], kOrder, *context);
}

template <size_t kOp, class T, auto kInfer>
std::vector<T> inference_of(const std::vector<T>& plain, const std::vector<std::vector<T>>& lists,
                            const Attributes& attributes) {
  return kInfer(registered_ops()[kOp], (*signatures_of[kOp])[kForward], {plain, lists}, attributes);
}

template <size_t... kOps>
constexpr std::array<Callbacks, sizeof...(kOps)> callbacks_of(std::index_sequence<kOps...>) {
  return {
      Callbacks{{kernel_of<kOps, kForward>, kernel_of<kOps, kGradient>, kernel_of<kOps, kSecond>},
                inference_of<kOps, Shape, Inference::shapes_of>,
                inference_of<kOps, phi::DataType, Inference::dtypes_of>}...};
}

// Paddle aborts when an op name is registered twice, as it would be by a second copy of this
// library. So the records of any other copy are moved aside. They are kept, since Paddle may still
// point into them.
void retire_other_copies() {
  auto* const retired = new std::list<std::vector<paddle::OpMetaInfo>>;
  paddle::OpMetaInfoMap& registry = paddle::OpMetaInfoMap::Instance();
  for (const auto& entry : registry.GetMap()) {
    if (entry.first.rfind(kPrefix, 0) == 0) retired->emplace_back().swap(registry[entry.first]);
  }
}

bool register_all() {
  static constexpr auto kCallbacks = callbacks_of(std::make_index_sequence<kMostRegisteredOps>());
  retire_other_copies();
  for (size_t i = 0; i < registered_ops().size(); ++i) {
    const RegisteredOp& op = registered_ops()[i];
    const Callbacks& callbacks = kCallbacks.at(i);
    signatures_of[i] = new std::vector<Signature>(op.signatures());
    for (size_t order = kForward; order < signatures_of[i]->size(); ++order) {
      Signature copy = (*signatures_of[i])[order];
      paddle::OpMetaInfoBuilder builder(kPrefix + std::string(op.name), order);
      builder.Inputs(std::move(copy.inputs))
          .Outputs(std::move(copy.outputs))
          .Attrs(std::move(copy.attributes))
          .SetKernelFn(callbacks.kernels[order]);
      if (order == kForward)
        builder.SetInferShapeFn(callbacks.shapes).SetInferDtypeFn(callbacks.dtypes);
    }
  }
  return true;
}

[[maybe_unused]] const bool kAreRegistered = register_all();

}  // namespace
}  // namespace safeops::glue
