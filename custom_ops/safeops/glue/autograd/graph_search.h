// Searches of Paddle's autograd graph, from the results towards the leaves.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "safeops/glue/autograd/paddle_abi.h"

namespace safeops::glue {

using Node = std::shared_ptr<egr::GradNodeBase>;

// The first node that `is_wanted` among the nearest `limit`, or null.
template <class Predicate>
Node find_node(std::vector<Node> queue, size_t limit, const Predicate& is_wanted,
               std::unordered_set<const void*>& seen) {
  for (size_t i = 0; i < std::min(queue.size(), limit); ++i) {
    if (!queue[i]) continue;
    if (is_wanted(queue[i])) return queue[i];
    for (Node& next : queue[i]->NextFunctions()) {
      if (next && seen.insert(next.get()).second) queue.push_back(std::move(next));
    }
  }
  return nullptr;
}

template <class Predicate>
Node find_node(std::vector<Node> queue, size_t limit, const Predicate& is_wanted) {
  std::unordered_set<const void*> seen;
  return find_node(std::move(queue), limit, is_wanted, seen);
}

inline std::vector<Node> nodes_of(const Tensors& tensors) {
  std::vector<Node> nodes;
  for (const Tensor& tensor : tensors) nodes.push_back(egr::EagerUtils::grad_node(tensor));
  return nodes;
}

// Whether most of the steps behind `writes` live only because of those nodes. Whoever else holds a
// node, such as a tensor, shows in its count of references.
inline bool mostly_kept_by(const std::vector<Node>& writes) {
  struct Step {
    Node node;
    long edges_in = 0;
    bool is_write = false, is_held = false;
  };
  std::unordered_map<const void*, Step> steps;
  std::vector<Step*> queue;
  const auto step_of = [&](const Node& node) -> Step& {
    const auto [at, is_new] = steps.try_emplace(node.get(), Step{node});
    if (is_new) queue.push_back(&at->second);
    return at->second;
  };
  for (const Node& write : writes) step_of(write).is_write = true;
  std::vector<Step*> inner;
  for (size_t i = 0; i < queue.size(); ++i) {
    const std::vector<Node> inputs = queue[i]->node->NextFunctions();
    for (const Node& input : inputs) {
      if (input) ++step_of(input).edges_in;
    }
    if (!inputs.empty() && !queue[i]->is_write) inner.push_back(queue[i]);
  }

  std::vector<Step*> held;
  const auto hold = [&](Step& step) {
    if (!step.is_write && !std::exchange(step.is_held, true)) held.push_back(&step);
  };
  for (Step* const step : inner) {
    if (step->node.use_count() > step->edges_in + 1) hold(*step);
  }
  for (size_t i = 0; i < held.size(); ++i) {
    for (const Node& input : held[i]->node->NextFunctions()) {
      if (input) hold(steps.at(input.get()));
    }
  }
  const size_t alone =
      std::count_if(inner.begin(), inner.end(), [](Step* x) { return !x->is_held; });
  return 2 * alone > inner.size();
}

}  // namespace safeops::glue
