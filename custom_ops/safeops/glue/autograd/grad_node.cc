// Our node in Paddle's autograd graph. It holds one linear map for each input, and applies them to
// the gradient without the GIL. While a graph of the backward pass is built, it records each map's
// adjoint in a node of the same kind, which gives gradients of any order.
#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <unordered_set>

#include "safeops/glue/autograd/autograd.h"
#include "safeops/glue/autograd/paddle_abi.h"
#include "safeops/glue/paddle_errors.h"

namespace safeops::glue {
namespace {

using egr::EagerUtils;

// The deleter of a gradient that one of these nodes allocated, which marks it as such. Any other
// gradient might lie in memory that its owner counts no references to, such as a NumPy array's.
struct OwnGradient {
  std::shared_ptr<phi::TensorBase> tensor;
  void operator()(phi::TensorBase*) { tensor.reset(); }
};

Tensor as_own_gradient(const Tensor& fresh) {
  if (std::get_deleter<OwnGradient>(fresh.impl())) return fresh;
  return Tensor(std::shared_ptr<phi::TensorBase>(fresh.impl().get(), OwnGradient{fresh.impl()}));
}

// Whether only the engine's slot and `gradient` can see its storage. The node may then write into
// it, so that T writes into one buffer do not copy the buffer's gradient T times.
bool is_exclusive(const Tensor& gradient, const Tensor& slot) {
  return gradient.impl() == slot.impl() && gradient.impl().use_count() == 2 &&
         std::get_deleter<OwnGradient>(gradient.impl()) && storage_of(gradient).holders == 1;
}

// Sets stop_gradient to False.
egr::AutogradMeta* allow_gradient(Tensor& tensor) {
  egr::AutogradMeta* const meta = EagerUtils::autograd_meta(&tensor);
  egr::PassStopGradientIter{}.visit(meta);
  return meta;
}

class GradNode final : public egr::GradNodeBase {
 public:
  GradNode(const char* op, std::vector<LinearMap> maps)
      : GradNodeBase(1, maps.size()), op_(op), maps_(std::move(maps)) {}

  // Freeing a node frees the nodes before it, which for a long chain would overflow the stack. So a
  // node that dies while another is being freed waits for its turn.
  static std::shared_ptr<GradNode> share(GradNode* node) {
    return {node, [](GradNode* dead) {
              thread_local GradNode* waiting = nullptr;
              thread_local bool is_freeing = false;
              dead->next_dead_ = std::exchange(waiting, dead);
              if (std::exchange(is_freeing, true)) return;
              while (waiting) delete std::exchange(waiting, waiting->next_dead_);
              is_freeing = false;
            }};
  }

  egr::Slots operator()(egr::Slots& gradients, bool create_graph, bool) override {
    Tensor& slot = gradients[0][0];
    guarded(op_, [&] {
      if (maps_.empty()) {
        fail(ErrorKind::kDevice,
             "an earlier backward pass has freed the tensors that the gradient ",
             "needs. Give that pass retain_graph=True");
      }
      if (!slot.defined() || !slot.initialized()) slot = maps_[0].zero_input();
    });
    // Not guarded, so that an exception from a user's hook goes its usual way.
    const Tensor gradient = ApplyGradientHooks(gradients)[0][0];
    return guarded(op_, [&] {
      return pull_back(gradient, create_graph, !create_graph && is_exclusive(gradient, slot));
    });
  }

  void ClearTensorWrappers() override {
    has_freed_nodes.store(true, std::memory_order_relaxed);
    if (!maps_.empty() && maps_[0].call->holds_tensors()) maps_.clear();
  }

  std::shared_ptr<GradNodeBase> Copy() const override { return share(new GradNode(*this)); }
  bool is_freed() const { return maps_.empty(); }
  std::string name() override { return std::string("safeops_") + op_ + "_grad"; }

 private:
  egr::Slots pull_back(const Tensor& gradient, bool create_graph, bool may_overwrite) const {
    Autograd& autograd = native_autograd();
    const bool records =
        create_graph && autograd.is_recording() && autograd.needs_gradient(gradient);
    egr::Slots results(maps_.size());
    for (size_t i = maps_.size(); i-- > 0;) {
      Tensor& result =
          results[i].emplace_back(as_own_gradient(maps_[i](gradient, may_overwrite && i == 0)));
      allow_gradient(result);  // as stock's nodes do, which shows in x.grad.stop_gradient
      if (records) autograd.record(result, {{&gradient, maps_[i].adjoint()}});
    }
    return results;
  }

  const char* op_;
  std::vector<LinearMap> maps_;  // empty once they have been freed
  GradNode* next_dead_ = nullptr;
};

class NativeAutograd final : public Autograd {
 public:
  bool is_recording() override { return paddle::imperative::GetCurrentTracer()->HasGrad(); }

  bool needs_gradient(const Tensor& tensor) override {
    egr::AutogradMeta* const meta = EagerUtils::nullable_autograd_meta(tensor);
    egr::ComputeRequireGradIter visitor;
    if (meta) visitor.visit(meta);
    return visitor.requires_gradient;
  }

  bool is_leaf(const Tensor& tensor) override { return EagerUtils::IsLeafTensor(tensor); }

  const void* history_of(const Tensor& tensor) override {
    return needs_gradient(tensor) ? EagerUtils::grad_node(tensor).get() : nullptr;
  }

  // The assignment gives a tensor without a node that of a leaf.
  bool was_told_to_stop(const Tensor& tensor) override { return !!EagerUtils::grad_node(tensor); }

  bool is_spent(const Tensor& tensor, size_t nodes) override {
    std::vector<std::shared_ptr<egr::GradNodeBase>> queue{EagerUtils::grad_node(tensor)};
    std::unordered_set<const void*> seen;
    for (size_t i = 0; i < lesser(queue.size(), nodes) && queue[i]; ++i) {
      if (const auto* ours = dynamic_cast<GradNode*>(queue[i].get()); ours && ours->is_freed()) {
        return true;
      }
      try {
        egr::EnforceGradNodeHasInput(queue[i].get());
      } catch (const std::exception&) {
        return true;
      }
      for (auto& next : queue[i]->NextFunctions()) {
        if (next && seen.insert(next.get()).second) queue.push_back(std::move(next));
      }
    }
    return false;
  }

  void add_record(Tensor& tensor) override { EagerUtils::autograd_meta(&tensor); }

  void record(Tensor& result, std::vector<Edge> edges) override {
    const char* const op = edges[0].map.call->op->name;
    std::vector<LinearMap> maps;
    maps.reserve(edges.size());
    for (Edge& edge : edges) maps.push_back(std::move(edge.map));
    const auto node = GradNode::share(new GradNode(op, std::move(maps)));
    for (size_t i = 0; i < edges.size(); ++i) node->SetGradOutMeta(*edges[i].input, i);

    egr::AutogradMeta* const meta = allow_gradient(result);
    EagerUtils::SetOutRankWithSlot(meta, 0);
    EagerUtils::SetHistory(meta, node);
    node->SetGradInMeta(result, 0);
  }
};

size_t vtable_words() {
  Dl_info ours, theirs;
  const ElfW(Sym)* symbol = nullptr;
  // Through this library's handle, which also searches the libraries that it depends on.
  dladdr(reinterpret_cast<void*>(vtable_words), &ours);
  void* const vtable = dlsym(dlopen(ours.dli_fname, RTLD_LAZY | RTLD_NOLOAD), kGradNodeBaseVtable);
  if (vtable) dladdr1(vtable, &theirs, (void**)&symbol, RTLD_DL_SYMENT);
  return symbol ? symbol->st_size / sizeof(void*) : 0;
}

// How much of a node's memory Paddle's constructor writes to.
size_t constructed_bytes() {
  struct Bare final : egr::GradNodeBase {
    Bare() : GradNodeBase(1, 1) {}
    egr::Slots operator()(egr::Slots&, bool, bool) override { return {}; }
    void ClearTensorWrappers() override {}
    std::shared_ptr<GradNodeBase> Copy() const override { return nullptr; }
  };
  constexpr unsigned char kUntouched = 0xa5;
  alignas(Bare) static unsigned char room[16 * sizeof(Bare)];
  std::memset(room, kUntouched, sizeof room);
  asm volatile("" ::: "memory");  // or the compiler drops stores that a constructor follows
  new (room) Bare;
  size_t end = sizeof room;
  while (static_cast<volatile unsigned char*>(room)[end - 1] == kUntouched) --end;
  return end;
}

}  // namespace

Autograd& native_autograd() {
  static NativeAutograd autograd;
  return autograd;
}

void check_native_autograd() {
  const size_t words = vtable_words();
  require(words == egr::GradNodeBase::kVtableWords, "the vtable of GradNodeBase has ", words,
          " words, not ", egr::GradNodeBase::kVtableWords);
  // With room to spare, for members that the constructor leaves uninitialised.
  const size_t bytes = constructed_bytes();
  require(bytes + 128 <= sizeof(egr::GradNodeBase), "GradNodeBase has grown to ", bytes, " bytes");
}

}  // namespace safeops::glue
