// The ops of the test interface.
#include "core/gradients.h"
#include "core/nonzero.h"
#include "core/proposals.h"
#include "native/interface.h"

namespace safeops::testing {
namespace {

Slices next_slices(Arguments& in) { return {in.list(), in.list(), in.list(), in.list()}; }
Layout next_window(Arguments& in) { return {in.list(), in.list(), in.integer()}; }
Reduction next_reduction(Arguments& in) {
  return {in.list(), parse_reduce_op(in.text()), in.flag()};
}

ProposalOptions next_options(Arguments& in) {
  return {in.integer(), in.integer(), in.real(), in.real(), in.real(), in.flag(), in.flag()};
}

const Registration kOps{{
    {"nonzero", [](Device& d, Arguments& in) { nonzero(d, in.tensor(0)); }},
    {"nonzero_static",
     [](Device& d, Arguments& in) {
       const int64_t size = in.integer();
       nonzero_static(d, in.tensor(0), size, in.integer());
     }},
    {"contiguous", [](Device& d, Arguments& in) { contiguous(d, in.tensor(0)); }},
    {"strided_slice",
     [](Device& d, Arguments& in) { read_slices(d, in.tensor(0), next_slices(in)); }},
    {"strided_read",
     [](Device& d, Arguments& in) { strided_read(d, in.tensor(0), next_window(in)); }},
    {"broadcast_read",
     [](Device& d, Arguments& in) { broadcast_read(d, in.tensor(0), in.list()); }},
    {"reduce_read",
     [](Device& d, Arguments& in) { reduce_read(d, in.tensor(0), next_reduction(in)); }},
    // Derivatives take x, and then the gradient or the change.
    {"strided_slice_grad",
     [](Device& d, Arguments& in) {
       slice_grad(d, in.tensor(1), in.tensor(0).shape, next_slices(in));
     }},
    {"strided_read_grad",
     [](Device& d, Arguments& in) {
       strided_read_grad(d, in.tensor(1), in.tensor(0).shape, next_window(in));
     }},
    {"broadcast_read_grad",
     [](Device& d, Arguments& in) { broadcast_read_grad(d, in.tensor(1), in.tensor(0).shape); }},
    {"reduce_read_grad",
     [](Device& d, Arguments& in) {
       reduce_read_grad(d, in.tensor(1), in.tensor(0), next_reduction(in));
     }},
    {"reduce_read_tangent",
     [](Device& d, Arguments& in) {
       reduce_read_tangent(d, in.tensor(1), in.tensor(0), next_reduction(in));
     }},
    {"generate_proposals",
     [](Device& d, Arguments& in) {
       generate_proposals(d, {in.tensor(0), in.tensor(1), in.tensor(2), in.tensor(3), in.tensor(4)},
                          next_options(in));
     }},
}};

}  // namespace
}  // namespace safeops::testing
