// What the eager bindings need from Paddle's autograd engine. There are two ways to get it: a grad
// node of our own (grad_node.cc), which rests on classes that Paddle does not publish, and hooks on
// stock nodes (glue/eager/hook_autograd.h), which are slower and need only the Python API.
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

class Autograd {
 public:
  // False under paddle.no_grad.
  virtual bool is_recording() = 0;

  // The opposite of stop_gradient.
  virtual bool needs_gradient(const Tensor& tensor) = 0;
  virtual bool is_leaf(const Tensor& tensor) = 0;

  // Changes whenever the tensor's history does. Null for a tensor that needs no gradient.
  virtual const void* history_of(const Tensor& tensor) = 0;

  // Whether stop_gradient has ever been assigned to, of a view that needs no gradient.
  virtual bool was_told_to_stop(const Tensor&) { return false; }

  // Whether a backward pass has freed one of the nearest `nodes` of the tensor's history, so that
  // another pass through it would fail.
  virtual bool is_spent(const Tensor&, size_t /* nodes */) { return false; }

  // Paddle makes a tensor's autograd record only when it is first needed. This makes it now.
  virtual void add_record(Tensor& tensor) = 0;

  // Gives `result` a new history. It may be one of the inputs, whose old history the edge then
  // takes. Only the map of the first edge may overwrite the gradient.
  virtual void record(Tensor& result, std::vector<Edge> edges) = 0;

  // Adds the rule to the node that has just been recorded for `result`. False if there is no way
  // to.
  virtual bool add_rule(const Tensor& /* result */, NonlinearRule) { return false; }

 protected:
  ~Autograd() = default;
};

// Set whenever a backward pass that frees its graph goes through a native node.
inline std::atomic<bool> has_freed_nodes{false};

// Calling any function of this one is safe only on a Paddle for which check_native_autograd passes.
Autograd& native_autograd();

// Throws unless Paddle's classes match their declarations in paddle_abi.h, as far as that can be
// measured. It may crash where they do not, so call it in a process of its own.
void check_native_autograd();

}  // namespace safeops::glue
