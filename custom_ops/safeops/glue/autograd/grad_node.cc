// Our node in Paddle's autograd graph. It holds one linear map for each input, and applies them to
// the gradient without the GIL. While a graph of the backward pass is built, it records each map's
// adjoint in a node of the same kind, which gives gradients of any order.
#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <set>

#include "safeops/glue/autograd/autograd.h"
#include "safeops/glue/autograd/backward_pass.h"
#include "safeops/glue/autograd/graph_search.h"
#include "safeops/glue/paddle_errors.h"

namespace safeops::glue {
namespace {

using egr::EagerUtils;

// The deleter of a GPU gradient that one of these nodes allocated, which marks it as such. Any
// other might lie in memory that its owner counts no references to, or that another stream still
// reads.
struct PrivateGradient {
  std::shared_ptr<phi::TensorBase> tensor;
  void operator()(phi::TensorBase*) { tensor.reset(); }
};

Tensor as_private_gradient(Tensor fresh) {
  if (fresh.is_cpu() || std::get_deleter<PrivateGradient>(fresh.impl())) return fresh;
  return Tensor(
      std::shared_ptr<phi::TensorBase>(fresh.impl().get(), PrivateGradient{fresh.impl()}));
}

// Whether only the engine's slot and `gradient` can see its storage. The node may then write into
// it, so that T writes into one buffer do not copy the buffer's gradient T times.
bool is_exclusive(const Tensor& gradient, const Tensor& slot) {
  if (gradient.impl() != slot.impl() || gradient.impl().use_count() != 2 ||
      storage_of(gradient).holders != 1) {
    return false;
  }
  return std::get_deleter<PrivateGradient>(gradient.impl()) ||
         (owns_host_memory(gradient) && gradient.layout() == phi::DataLayout::NCHW);
}

// Sets stop_gradient to False.
egr::AutogradMeta* allow_gradient(Tensor& tensor) {
  egr::AutogradMeta* const meta = EagerUtils::autograd_meta(&tensor);
  egr::PassStopGradientIter{}.visit(meta);
  return meta;
}

// What the nodes that have let go of their inputs know of them.
struct DroppedHistory {
  DroppedHistory() { ++count; }
  ~DroppedHistory() { --count; }

  static inline std::atomic<int64_t> count{0};
  std::set<std::weak_ptr<egr::GradNodeBase>, std::owner_less<>> survivors;
};

class GradNode final : public egr::GradNodeBase {
 public:
  // The map to an input's gradient, and which of the next node's gradients that is.
  struct Branch {
    LinearMap map;
    std::pair<size_t, size_t> slot_and_rank;
  };
  using Branches = paddle::small_vector<Branch, 2>;

  GradNode(const char* op, Branches branches)
      : GradNodeBase(1, branches.size()), op_(op), branches_(std::move(branches)) {}

  // With the hooks of a node that has one branch too.
  GradNode(const GradNodeBase& replaced, const char* op, Branches branches)
      : GradNodeBase(replaced), op_(op), branches_(std::move(branches)) {}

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
    BackwardPass* const pass = BackwardPass::of_node(__builtin_frame_address(0));
    guarded(op_, [&] {
      if (is_freed()) {
        fail(ErrorKind::kDevice,
             "an earlier backward pass has freed the tensors that the gradient ",
             "needs. Give that pass retain_graph=True");
      }
      if (slot.defined() && slot.is_dist_tensor()) {
        require(!create_graph,
                "has no second order by a distributed tensor; shard its input first");
        slot = autograd::gather_shards(slot);
      }
      if (!slot.defined() || !slot.initialized()) slot = branches_[0].map.zero_input();
      if (pass) add_shares(pass->take_shares(static_cast<GradNodeBase*>(this)), slot);
    });
    // Not guarded, so that an exception from a user's hook goes its usual way.
    const Tensor gradient = ApplyGradientHooks(gradients)[0][0];
    // Such a hook sees what the node took and what it gives, so both must be whole.
    const bool has_post_hook = egr::HasNodePostHook && egr::HasNodePostHook(this);
    egr::Slots results = guarded(op_, [&] {
      if (dropped) return refuse_unless_zero(gradient);
      if (create_graph) return pull_back_with_graph(gradient);
      if (has_post_hook) return pull_back(gradient, false, nullptr);
      return pull_back(gradient, is_exclusive(gradient, slot), pass);
    });
    if (create_graph && rule_.gradients) guarded(op_, [&] { apply_rule(gradient, results); });
    for (const std::vector<Tensor>& result : results) autograd::check_finite(op_, result[0]);
    if (has_post_hook) results = ApplyNodePostHooks(results, egr::Slots(1, {gradient}));
    return results;
  }

  void ClearTensorWrappers() override {
    has_freed_nodes.store(true, std::memory_order_relaxed);
    if (is_freed() || !branches_[0].map.call->holds_tensors()) return;
    branches_.clear();
    rule_ = {};
  }

  std::shared_ptr<GradNodeBase> Copy() const override { return share(new GradNode(*this)); }
  bool is_freed() const { return branches_.empty(); }

  void add_rule(NonlinearRule rule) { rule_ = std::move(rule); }

  // Paddle has no way to remove an edge, so they all go to a leaf that gets no gradient.
  void drop_inputs(const Tensor& leaf) {
    for (size_t i = 0; i < branches_.size(); ++i) SetGradOutMeta(leaf, i);
  }

  [[noreturn]] void refuse() const {
    fail(ErrorKind::kDevice, "the writes from ", *origin, " on gave a buffer more history than it ",
         "may keep. For a constant, write value.detach(). For the gradient, write to the buffer ",
         "itself, as in buffer[i] = value, and outside to_static");
  }

  std::shared_ptr<const std::string> origin;  // see note_origin
  std::shared_ptr<const DroppedHistory> dropped;

  // The engine asks for it on every visit.
  std::string name() override {
    std::string text;
    text.reserve(std::strlen(op_) + std::strlen("safeops__grad"));
    text.append("safeops_").append(op_).append("_grad");
    return text;
  }

 private:
  static Tensor& give(std::vector<Tensor>& slot, Tensor gradient) {
    Tensor& given = slot.emplace_back(as_private_gradient(std::move(gradient)));
    allow_gradient(given);  // as stock's nodes do, which shows in x.grad.stop_gradient
    return given;
  }

  // Elements that have been overwritten since get zeros, so a ring buffer's gradient is right.
  egr::Slots refuse_unless_zero(const Tensor& gradient) const {
    const Tensor flags = copy_of(gradient, DType::kBool, phi::CPUPlace());
    if (flags.numel() > 0 && std::memchr(flags.data(), 1, flags.numel())) refuse();
    return egr::Slots(branches_.size(), std::vector<Tensor>(1));
  }

  // Whether this is the node of a write to the tensor that `view` gives a gradient.
  bool takes_shares_of(const LinearMap& view) const {
    if (is_freed()) return false;
    const SavedCall& call = *branches_[0].map.call;
    // The saved call has no value if that was a number.
    const bool is_write = std::strcmp(call.op->derivatives.back().input, "value") == 0;
    return is_write && call.result.view.shape == view.output().view.shape &&
           call.result.view.dtype == view.output().view.dtype &&
           call.result.place == view.output().place;
  }

  void add_shares(const std::vector<BackwardPass::Share>& shares, Tensor& sum) const {
    if (shares.empty()) return;
    sum = branches_[0].map.writable_input(sum, is_exclusive(Tensor(sum), sum));
    for (const auto& [map, gradient] : shares) {
      require(map.add_to(sum, gradient), "cannot add the gradient of a view to that of its base");
    }
  }

  static bool add_or_leave(BackwardPass& pass, const BackwardPass::Destination& to,
                           const LinearMap& map, const Tensor& gradient) {
    if (const Tensor sum = pass.sum_for(to); sum.defined()) return map.add_to(sum, gradient);
    const auto* const next =
        dynamic_cast<const GradNode*>(static_cast<const GradNodeBase*>(to.node.get()));
    if (!next || !next->takes_shares_of(map)) return false;
    pass.leave_for(to.node.get(), {map, gradient});
    return true;
  }

  egr::Slots pull_back(const Tensor& gradient, bool may_overwrite, BackwardPass* pass) {
    egr::Slots results(branches_.size());
    std::vector<std::shared_ptr<GradNodeBase>> next;
    if (pass) next = NextFunctions();
    for (size_t i = branches_.size(); i-- > 0;) {
      const auto& [map, slot_and_rank] = branches_[i];
      const BackwardPass::Destination to{
          next.size() == branches_.size() ? std::move(next[i]) : nullptr, slot_and_rank};
      if (to.node && map.can_add(gradient) && add_or_leave(*pass, to, map, gradient)) {
        results[i].emplace_back();  // which the engine skips
        continue;
      }
      const Tensor& given = give(results[i], map(gradient, may_overwrite && i == 0));
      if (to.node) pass->remember(to, given);
    }
    return results;
  }

  egr::Slots pull_back_with_graph(const Tensor& gradient) const {
    const bool records = autograd::is_recording() && autograd::needs_gradient(gradient);
    egr::Slots results(branches_.size());
    for (size_t i = 0; i < branches_.size(); ++i) {
      const LinearMap& map = branches_[i].map;
      Tensor& given = give(results[i], map(gradient));
      if (records) autograd::record(given, {{&gradient, map.adjoint()}});
    }
    return results;
  }

  // Call this after the maps, which check the gradient and the inputs' versions.
  void apply_rule(const Tensor& gradient, egr::Slots& results) const {
    const Tensors all = rule_.gradients(*branches_[0].map.call, rule_.inputs, gradient);
    for (size_t i = 0; i < branches_.size(); ++i)
      results[i] = {all.at(branches_[i].map.derivative)};
  }

  const char* op_;
  Branches branches_;  // empty once they have been freed
  NonlinearRule rule_{};
  GradNode* next_dead_ = nullptr;
};

bool has_been_freed(const Node& node) {
  if (const auto* ours = dynamic_cast<GradNode*>(node.get()); ours && ours->is_freed()) return true;
  try {
    egr::EnforceGradNodeHasInput(node.get());
  } catch (const std::exception&) {
    return true;
  }
  return false;
}

const DroppedHistory* dropped_by(const Node& node) {
  const auto* const ours = dynamic_cast<GradNode*>(node.get());
  return ours ? ours->dropped.get() : nullptr;
}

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

namespace autograd {

bool is_recording() { return paddle::imperative::GetCurrentTracer()->HasGrad(); }

bool needs_gradient(const Tensor& tensor) {
  egr::AutogradMeta* const meta = EagerUtils::nullable_autograd_meta(tensor);
  egr::ComputeRequireGradIter visitor;
  if (meta) visitor.visit(meta);
  return visitor.requires_gradient;
}

bool is_leaf(const Tensor& tensor) { return EagerUtils::IsLeafTensor(tensor); }

const void* history_of(const Tensor& tensor) {
  return needs_gradient(tensor) ? EagerUtils::grad_node(tensor).get() : nullptr;
}

// The assignment gives a tensor without a node that of a leaf.
bool was_told_to_stop(const Tensor& tensor) { return !!EagerUtils::grad_node(tensor); }

bool is_spent(const Tensor& tensor, size_t nodes) {
  return !!find_node({EagerUtils::grad_node(tensor)}, nodes, has_been_freed);
}

bool derives_only_from(const Tensor& tensor, const Tensors& leaves, size_t nodes) {
  const std::vector<Node> wanted = nodes_of(leaves);
  size_t count = 0;
  return !find_node({EagerUtils::grad_node(tensor)}, SIZE_MAX, [&](const Node& node) {
    return ++count > nodes || (node->name() == wanted[0]->name() &&
                               std::find(wanted.begin(), wanted.end(), node) == wanted.end());
  });
}

bool has_step_named(const Tensors& roots, const std::vector<std::string>& parts) {
  return !!find_node(nodes_of(roots), SIZE_MAX, [&](const Node& node) {
    const std::string name = node->name();
    return std::any_of(parts.begin(), parts.end(),
                       [&](const std::string& part) { return name.find(part) != name.npos; });
  });
}

bool is_made_by_view_op(const Tensor& tensor) {
  if (!needs_gradient(tensor) || is_leaf(tensor)) return false;
  const std::string name = EagerUtils::grad_node(tensor)->name();
  for (const char* op : {"AsComplex", "AsReal", "AsStrided", "Diagonal", "Flatten", "Imag", "Real",
                         "Reshape", "Slice", "Squeeze", "StridedSlice", "TensorUnfold", "Transpose",
                         "Unbind", "Unsqueeze", "ViewShape"}) {
    if (name == op + std::string("GradNode")) return true;
  }
  return false;
}

bool can_move_hooks(const Tensor& tensor) {
  const Node node = EagerUtils::grad_node(tensor);
  return node.use_count() == 2 && EagerUtils::OutRankInfo(tensor) == std::pair<size_t, size_t>() &&
         node->NextFunctions().size() == 1 && !has_been_freed(node);
}

std::shared_ptr<const void> hold_history(const Tensor& tensor) {
  return EagerUtils::grad_node(tensor);
}

std::shared_ptr<paddle::AbstractAutogradMeta> copy_of_history(const Tensor& tensor) {
  Tensor copy;
  egr::AutogradMeta* const meta = allow_gradient(copy);
  EagerUtils::SetOutRankWithSlot(meta, EagerUtils::OutRankInfo(tensor).first);
  EagerUtils::SetHistory(meta, EagerUtils::grad_node(tensor));
  return copy.mutable_autograd_meta();
}

void note_origin(const Tensor& buffer, std::string line) {
  auto* const node = dynamic_cast<GradNode*>(EagerUtils::grad_node(buffer).get());
  if (node) node->origin = std::make_shared<std::string>(std::move(line));
}

std::string origin_of_freed_history(const Tensors& roots) {
  std::unordered_set<const void*> searched;  // in vain, from an earlier write
  const Node write = find_node(nodes_of(roots), SIZE_MAX, [&](const Node& node) {
    const auto* const ours = dynamic_cast<GradNode*>(node.get());
    return ours && ours->origin && find_node({node}, SIZE_MAX, has_been_freed, searched);
  });
  return write ? *static_cast<GradNode&>(*write).origin : "";
}

bool drop_if_kept_alone(const Tensor& buffer, const std::vector<WeakHistory>& writes, size_t old) {
  std::vector<Node> nodes;
  for (const WeakHistory& write : writes) {
    if (const auto node = std::const_pointer_cast<void>(write.lock())) {
      nodes.push_back(std::static_pointer_cast<egr::GradNodeBase>(node));
    }
  }
  if (nodes.size() != writes.size() || !mostly_kept_by(nodes)) return false;
  std::vector<std::weak_ptr<egr::GradNodeBase>> behind;
  find_node(nodes, SIZE_MAX, [&](const Node& node) {
    behind.push_back(node);
    if (const DroppedHistory* const earlier = dropped_by(node)) {
      behind.insert(behind.end(), earlier->survivors.begin(), earlier->survivors.end());
    }
    return false;
  });
  Tensor leaf = snapshot(buffer);
  allow_gradient(leaf);
  const auto history = std::make_shared<DroppedHistory>();
  for (size_t i = 0; i < old; ++i) {
    auto& write = dynamic_cast<GradNode&>(*nodes[i]);
    write.drop_inputs(leaf), write.dropped = history;
  }
  nodes.clear();
  for (const auto& node : behind) {
    if (!node.expired()) history->survivors.insert(node);
  }
  return true;
}

void require_no_dropped_path(const Tensors& roots, const Tensors& inputs) {
  if (DroppedHistory::count == 0) return;
  const std::vector<Node> wanted = nodes_of(inputs);
  find_node(nodes_of(roots), SIZE_MAX, [&](const Node& node) {
    if (const DroppedHistory* const history = dropped_by(node)) {
      for (const Node& input : wanted) {
        if (history->survivors.count(input)) static_cast<GradNode&>(*node).refuse();
      }
    }
    return false;
  });
}

int64_t allocated_bytes(const phi::Place& place) {
  const bool is_gpu = place.GetType() == phi::AllocationType::GPU;
  const auto read = is_gpu ? paddle::memory::DeviceMemoryStatCurrentValue
                           : paddle::memory::HostMemoryStatCurrentValue;
  return read ? read("Allocated", is_gpu ? place.GetDeviceId() : 0) : 0;
}

void check_finite(const char* op, const Tensor& result) {
  const bool* const is_on = &paddle_flags::FLAGS_check_nan_inf;
  if (!is_on || !*is_on || !egr::CheckTensorHasNanOrInf || !result.defined()) return;
  const View view = view_of(result, "the result");
  if (view.empty() || !has_gradients(view.dtype)) return;
  // Stock's check ignores strides.
  egr::CheckTensorHasNanOrInf(op, copy_of(result, view.dtype, compute_place(result)));
}

void add_record(Tensor& tensor) { EagerUtils::autograd_meta(&tensor); }

void record(Tensor& result, std::vector<Edge> edges, bool keeps_hooks) {
  const char* const op = edges[0].map.call->op->name;
  GradNode::Branches branches;
  for (Edge& edge : edges) {
    if (egr::CheckGradNodeAccumulation) egr::CheckGradNodeAccumulation(*edge.input);
    branches.push_back({std::move(edge.map), EagerUtils::OutRankInfo(*edge.input)});
  }
  const auto node = GradNode::share(
      keeps_hooks ? new GradNode(*EagerUtils::grad_node(result), op, std::move(branches))
                  : new GradNode(op, std::move(branches)));
  for (size_t i = 0; i < edges.size(); ++i) node->SetGradOutMeta(*edges[i].input, i);

  egr::AutogradMeta* const meta = allow_gradient(result);
  EagerUtils::SetOutRankWithSlot(meta, 0);
  EagerUtils::SetHistory(meta, node);
  node->SetGradInMeta(result, 0);
}

void add_rule(const Tensor& result, NonlinearRule rule) {
  auto* const node = dynamic_cast<GradNode*>(EagerUtils::grad_node(result).get());
  if (node) node->add_rule(std::move(rule));
}

}  // namespace autograd

void check_autograd_abi() {
  const size_t words = vtable_words();
  require(words == egr::GradNodeBase::kVtableWords, "the vtable of GradNodeBase has ", words,
          " words, not ", egr::GradNodeBase::kVtableWords);
  // With room to spare, for members that the constructor leaves uninitialised.
  const size_t bytes = constructed_bytes();
  require(bytes + 128 <= sizeof(egr::GradNodeBase), "GradNodeBase has grown to ", bytes, " bytes");
}

}  // namespace safeops::glue
