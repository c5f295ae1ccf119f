// Two faults that arise before stock's kernels are reached, in eager mode alone.
#pragma once

namespace safeops::glue {

// Stock reads a shape, a list of bounds and the like from a tensor as if that were dense. While
// this is on, it gets a dense copy. Where Paddle has no linkage slot for that, nothing changes.
void follow_strides_of_integers(bool on);

// Before 3.1, an empty result has a null address, for which the backward pass drops it and then
// crashes in the next step. While one of these lives, empty results on the CPU have an address.
class EmptyGradients {
 public:
  EmptyGradients();
  EmptyGradients(const EmptyGradients&) = delete;
  ~EmptyGradients();
};

}  // namespace safeops::glue
