// Keeps from oneDNN the calls that it cannot take, and only those.
#pragma once

#include <atomic>
#include <unordered_set>

#include "safeops/glue/predictor/graph.h"

namespace safeops::glue::predictor {

// Not with an NHWC op. Given its result, oneDNN moves the channels to the second axis and notes
// that for the whole thread, after which other ops take the wrong axes.
bool suits_onednn(Op* module);

// Before a pass that fuses ops, since a fused op has no plain form to go back to.
void screen_high_ranks(Op* module);

// Before a pass that fuses a change of shape into a neighbour. Only oneDNN's kernel would know of
// it then, and not shape inference, from which an empty result gets its shape.
void screen_unfusable_reshapes(Op* module);

// Before a pass that makes an fc of a product and a sum. oneDNN's keeps the weight and the bias of
// its first run, so only parameters will do.
void screen_changing_weights(Op* module);

// After the pass that hands all other ops to oneDNN. Takes back those whose ranks or
// attributes it would get wrong. `fused` has the ids of the ops that were there before.
void take_back_unfit_ops(Op* module, const std::unordered_set<uint64_t>& fused);

// After that. Branches and loops would hand on oneDNN's layouts as if they were row-major.
void convert_at_control_flow(Op* module);

// Only a run shows whether a tensor is empty. So this wraps oneDNN's entries in the kernel table,
// which then pass such calls to the plain kernel while `is_on` holds.
void route_empty_calls(const std::atomic<bool>& is_on);

}  // namespace safeops::glue::predictor
