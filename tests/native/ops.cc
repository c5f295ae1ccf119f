// The ops of the test interface.
#include "native/interface.h"
#include "safeops/ops/detection/fpn.h"
#include "safeops/ops/detection/generate_proposals.h"
#include "safeops/ops/detection/nms.h"
#include "safeops/ops/nonzero/nonzero.h"
#include "safeops/ops/strided/reads_grad.h"

namespace safeops::testing {
namespace {

Slices next_slices(Arguments& in) { return {in.list(), in.list(), in.list(), in.list()}; }
Layout next_window(Arguments& in) { return {in.list(), in.list(), in.integer()}; }
Reduction next_reduction(Arguments& in) {
  return {in.list(), parse_reduce_op(in.text()), in.flag()};
}

ProposalOptions next_options(Arguments& in, bool fixed_shape) {
  return {in.integer(), in.integer(), in.real(), in.real(),
          in.real(),    in.flag(),    in.flag(), fixed_shape};
}

// Hands out the tensors in lists, whose lengths are the next integers.
class TensorLists {
 public:
  explicit TensorLists(Arguments& in) : in_(in) {}

  std::vector<View> list() {
    std::vector<View> views(in_.integer());
    for (View& view : views) view = in_.tensor(next_++);
    return views;
  }

  std::optional<View> optional() {
    const std::vector<View> views = list();
    return views.empty() ? std::nullopt : std::optional(views[0]);
  }

 private:
  Arguments& in_;
  int64_t next_ = 0;
};

template <bool kFixedShape>
void run_proposals(Device& device, Arguments& in) {
  generate_proposals(device, {in.tensor(0), in.tensor(1), in.tensor(2), in.tensor(3), in.tensor(4)},
                     next_options(in, kFixedShape));
}

template <bool kFixedShape>
void run_fpn_proposals(Device& device, Arguments& in) {
  TensorLists next(in);
  const FpnInputs inputs{next.list(), next.list(), next.list()[0], next.list(), next.list()};
  const ProposalOptions options = next_options(in, kFixedShape);
  generate_fpn_proposals(device, inputs, options, in.flag());
}

void run_distribute(Device& device, Arguments& in) {
  TensorLists next(in);
  const View rois = next.list()[0];
  std::optional<Counts> counts;
  if (const auto given = next.optional()) counts = read_counts(device, {*given}, "rois_num")[0];
  distribute_fpn_proposals(device, rois, counts,
                           {in.integer(), in.integer(), in.integer(), in.real(), in.flag()});
}

void run_collect(Device& device, Arguments& in) {
  TensorLists next(in);
  const std::vector<View> rois = next.list(), scores = next.list();
  const std::vector<Counts> counts = read_counts(device, next.list(), "rois_num_per_level");
  collect_fpn_proposals(device, rois, scores, counts, in.integer());
}

template <bool kFixedShape>
void run_nms(Device& device, Arguments& in) {
  TensorLists next(in);
  const NmsInputs inputs{next.list()[0], next.optional(), next.optional()};
  NmsOptions options{in.real(), std::nullopt, in.integer(), kFixedShape};
  if (in.flag()) {
    for (int64_t& label : options.categories.emplace(in.integer())) label = in.integer();
  }
  nms(device, inputs, options);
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
    {"generate_proposals", run_proposals<false>},
    {"generate_proposals_static", run_proposals<true>},
    {"generate_fpn_proposals", run_fpn_proposals<false>},
    {"generate_fpn_proposals_static", run_fpn_proposals<true>},
    {"distribute_fpn_proposals", run_distribute},
    {"collect_fpn_proposals", run_collect},
    {"nms", run_nms<false>},
    {"nms_static", run_nms<true>},
}};

}  // namespace
}  // namespace safeops::testing
