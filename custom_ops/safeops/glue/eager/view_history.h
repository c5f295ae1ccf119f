// The steps that tie the histories of two tensors in one storage together. Either may show pairs of
// the other's floats as complex numbers. None of this needs the GIL.
#pragma once

#include "safeops/glue/autograd/autograd.h"

namespace safeops::glue {

// In elements from the start of the storage.
Layout layout_in_storage(const Tensor& tensor);

// Whether both have gradients, and read their storage as floats of one kind.
bool have_same_floats(const Tensor& a, const Tensor& b);

// Gives `view` the history of a view of `base`, whatever it had before.
void record_as_view(Tensor& view, const Tensor& base, bool keeps_hooks = false);

// Adds a write to the history of its target. `value` is null unless it needs a gradient.
void record_write(Tensor& target, const std::shared_ptr<const SavedCall>& write,
                  const Tensor* value);

// Adds that write to the history of `other`, which has the storage and the dtype of the target.
void record_write_through(const Tensor& target, SavedCall write, const Tensor* value,
                          Tensor& other);

// From now on the elements that `other` shares with `changed` have the history of `changed`.
void record_overlay(const Tensor& changed, Tensor& other);

}  // namespace safeops::glue
