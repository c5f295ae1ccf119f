// What each of stock's kernels needs before it. tests/sweep finds the kernels that need a row.
#include <climits>
#include <cmath>

#include "safeops/glue/kernel_table/guarded_call.h"

namespace safeops::glue::guards {
namespace {

void require_within(const char* argument, int64_t value, int64_t first, int64_t end) {
  IdRange{argument, first, end, first}.require(value);
}

// Stock reads these on the host, so a GPU has to wait for them in any case.
std::vector<int64_t> lengths(GuardedCall& call, const char* input, int64_t count, int64_t least,
                             int64_t most) {
  const std::vector<int64_t> given = call.integers(input);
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
  const std::vector<int64_t> used = lengths(call, "label_lengths", rows, 0, min_of(width, longest));
  const std::vector<int64_t> labels = call.integers(input);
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
void needs_elements(GuardedCall& call) {
  if (!call.has_empty_input()) return;
  const Dims result = call.output_shape(0);
  require(result.contains(0), "x must have elements for each element of the result, of shape ",
          result, ", but is empty");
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
  if (!call.is_paddle_2 || !sizes.contains(0)) return;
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

void nll_loss(GuardedCall& call) {
  call.require_ids("label", 0, call.size("input", 1), call["ignore_index"]);
}

// On each rank, the labels count the classes of all.
void margin_cross_entropy(GuardedCall& call) {
  if (call["nranks"] == 1) call.require_ids("label", 0, call.size("logits", -1));
}

void hsigmoid_loss(GuardedCall& call) {
  const int64_t nodes = call.size("weight", 0), classes = call["num_classes"];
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
void give_loss_of_blanks(GuardedCall& call, const std::vector<int64_t>& steps) {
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
  const std::vector<int64_t> steps =
      lengths(call, "input_lengths", rows, 0, call.size("log_probs", 0));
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
  const std::vector<int64_t> ids = call.integers("segment_ids");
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

void yolo_loss(GuardedCall& call) {
  if (call.is_empty("x")) return needs_elements(call);
  const std::vector<double> boxes = call.reals("gt_box");
  const std::vector<int64_t> labels = call.integers("gt_label");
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

}  // namespace

const std::vector<Row>& rows() {
  using S = Scope;
  constexpr const char *kZeros = "An empty input gives zeros", *kEdges = "Checks the edges' ends",
                       *kNeeds = "Refuses to choose among no elements", *kIds = "Checks the ids",
                       *kLabels = "Checks the labels", *kPositions = "Checks the indices",
                       *kTranscripts = "Checks the labels, the lengths and the blank",
                       *kUnique = "Checks the axis, and answers an empty input",
                       *kNeighbors = "Checks the nodes and their bounds, and takes -1 for all",
                       *kFinite = "A coordinate that is not finite lies outside the image";
  static const auto& all = *new std::vector<Row>{
      // Zero-size inputs
      {"bmm bmm_grad multiplex multiplex_grad", nullptr, kZeros, sum_of_nothing},
      {"dot mv mv_grad multi_dot multi_dot_grad cummax cummax_grad cummin cummin_grad "
       "cholesky cholesky_grad determinant_grad slogdet_grad eigvals pixel_shuffle "
       "pixel_shuffle_grad pixel_unshuffle pixel_unshuffle_grad channel_shuffle "
       "channel_shuffle_grad layer_norm_grad deformable_conv deformable_conv_grad",
       nullptr, kZeros, sum_of_nothing, S::kPaddle2},
      {"concat", "x* axis:int", "An empty result needs no work", concat, S::kCpuOfPaddle2},
      {"amax amax_raw amin amin_raw argmax argmin", nullptr, kNeeds, needs_elements},
      {"nanmedian max_pool2d_with_index max_pool3d_with_index", nullptr, kNeeds, needs_elements,
       S::kPaddle2},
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
      {"nll_loss", "input label _? ignore_index:int", kLabels, nll_loss, S::kGpu},
      {"nll_loss_grad", "input label _? _ _ ignore_index:int", kLabels, nll_loss, S::kGpu},
      {"margin_cross_entropy", "logits label _:bool _:int _:int nranks:int", kLabels,
       margin_cross_entropy, S::kGpu},
      {"class_center_sample", "label num_classes:int _:int _:int _:int nranks:int", kLabels,
       [](GuardedCall& call) {
         if (call["nranks"] == 1) call.require_ids("label", 0, call["num_classes"]);
       }},
      {"hsigmoid_loss", "_ label weight _? path_table? _? num_classes:int",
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
       [](GuardedCall& call) { call.require_ids("parents", 0, call.size("ids", 2)); }, S::kPaddle2},

      // Positions
      {"unpool unpool3d", "x indices", kPositions, max_unpool},
      {"lu_solve", "_ lu pivots", "Checks the pivots",
       [](GuardedCall& call) { call.require_ids("pivots", 1, call.size("lu", -1) + 1); }},
      {"send_u_recv", "x src_index dst_index _:other out_size:ints", kEdges, send_and_receive,
       S::kGpu},
      {"send_u_recv_grad", "x src_index dst_index _? _? out_grad", kEdges, send_and_receive_grad,
       S::kGpu},
      {"send_ue_recv", "x _ src_index dst_index _:other _:other out_size:ints", kEdges,
       send_and_receive},
      {"send_ue_recv_grad", "x _ src_index dst_index _? _? out_grad", kEdges, send_and_receive_grad,
       S::kGpu},
      {"send_uv", "x y src_index dst_index", kEdges, send_uv},
      {"send_uv_grad", "x y src_index dst_index _", kEdges, send_uv, S::kGpu},
      {"graph_reindex", "_ neighbors count _? _?", "Checks the counts", reindex_graph, S::kCpu},
      {"graph_sample_neighbors", "row colptr input_nodes _? _? sample_size:int", kNeighbors,
       sample_neighbors, S::kCpu},
      {"weighted_sample_neighbors", "row colptr _ input_nodes _? sample_size:int", kNeighbors,
       sample_neighbors, S::kCpu},

      // Coordinates
      {"deformable_conv_grad", "_ offset _ _? _", kFinite,
       [](GuardedCall& call) { call.pass_finite("offset"); }, S::kCpu},
      {"grid_sample", "_ grid", kFinite, [](GuardedCall& call) { call.pass_finite("grid"); },
       S::kCpuOfPaddle2},
      {"grid_sample_grad", "_ grid _", kFinite, [](GuardedCall& call) { call.pass_finite("grid"); },
       S::kCpuOfPaddle2},
      {"yolo_loss", "x gt_box gt_label _? _:ints _:ints class_num:int",
       "Checks the labels and the boxes' centres", yolo_loss, S::kCpu},
      {"psroi_pool", "x boxes boxes_num?", "Checks the counts, and gives zeros for an empty map",
       psroi_pool, S::kCpu},
  };
  return all;
}

}  // namespace safeops::glue::guards
