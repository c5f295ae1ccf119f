// What each of stock's kernels needs before it. tests/sweep finds the kernels that need a row.
#include <climits>
#include <cmath>

#include "safeops/glue/kernel_table/guarded_call.h"
#include "safeops/glue/linkage.h"

#include "paddle/phi/core/meta_tensor.h"

namespace safeops::glue::guards {
namespace {

// Most of stock's kernels learnt of empty inputs in the first of these, and the rest in the second.
constexpr Release k3_1{3, 1}, k3_2{3, 2};

void require_within(const char* argument, int64_t value, int64_t first, int64_t end) {
  IdRange{argument, first, end, first}.require(value);
}

void require_at_least(const char* argument, int64_t value, int64_t least) {
  require(value >= least, argument, " must be at least ", least, ", got ", value);
}

void require_at_least(GuardedCall& call, const char* attribute, int64_t least) {
  for (const int64_t value : call.list(attribute)) require_at_least(attribute, value, least);
}

Dims listed(const Integers& values) { return {values.begin(), values.end()}; }

// Stock reads these on the host, so a GPU has to wait for them in any case.
Integers lengths(GuardedCall& call, const char* input, int64_t count, int64_t least, int64_t most) {
  const Integers given = call.integers(input);
  require(static_cast<int64_t>(given.size()) >= count, input, " must have ", count,
          " entries, got ", given.size());
  for (int64_t i = 0; i < count; ++i) require_within(input, given[i], least, most + 1);
  return given;
}

// What lies past a row's length is padding, which may hold anything.
// Returns whether any row has a label.
bool check_transcripts(GuardedCall& call, const char* input, int64_t rows, int64_t longest,
                       int64_t classes) {
  require_within("blank", call["blank"], 0, classes);
  const int64_t width = call.size(input, 1);
  require(call.size(input, 0) >= rows, input, " must have ", rows, " rows, got shape ",
          call.shape(input));
  const Integers used = lengths(call, "label_lengths", rows, 0, min_of(width, longest));
  const Integers labels = call.integers(input);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < used[row]; ++i)
      require_within(input, labels[row * width + i], 0, classes);
  }
  return std::any_of(used.begin(), used.begin() + rows, [](int64_t count) { return count > 0; });
}

void sum_of_nothing(GuardedCall& call) {
  if (call.has_empty_input()) call.give_zeros();
}

void zeros_for_empty_x(GuardedCall& call) {
  if (call.is_empty("x")) call.give_zeros();
}

// For an op such as argmax, which has no answer for no elements.
void refuse_to_invent(GuardedCall& call) {
  if (!call.has_empty_input()) return;
  const Dims result = call.output_shape(0);
  require(result.contains(0), "x must have elements for each element of the result, of shape ",
          result, ", but is empty");
}

// The same, where stock cannot give an empty result either.
void needs_elements(GuardedCall& call) {
  if (!call.has_empty_input()) return;
  refuse_to_invent(call);
  call.give_zeros();
}

// Before 3.1, stock takes as many axes as x has for all of them, which is right only if they are.
void distinct_axes(GuardedCall& call) {
  const Integers axes = call.list("axis");
  if (axes.size() < 2) return;
  const int rank = call.shape("x").size();
  uint32_t seen = 0;
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank) return;  // which stock refuses
    seen |= 1u << (axis + rank) % rank;
  }
  const int count = __builtin_popcount(seen);
  if (count == rank || count == static_cast<int>(axes.size())) return;
  fail(ErrorKind::kValue, "axis must name each axis at most once, got ", listed(axes));
}

void extreme(GuardedCall& call) {
  if (paddle_is_before(k3_1)) distinct_axes(call);
  needs_elements(call);
}

// That of a whole tensor is NaN.
void median(GuardedCall& call) {
  if (paddle_is_before(k3_1)) return needs_elements(call);
  if (call.is_empty("x") && call.maybe("axis")) refuse_to_invent(call);
}

void topk(GuardedCall& call) {
  if (call.is_empty("x")) require_within("k", call["k"], 0, call.size("x", call["axis"]) + 1);
}

void bincount(GuardedCall& call) {
  if (!call.is_empty("x") || call["minlength"] < 0) return;
  using Type = std::optional<phi::DataType>;
  call.set_output(0, {call["minlength"]}, call.has("weights") ? Type() : phi::DataType::INT64);
  call.give_zeros();
}

// Stock gives no rank at all.
void lstsq(GuardedCall& call) {
  if (paddle_is_before({3, 0}) || !call.is_empty("x")) return;
  const Dims x = call.shape("x");
  if (x.size() < 2) return;
  Dims batch(x.begin(), x.end() - 2);
  call.set_output(1, {0});
  call.set_output(2, batch, phi::DataType::INT64);
  batch.push_back(min_of(call.size("x", -2), call.size("x", -1)));
  call.set_output(3, batch);
  call.give_zeros();
}

// Stock's own route for a few tensors on axis 0 is right, and also joins their levels of detail.
void concat(GuardedCall& call) {
  const Dims result = call.output_shape(0);
  if (!result.contains(0) || result.contains(kUnknown)) return;
  if (call["axis"] != 0 || call.count("x") >= 10) call.give_zeros();
}

void bilinear(GuardedCall& call) {
  if (!call.has_empty_input()) return;
  call.has("bias") && !call.is_empty("bias") ? call.give_broadcast("bias") : call.give_zeros();
}

void unique(GuardedCall& call) {
  const std::optional<int64_t> axis = call.maybe("axis");
  const Dims sizes = call.shape("x");
  if (!axis || sizes.size() == 0) return;
  require_within("axis", *axis, -sizes.size(), sizes.size());
  if (!paddle_is_before(k3_2) || !sizes.contains(0)) return;
  require(call.size("x", *axis) == 0, "x must not be empty on other axes than ", *axis,
          ", got shape ", sizes);
  call.give_zeros();
}

void embedding(GuardedCall& call) {
  const int64_t padding = call["padding_idx"];  // of which -1 stands for none
  call.require_ids("x", 0, call.size("weight", 0), padding == -1 ? 0 : padding);
}

void cross_entropy(GuardedCall& call) {
  if (call["soft_label"]) return call.is_empty("input") ? call.give_zeros() : void();
  if (!call.is_on_host() || call.is_empty("input")) {
    call.require_ids("label", 0, call.size("input", call["axis"]), call["ignore_index"]);
  }
}

void check_labels(GuardedCall& call) {
  call.require_ids("label", 0, call.size("input", 1), call["ignore_index"]);
}

void nll_loss(GuardedCall& call) {
  if (!call.is_on_host()) check_labels(call);
  if (call.is_empty("label") && call.text("reduction") == "mean") {
    std::vector<double> mean{NAN}, total_weight{0};
    call.give(0, call.output_shape(0), mean);
    return call.give(1, call.output_shape(1), total_weight);
  }
  // For each ignored pixel, stock writes a zero to where its loss would be without the reduction.
  const Dims input = call.shape("input");
  if (!call.is_on_host() || input.size() != 4) return;
  const int64_t pixels = input[0] * input[2] * input[3];
  if (pixels <= 16) {  // a look at so few costs less than the room
    const Integers labels = call.integers("label");
    if (!std::count(labels.begin(), labels.end(), call["ignore_index"])) return;
  }
  call.lend_room(0, pixels);
}

// On each rank, the labels count the classes of all.
void margin_cross_entropy(GuardedCall& call) {
  if (call["nranks"] == 1) call.require_ids("label", 0, call.size("logits", -1));
}

void hsigmoid_loss(GuardedCall& call) {
  const int64_t nodes = call.size("weight", 0), classes = call["num_classes"];
  require(call.size("weight", 1) == call.size("input", 1), "weight must have ",
          call.size("input", 1), " columns, as input has, got shape ", call.shape("weight"));
  if (!call.has("path_table")) {
    require_within("num_classes", classes, 2, nodes + 2);
    return call.require_ids("label", 0, classes);
  }
  for (const int64_t node : call.integers("path_table")) {
    if (node >= 0) require_within("path_table", node, 0, nodes);  // a negative one ends a path
  }
}

// Stock divides by the number of labels in the batch. Without any, each row's only path is blank
// throughout. The second result is the gradient by the logits.
void give_loss_of_blanks(GuardedCall& call, const Integers& steps) {
  const Dims shape = call.shape("log_probs");
  const int64_t rows = shape[1], classes = shape[2], blank = call["blank"];
  std::vector<double> losses(rows), values = call.reals("log_probs");
  for (int64_t i = 0; i < shape[0] * rows; ++i) {
    double *const first = &values[i * classes], *const end = first + classes;
    if (i / rows >= steps[i % rows]) {
      std::fill(first, end, 0);
      continue;
    }
    const double top = *std::max_element(first, end);
    double total = 0;
    for (const double* x = first; x < end; ++x) total += std::exp(*x - top);
    losses[i % rows] += top + std::log(total) - first[blank];
    std::transform(first, end, first, [&](double x) { return std::exp(x - top) / total; });
    first[blank] -= 1;
  }
  call.give(0, {rows, 1}, losses);
  call.give(1, shape, values);
}

void ctc_loss(GuardedCall& call) {
  if (!call.has("input_lengths") || !call.has("label_lengths") || call.is_empty("log_probs"))
    return;
  const int64_t rows = call.size("log_probs", 1);
  const Integers steps = lengths(call, "input_lengths", rows, 0, call.size("log_probs", 0));
  if (!check_transcripts(call, "labels", rows, INT_MAX, call.size("log_probs", 2))) {
    return give_loss_of_blanks(call, steps);
  }
  // For a row without steps, stock writes outside its scratch memory.
  require(std::count(steps.begin(), steps.end(), 0) == 0, "input_lengths must lie in [1, ",
          call.size("log_probs", 0) + 1, "), got 0");
}

void rnnt_loss(GuardedCall& call) {
  if (call.is_empty("input")) return;
  const int64_t rows = call.size("input", 0), longest = call.size("input", 2) - 1;
  lengths(call, "input_lengths", rows, 1, call.size("input", 1));
  require(call.size("label", 1) >= longest, "label must have ", longest, " columns, got shape ",
          call.shape("label"));
  check_transcripts(call, "label", rows, longest, call.size("input", 3));
}

void rnn(GuardedCall& call) {
  const int64_t steps = call.size("inputs", 0), rows = call.size("inputs", 1);
  require(steps > 0, "inputs must have at least 1 time step, got 0");
  constexpr size_t kDropoutState = 1;  // which the layer keeps from call to call
  if (rows == 0) return call.give_zeros(0, kDropoutState);
  if (call.has("sequence_length")) lengths(call, "sequence_length", rows, 0, steps);
}

void viterbi_decode(GuardedCall& call) {
  if (call.size("potentials", 0) == 0) return call.give_zeros();
  call.require_ids("lengths", 0, call.size("potentials", 1) + 1);
}

void max_unpool(GuardedCall& call) {
  const Dims result = call.output_shape(0);
  if (result.size() < 3 || result.contains(kUnknown)) return;
  call.require_ids("indices", 0, element_count({result.begin() + 2, result.end()}));
}

void segment_pool(GuardedCall& call) {
  if (!call.is_empty("data")) return;
  const Integers ids = call.integers("segment_ids");
  if (!ids.empty()) require_within("segment_ids", ids.back(), 0, INT_MAX);
  call.give_zeros(ids.empty() ? 0 : ids.back() + 1);
}

void check_edges(GuardedCall& call, int64_t sources, int64_t targets) {
  call.require_ids("src_index", 0, sources);
  call.require_ids("dst_index", 0, targets);
}

void send_and_receive(GuardedCall& call) {
  const int64_t nodes = call.size("x", 0), wanted = call["out_size"];
  check_edges(call, nodes, wanted > 0 ? wanted : nodes);
}

void send_and_receive_grad(GuardedCall& call) {
  check_edges(call, call.size("x", 0), call.size("out_grad", 0));
}

void send_uv(GuardedCall& call) { check_edges(call, call.size("x", 0), call.size("y", 0)); }

void reindex_graph(GuardedCall& call) {
  const int64_t edges = element_count(call.shape("neighbors"));
  int64_t total = 0;
  for (const int64_t count : call.integers("count")) {
    require_within("count", count, 0, edges + 1);
    total += count;
  }
  require(total == edges, "count must add up to the ", edges, " neighbors, got ", total);
}

// Only the nodes that are asked for are looked at, since the graph may be huge.
void sample_neighbors(GuardedCall& call) {
  const int64_t edges = element_count(call.shape("row"));
  call.require_ids("input_nodes", 0, element_count(call.shape("colptr")) - 1);
  for (const int64_t node : call.integers("input_nodes")) {
    const int64_t first = call.entry("colptr", node);
    require_within("colptr", first, 0, edges + 1);
    require_within("colptr", call.entry("colptr", node + 1), first, edges + 1);
  }
  if (call["sample_size"] < 0) call.pass("sample_size", INT_MAX);  // the default, which means all
}

void weighted_sample_neighbors(GuardedCall& call) {
  require(call["sample_size"] != 0, "sample_size must be at least 1, or -1 for all, got 0");
  sample_neighbors(call);
}

void yolo_loss(GuardedCall& call) {
  if (call.is_empty("x")) return needs_elements(call);
  const std::vector<double> boxes = call.reals("gt_box");
  const Integers labels = call.integers("gt_label");
  for (size_t i = 0; i < labels.size() && 4 * i + 3 < boxes.size(); ++i) {
    const double* const box = &boxes[4 * i];
    if (box[2] < 1e-6 || box[3] < 1e-6) continue;  // padding
    require_within("gt_label", labels[i], 0, call["class_num"]);
    for (const int axis : {0, 1}) {
      // The cell is found by truncation, so a little below 0 still gives the first.
      require(box[axis] * call.size("x", 3 - axis) > -1 && box[axis] < 1,
              "the centres in gt_box must lie in [0, 1), got ", box[axis]);
    }
  }
}

void psroi_pool(GuardedCall& call) {
  if (call.has("boxes_num")) call.require_ids("boxes_num", 0, call.size("boxes", 0) + 1);
  if (call.is_empty("x")) call.give_zeros();
}

void grid_sample(GuardedCall& call) {
  refuse_to_invent(call);
  if (paddle_is_before(k3_2) && call.is_on_host()) call.pass_finite("grid");
}

// Shape inference lets negative sizes through, and two of them make a positive count.
bool has_negative_size(const Dims& shape) {
  return std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; });
}

void convolution(GuardedCall& call) {
  require_at_least(call, "dilation", 1);
  const Dims weight = call.shape("weight"), result = call.output_shape(0);
  for (int axis = 2; axis < weight.size(); ++axis) require_at_least("kernel_size", weight[axis], 1);
  const bool is_negative = has_negative_size(result);
  if (!is_negative && (!result.contains(0) || call.has_empty_input())) return;
  fail(ErrorKind::kValue, "the result's sizes must be at least ", int{!is_negative}, ", got ",
       result, " from x of shape ", call.shape("x"), ", weight of shape ", weight, ", padding ",
       listed(call.list("padding")), " and dilation ", listed(call.list("dilation")));
}

// Where a pool is adaptive, its kernel's size stands for that of its result.
void require_output_size(GuardedCall& call) {
  for (const int64_t size : call.list("kernel_size")) require_at_least("output_size", size, 0);
}

void pool(GuardedCall& call) {
  const bool is_adaptive = call["adaptive"], is_global = call["global_pooling"];
  if (is_adaptive && !is_global) require_output_size(call);
  if (!call.is_empty("x")) return;
  const Integers sizes = call.list("kernel_size");
  const bool is_one = std::all_of(sizes.begin(), sizes.end(), [](int64_t n) { return n == 1; });
  const bool is_mean = call.text("type") == "avg" && (is_global || (is_adaptive && is_one));
  if (!is_mean) refuse_to_invent(call);  // as that of a whole image is NaN
}

void pool_with_indices(GuardedCall& call) {
  if (call["global_pooling"]) return needs_elements(call);
  if (call["adaptive"]) {
    require_output_size(call);
    return needs_elements(call);
  }
  require_at_least(call, "kernel_size", 1);
  require_at_least(call, "stride", 1);
  // A window that sees only padding has no index, and its gradient would land outside x.
  const Integers window = call.list("kernel_size"), padding = call.list("padding");
  for (size_t i = 0; i < min_of(window.size(), padding.size()); ++i) {
    require_within("padding", padding[i], 0, window[i]);
  }
  if (has_negative_size(call.output_shape(0))) {
    fail(ErrorKind::kValue, "kernel_size must fit x of shape ", call.shape("x"), " with padding ",
         listed(padding), ", got ", listed(window));
  }
  needs_elements(call);
}

void fractional_pool(GuardedCall& call) {
  require_at_least(call, "output_size", 1);
  require_at_least(call, "kernel_size", 0);  // which stands for none
  const double shift = call.real_list("random_u")[0];
  require(shift >= 0 && shift <= 1, "random_u must lie in (0, 1), got ", shift);
  refuse_to_invent(call);
}

// The pairs start at the last axis of the image.
void pad3d(GuardedCall& call) {
  const Integers pads = call.list("pad");
  if (pads.size() != 6) return;
  const int last = call.text("data_format") == "NDHWC" ? 3 : 4;
  for (int i = 0; i < 3; ++i) {
    require_at_least("the sum of an axis's two pads", pads[2 * i] + pads[2 * i + 1],
                     -call.size("x", last - i));
  }
  if (call.text("mode") != "constant") refuse_to_invent(call);
}

void pixel_shuffle(GuardedCall& call) {
  require_at_least(call, "upscale_factor", 1);
  if (paddle_is_before(k3_1)) sum_of_nothing(call);
}

void affine_grid(GuardedCall& call) {
  const Integers sizes = call.list("out_shape");
  for (size_t i = 2; i < sizes.size(); ++i) require_at_least("a side in out_shape", sizes[i], 1);
}

void require_axes(size_t count) { require(count > 0, "axes must have at least 1 entry, got []"); }

void fourier_transform(GuardedCall& call) {
  const Integers axes = call.list("axes");
  require_axes(axes.size());
  for (const int64_t axis : axes) {
    if (std::count(axes.begin(), axes.end(), axis) == 1) continue;
    fail(ErrorKind::kValue, "axes must name each axis at most once, got ", listed(axes));
  }
  refuse_to_invent(call);
}

// Stock adds the two as ints.
void shard_index(GuardedCall& call) {
  const int64_t most = INT_MAX - max_of<int64_t>(call["index_num"], 0);
  require_within("nshards", call["nshards"], 1, most + 1);
}

// Before 3.2, stock counts the result's rows in an int.
void repeat_interleave(GuardedCall& call) {
  const int64_t rows = max_of<int64_t>(call.size("x", call["axis"]), 1);
  require_within("repeats", call["repeats"], 0, INT_MAX / rows + 1);
}

using Meta = const phi::MetaTensor&;
using Ints = const std::vector<int>&;

template <auto kOurs>
decltype(kOurs) stock_of = nullptr;

void infer_real_transform(Meta x, const std::vector<int64_t>& axes, const std::string& norm,
                          bool is_forward, bool is_half, phi::MetaTensor* out,
                          phi::MetaConfig config) {
  check_early("fft_r2c", [&] { require_axes(axes.size()); });
  stock_of<infer_real_transform>(x, axes, norm, is_forward, is_half, out, config);
}

void infer_deformable(Meta x, Meta offset, Meta weight, Meta mask, Ints stride, Ints padding,
                      Ints dilation, int deformable_groups, int groups, int step,
                      phi::MetaTensor* out, phi::MetaConfig config) {
  check_early("deformable_conv", [&] {
    require_at_least("deformable_groups", deformable_groups, 1);
    require_at_least("groups", groups, 1);
  });
  stock_of<infer_deformable>(x, offset, weight, mask, stride, padding, dilation, deformable_groups,
                             groups, step, out, config);
}

// The symbol spells out the parameters, so another signature is not found.
template <auto kOurs>
void stand_before(const char* symbol) {
  const Linkage linkage(symbol);
  stock_of<kOurs> = reinterpret_cast<decltype(kOurs)>(linkage.function());
  if (stock_of<kOurs>) linkage.redirect(reinterpret_cast<void*>(kOurs));
}

}  // namespace

void guard_inference() {
  stand_before<infer_real_transform>(
      "_ZN3phi15FFTR2CInferMetaERKNS_10MetaTensorERKSt6vectorIlSaIlEERKNSt7__cxx1112basic_"
      "stringIcSt11char_traitsIcESaIcEEEbbPS0_NS_10MetaConfigE");
  stand_before<infer_deformable>(
      "_ZN3phi23DeformableConvInferMetaERKNS_10MetaTensorES2_S2_S2_RKSt6vectorIiSaIiEES7_S7_"
      "iiiPS0_NS_10MetaConfigE");
}

const std::vector<Row>& rows() {
  using S = Scope;
  constexpr const char *kZeros = "An empty input gives zeros", *kEdges = "Checks the edges' ends",
                       *kNeeds = "Refuses to choose among no elements", *kIds = "Checks the ids",
                       *kLabels = "Checks the labels", *kPositions = "Checks the indices",
                       *kTranscripts = "Checks the labels, the lengths and the blank",
                       *kUnique = "Checks the axis, and answers an empty input",
                       *kNeighbors = "Checks the nodes and their bounds, and takes -1 for all",
                       *kCounts = "Checks a size or a count",
                       *kPool = "Checks the sizes, and refuses to pool no elements",
                       *kWindow = "Checks the window and the result's size",
                       *kFinite = "A coordinate that is not finite lies outside the image";
  static const auto& all = *new std::vector<Row>{
      // Zero-size inputs
      {"bmm bmm_grad multiplex multiplex_grad", nullptr, kZeros, sum_of_nothing},
      {"dot mv mv_grad multi_dot multi_dot_grad cummax cummax_grad cummin cummin_grad "
       "cholesky cholesky_grad determinant_grad slogdet_grad eigvals "
       "pixel_shuffle_grad pixel_unshuffle pixel_unshuffle_grad channel_shuffle "
       "channel_shuffle_grad layer_norm_grad deformable_conv_grad matmul matmul_grad "
       "expand_grad triangular_solve_grad cholesky_solve_grad matrix_power matrix_power_grad",
       nullptr, kZeros, sum_of_nothing, S::kEverywhere, k3_1},
      {"einsum_grad", "x* _* out_grad", kZeros,
       [](GuardedCall& call) {
         call.is_empty("out_grad") ? call.give_zeros() : zeros_for_empty_x(call);
       },
       S::kEverywhere, k3_1},
      {"qr", nullptr, kNeeds, needs_elements, S::kEverywhere, k3_1},
      {"qr_grad", "x _ _ _ _", kZeros, zeros_for_empty_x, S::kEverywhere, k3_1},
      {"concat", "x* axis:int", "An empty result needs no work", concat, S::kCpu, k3_1},
      {"argmax argmin", nullptr, kNeeds, needs_elements},
      {"amax amax_raw amin amin_raw", "x axis:ints", kNeeds, extreme},
      {"median nanmedian", "x axis:ints", kNeeds, median},
      {"mode", nullptr, kNeeds, refuse_to_invent},
      {"topk", "x k:int axis:int", kNeeds, topk},
      {"bincount", "x weights? minlength:int", kZeros, bincount, S::kEverywhere, k3_1},
      {"lstsq", "x _", "An empty matrix has rank 0", lstsq},
      {"bilinear", "x1 x2 weight bias?", "An empty input gives the bias", bilinear},
      {"unique unique_raw", "x _:bool _:bool _:bool axis:ints", kUnique, unique},
      {"unique_consecutive", "x _:bool _:bool axis:ints", kUnique, unique},
      {"segment_pool", "data segment_ids", kZeros, segment_pool},
      {"segment_pool_grad", "x _ _ _? _", kZeros, zeros_for_empty_x},
      {"rnn_grad", "x _* _* _? _ _ _ _ _*", "An empty batch gives zeros",
       [](GuardedCall& call) { call.size("x", 1) == 0 ? call.give_zeros() : void(); }},

      // Labels and ids. On a GPU a gradient's kernel gets them anew, and so needs a row too.
      {"embedding", "x weight padding_idx:int", kIds, embedding},
      {"embedding_grad embedding_sparse_grad", "x weight _ padding_idx:int", kIds, embedding,
       S::kGpu},
      {"one_hot", "x num_classes:int", kIds,
       [](GuardedCall& call) { call.require_ids("x", 0, call["num_classes"]); }, S::kGpu},
      {"one_hot_raw", "x num_classes:int _:other allow_out_of_range:bool", kIds,
       [](GuardedCall& call) {
         if (!call["allow_out_of_range"]) call.require_ids("x", 0, call["num_classes"]);
       },
       S::kGpu},
      {"cross_entropy_with_softmax",
       "input label soft_label:bool _:bool _:bool ignore_index:int axis:int",
       "Checks a GPU's labels, and gives zeros for no classes", cross_entropy},
      {"cross_entropy_with_softmax_grad",
       "label input _ soft_label:bool _:bool _:bool ignore_index:int axis:int",
       "Checks a GPU's labels, and gives zeros for no classes", cross_entropy},
      {"nll_loss", "input label _? ignore_index:int reduction:text",
       "Checks a GPU's labels, keeps ignored pixels from stray writes, and gives NaN as the mean "
       "of none",
       nll_loss},
      {"nll_loss_grad", "input label _? _ _ ignore_index:int", kLabels, check_labels, S::kGpu},
      {"margin_cross_entropy", "logits label _:bool _:int _:int nranks:int", kLabels,
       margin_cross_entropy, S::kGpu},
      {"class_center_sample", "label num_classes:int _:int _:int _:int nranks:int", kLabels,
       [](GuardedCall& call) {
         if (call["nranks"] == 1) call.require_ids("label", 0, call["num_classes"]);
       }},
      {"hsigmoid_loss", "input label weight _? path_table? _? num_classes:int",
       "Checks the labels and the paths", hsigmoid_loss, S::kCpu},

      // Sequences
      {"warpctc", "log_probs labels input_lengths? label_lengths? blank:int", kTranscripts,
       ctc_loss},
      {"warprnnt", "input label input_lengths label_lengths blank:int", kTranscripts, rnnt_loss,
       S::kCpu},
      {"rnn", "inputs _* _* sequence_length?", "Checks the lengths, and answers an empty batch",
       rnn},
      {"viterbi_decode", "potentials _ lengths", "Checks the lengths, and answers an empty batch",
       viterbi_decode},
      {"gather_tree", "ids parents", "Checks the parents",
       [](GuardedCall& call) { call.require_ids("parents", 0, call.size("ids", 2)); },
       S::kEverywhere, k3_1},

      // Positions
      {"unpool unpool3d", "x indices", kPositions, max_unpool},
      {"lu_solve", "_ lu pivots", "Checks the pivots",
       [](GuardedCall& call) { call.require_ids("pivots", 1, call.size("lu", -1) + 1); }},
      {"send_u_recv", "x src_index dst_index _:text out_size:ints", kEdges, send_and_receive,
       S::kGpu},
      {"send_u_recv_grad", "x src_index dst_index _? _? out_grad", kEdges, send_and_receive_grad,
       S::kGpu},
      {"send_ue_recv", "x _ src_index dst_index _:text _:text out_size:ints", kEdges,
       send_and_receive},
      {"send_ue_recv_grad", "x _ src_index dst_index _? _? out_grad", kEdges, send_and_receive_grad,
       S::kGpu},
      {"send_uv", "x y src_index dst_index", kEdges, send_uv},
      {"send_uv_grad", "x y src_index dst_index _", kEdges, send_uv, S::kGpu},
      {"graph_reindex", "_ neighbors count _? _?", "Checks the counts", reindex_graph, S::kCpu},
      {"graph_sample_neighbors", "row colptr input_nodes _? _? sample_size:int", kNeighbors,
       sample_neighbors, S::kCpu},
      {"weighted_sample_neighbors", "row colptr _ input_nodes _? sample_size:int", kNeighbors,
       weighted_sample_neighbors, S::kCpu},

      // Coordinates
      {"deformable_conv_grad", "_ offset _ _? _", kFinite,
       [](GuardedCall& call) { call.pass_finite("offset"); }, S::kCpu},
      {"grid_sample", "_ grid",
       "Refuses an empty image, and on the CPU before Paddle 3.2 puts a coordinate that is not "
       "finite "
       "outside it",
       grid_sample},
      {"grid_sample_grad", "_ grid _", kFinite, [](GuardedCall& call) { call.pass_finite("grid"); },
       S::kCpu, k3_2},
      {"yolo_loss", "x gt_box gt_label _? _:ints _:ints class_num:int",
       "Checks the labels and the boxes' centres", yolo_loss, S::kCpu},
      {"psroi_pool", "x boxes boxes_num?", "Checks the counts, and gives zeros for an empty map",
       psroi_pool, S::kCpu},

      // Attributes
      {"conv2d", "x weight _:ints padding:ints _:text dilation:ints", kWindow, convolution,
       S::kCpu},
      {"conv3d depthwise_conv2d", "x weight _:ints padding:ints _:text _:int dilation:ints",
       kWindow, convolution, S::kCpu},
      {"conv2d_transpose conv3d_transpose depthwise_conv2d_transpose",
       "x weight _:ints padding:ints _:ints _:ints _:text _:int dilation:ints", kWindow,
       convolution, S::kCpu},
      {"deformable_conv", nullptr,
       "Checks the groups, and before Paddle 3.1 gives zeros for an empty input",
       [](GuardedCall& call) { paddle_is_before(k3_1) ? sum_of_nothing(call) : void(); }},
      {"pool2d pool3d",
       "x kernel_size:ints _:ints _:ints _:bool _:bool _:text type:text global_pooling:bool "
       "adaptive:bool",
       kPool, pool},
      {"max_pool2d_with_index max_pool3d_with_index",
       "x kernel_size:ints stride:ints padding:ints global_pooling:bool adaptive:bool", kPool,
       pool_with_indices},
      {"max_pool2d_with_index_grad max_pool3d_with_index_grad", "_ mask out_grad",
       "A window that `ceil_mode` puts outside the image gives no gradient",
       [](GuardedCall& call) { call.pass_without_negatives("mask", "out_grad"); }, S::kCpu},
      {"fractional_max_pool2d fractional_max_pool3d",
       "x output_size:ints kernel_size:ints random_u:real", kPool, fractional_pool},
      {"pad3d", "x pad:ints mode:text _:real data_format:text",
       "Checks negative pads, and refuses to repeat no elements", pad3d},
      {"pixel_shuffle", "x upscale_factor:int",
       "Checks the factor, and before Paddle 3.1 answers an empty input", pixel_shuffle},
      {"affine_grid", "_ out_shape:ints", kCounts, affine_grid},
      {"fft_c2c fft_c2r fft_r2c", "x axes:ints",
       "Checks the axes, and refuses a transform of no points", fourier_transform},
      {"sum sum_raw mean mean_raw max max_raw min min_raw prod prod_infer logsumexp frobenius_norm",
       "x axis:ints", "Refuses a repeated axis", distinct_axes, S::kCpu, k3_1},
      {"shard_index", "_ index_num:int nshards:int", kCounts, shard_index},
      {"repeat_interleave", "x repeats:int axis:int", kCounts, repeat_interleave, S::kEverywhere,
       k3_2},
      {"matrix_nms", "_ _ _:real nms_top_k:int", kCounts,
       [](GuardedCall& call) {
         require(call["nms_top_k"] != 0, "nms_top_k must be at least 1, or -1 for all, got 0");
       },
       S::kCpu},
      {"prior_box", "_ _ _:reals _:reals _:reals variance:reals", kCounts,
       [](GuardedCall& call) {
         const size_t count = call.real_list("variance").size();
         require(count == 4, "variance must have 4 entries, got ", count);
       }},
  };
  return all;
}

}  // namespace safeops::glue::guards
