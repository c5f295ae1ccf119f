// What the eager bindings need from Paddle's autograd engine. It rests on classes that Paddle does
// not publish, so none of it may be called on a Paddle that has not passed check_autograd_abi.
#pragma once

#include "safeops/glue/autograd/saved_call.h"

namespace safeops::glue {

// An input, and the map from the result's gradient to its own.
struct Edge {
  const Tensor* input;
  LinearMap map;
};

// The maps of a node treat its inputs as constants. Where the gradients depend on those smoothly,
// as for a product, this gives them with a history of their own while a backward pass is recorded.
struct NonlinearRule {
  Tensors inputs;  // with their histories, in the order of the op's derivatives
  Tensors (*gradients)(const SavedCall& call, const Tensors& inputs, const Tensor& gradient);
};

namespace autograd {

// False under paddle.no_grad.
bool is_recording();

// The opposite of stop_gradient.
bool needs_gradient(const Tensor& tensor);
bool is_leaf(const Tensor& tensor);

// Changes whenever the tensor's history does. Null for a tensor that needs no gradient.
const void* history_of(const Tensor& tensor);

// Whether stop_gradient has ever been assigned to, of a view that needs no gradient.
bool was_told_to_stop(const Tensor& tensor);

// Whether a backward pass has freed one of the nearest `nodes` of the tensor's history, so that
// another pass through it would fail.
bool is_spent(const Tensor& tensor, size_t nodes);

// Whether the tensor's history has at most so many nodes, and ends in no leaf but these.
bool derives_only_from(const Tensor& tensor, const Tensors& leaves, size_t nodes);

// Whether the name of any step in the histories of `roots` holds one of `parts`.
bool has_step_named(const Tensors& roots, const std::vector<std::string>& parts);

// Whether the last step of its history is one of stock's ops that give views.
bool is_made_by_view_op(const Tensor& tensor);

// Whether `record` may replace the last step of its history and keep the hooks: nothing derives
// from that step yet.
bool can_move_hooks(const Tensor& tensor);

// Keeps its present history alive.
std::shared_ptr<const void> hold_history(const Tensor& tensor);

// A record of its own with the history of a tensor that has just been written to.
std::shared_ptr<paddle::AbstractAutogradMeta> copy_of_history(const Tensor& tensor);

// Notes the user's line that gave a buffer its history, which has just been recorded.
void note_origin(const Tensor& buffer, std::string line);

// The line of such a write whose graph has been freed, in the history of `roots`. Empty if none.
std::string origin_of_freed_history(const Tensors& roots);

// `writes` are nodes of ours with an origin, the last of which wrote to `buffer`. If little else
// keeps the graphs behind them alive, the first `old` let go of theirs, and raise if a gradient
// reaches them.
using WeakHistory = std::weak_ptr<const void>;
bool drop_if_kept_alone(const Tensor& buffer, const std::vector<WeakHistory>& writes, size_t old);

// paddle.grad leaves out the nodes that do not lead to its inputs, and so would not reach those.
void require_no_dropped_path(const Tensors& roots, const Tensors& inputs);

// What Paddle's tensors take on that device. Zero where Paddle does not tell.
int64_t allocated_bytes(const phi::Place& place);

// The whole of an auto-parallel tensor, as a dense one. A result of ours gets such a gradient if
// one of stock's ops has combined it with a distributed tensor. The bindings set this.
inline Tensor (*gather_shards)(const Tensor& distributed) = nullptr;

// Under FLAGS_check_nan_inf, throws as stock's ops do if a result is not finite.
void check_finite(const char* op, const Tensor& result);

// Paddle makes a tensor's autograd record only when it is first needed. This makes it now.
void add_record(Tensor& tensor);

// Gives `result` a new history. It may be one of the inputs, whose old history the edge then takes.
// Only the map of the first edge may overwrite the gradient.
void record(Tensor& result, std::vector<Edge> edges, bool keeps_hooks = false);

// Adds the rule to the node that has just been recorded for `result`, if one has.
void add_rule(const Tensor& result, NonlinearRule rule);

}  // namespace autograd

// Set whenever a backward pass that frees its graph goes through one of our nodes.
inline std::atomic<bool> has_freed_nodes{false};

// Throws unless Paddle's classes match their declarations in paddle_abi.h, as far as that can be
// measured. It may crash where they do not, so call it in a process of its own.
void check_autograd_abi();

}  // namespace safeops::glue
