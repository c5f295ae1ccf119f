// Everything that grad_node.cc assumes about Paddle's autograd engine. No wheel ships the engine's
// headers, but libpaddle.so exports these symbols.
//
// All of them are weak, so that the library still loads on a Paddle that lacks one. The classes are
// opaque: what is assumed is the order of GradNodeBase's virtual functions, an upper bound on its
// size, and the place of one flag in each visitor. _build/autograd_check.py tries all that in a
// child process, once for each build of Paddle, before any of it is used.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "paddle/utils/small_vector.h"
#include "safeops/glue/tensors.h"

#define SAFEOPS_WEAK __attribute__((weak))
#pragma GCC visibility push(default)

namespace paddle::imperative {

class Tracer {
 public:
  SAFEOPS_WEAK bool HasGrad() const;
};

SAFEOPS_WEAK const std::shared_ptr<Tracer>& GetCurrentTracer();

}  // namespace paddle::imperative

namespace paddle::memory {

SAFEOPS_WEAK int64_t HostMemoryStatCurrentValue(const std::string& kind, int device);
SAFEOPS_WEAK int64_t DeviceMemoryStatCurrentValue(const std::string& kind, int device);

}  // namespace paddle::memory

namespace egr {

class AutogradMeta;

// A list of tensors for each input or output of an op.
using Slots = paddle::small_vector<std::vector<paddle::Tensor>, 15>;

class GradNodeBase {
 public:
  SAFEOPS_WEAK GradNodeBase(size_t gradients_in, size_t gradients_out);
  SAFEOPS_WEAK GradNodeBase(const GradNodeBase&);

  SAFEOPS_WEAK virtual ~GradNodeBase();
  virtual Slots operator()(Slots& gradients, bool create_graph, bool is_new_grad) = 0;
  virtual void ClearTensorWrappers() = 0;
  virtual std::shared_ptr<GradNodeBase> Copy() const = 0;
  SAFEOPS_WEAK virtual std::string name();

  SAFEOPS_WEAK void SetGradInMeta(const paddle::Tensor& result, size_t slot);
  SAFEOPS_WEAK void SetGradOutMeta(const paddle::Tensor& input, size_t slot);
  SAFEOPS_WEAK Slots ApplyGradientHooks(const Slots& gradients);
  SAFEOPS_WEAK Slots ApplyNodePostHooks(const Slots& results, const Slots& gradients);
  SAFEOPS_WEAK std::vector<std::shared_ptr<GradNodeBase>> NextFunctions();

  // The two words that start every vtable, two destructors, and the four functions above.
  static constexpr size_t kVtableWords = 8;

 private:
  char opaque_[1528];
};

// GradNodeBase::HasNodePostHook, which is null where nodes take no such hooks. A member function's
// address cannot be tested for that.
SAFEOPS_WEAK bool HasNodePostHook(GradNodeBase* node) asm(
    "_ZN3egr12GradNodeBase15HasNodePostHookEv");

// Throws if a backward pass has freed the node.
SAFEOPS_WEAK void EnforceGradNodeHasInput(GradNodeBase* node);

// Tells a leaf's node of the dtype that the leaf has now. Null where gradients are never cast.
SAFEOPS_WEAK void CheckGradNodeAccumulation(const paddle::Tensor& tensor);

SAFEOPS_WEAK void CheckTensorHasNanOrInf(const std::string& op, const paddle::Tensor& tensor);

class EagerUtils {
 public:
  SAFEOPS_WEAK static AutogradMeta* autograd_meta(paddle::Tensor* tensor);
  SAFEOPS_WEAK static AutogradMeta* nullable_autograd_meta(const paddle::Tensor& tensor);
  SAFEOPS_WEAK static std::shared_ptr<GradNodeBase> grad_node(const paddle::Tensor& tensor);
  SAFEOPS_WEAK static bool IsLeafTensor(const paddle::Tensor& tensor);
  SAFEOPS_WEAK static std::pair<size_t, size_t> OutRankInfo(const paddle::Tensor& tensor);
  SAFEOPS_WEAK static void SetOutRankWithSlot(AutogradMeta* meta, size_t slot);
  SAFEOPS_WEAK static void SetHistory(AutogradMeta* meta,
                                      const std::shared_ptr<GradNodeBase>& node);
};

// AutogradMeta's own accessors of stop_gradient are inline. These visitors are the exported way.
struct ComputeRequireGradIter {
  SAFEOPS_WEAK void visit(AutogradMeta* meta);
  void* unused_vtable = nullptr;
  bool requires_gradient = false;
};

struct PassStopGradientIter {
  SAFEOPS_WEAK void visit(AutogradMeta* meta);
  void* unused_vtable = nullptr;
  bool stop_gradient = false;
};

}  // namespace egr

namespace paddle_flags {
SAFEOPS_WEAK extern bool FLAGS_check_nan_inf;
}  // namespace paddle_flags

#pragma GCC visibility pop

// The type information of a derived class refers to that of its base, which takes no attribute.
asm(".weak _ZTIN3egr12GradNodeBaseE");
inline constexpr const char* kGradNodeBaseVtable = "_ZTVN3egr12GradNodeBaseE";
