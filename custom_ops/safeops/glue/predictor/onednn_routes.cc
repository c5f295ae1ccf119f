#include "safeops/glue/predictor/onednn_routes.h"

#include "safeops/glue/onednn.h"

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace safeops::glue::predictor {
namespace {

constexpr int kMaxOneDnnRank = 6;
constexpr std::string_view kOneDnnPrefix = "onednn_op.";

// Of the first tensor of a list, and 1 for what is no tensor.
int rank_of(pir::Type type) {
  if (type && type.isa<pir::VectorType>() && !type.dyn_cast<pir::VectorType>().empty()) {
    return rank_of(type.dyn_cast<pir::VectorType>()[0]);
  }
  return type && type.isa<pir::DenseTensorType>()
             ? type.dyn_cast<pir::DenseTensorType>().dims().size()
             : 1;
}

bool has_high_rank(Value value) { return value && rank_of(value.type()) > kMaxOneDnnRank; }

bool has_channels_last(const Op* op) {
  const pir::Attribute format = op->attribute("data_format");
  if (!format || !format.isa<pir::StrAttribute>()) return false;
  const std::string axes = format.dyn_cast<pir::StrAttribute>().AsString();
  return axes.size() > 2 && axes.front() == 'N' && axes.back() == 'C';
}

bool is_unfit(Op* op) {
  for (const auto& values : {op->operands_source(), op->results()}) {
    if (std::any_of(values.begin(), values.end(), has_high_rank)) return true;
  }
  if (op->num_results() && rank_of(op->result(0).type()) == 0) return true;  // it may add an axis
  const pir::Attribute aligns = op->attribute("align_corners");  // which its resizing ignores
  if (aligns && aligns.isa<pir::BoolAttribute>() && aligns.dyn_cast<pir::BoolAttribute>().data()) {
    return true;
  }
  // An op that has arguments of oneDNN's own also gets its others by name, in a form that has no
  // list of doubles.
  const auto [inputs, attributes, outputs, runtime, origin] = declaration_of(op->name());
  const auto is_doubles = [](const paddle::dialect::OpAttributeInfo& attribute) {
    return attribute.type_name == "pir::ArrayAttribute<pir::DoubleAttribute>";
  };
  return std::any_of(attributes.begin(), attributes.end(), is_doubles);
}

bool is_parameter(Value value) {
  const Op* const maker = value.defining_op();
  return maker && (maker->name() == "builtin.parameter" || maker->name() == "builtin.constant");
}

// Whether something other than a parameter is added to it, or to it in another shape.
bool gets_changing_bias(Value product) {
  for (auto use = product.use_begin(); use != product.use_end(); ++use) {
    Op* const user = use->owner();
    if (user->name() == "pd_op.reshape" && gets_changing_bias(user->result(0))) return true;
    if (user->name() != "pd_op.add") continue;
    if (!is_parameter(user->operand_source(user->operand_source(0) == product))) return true;
  }
  return false;
}

bool is_empty(const phi::TensorBase* tensor) {
  return tensor && phi::DenseTensor::classof(tensor) && tensor->numel() == 0;
}

std::vector<const phi::TensorBase*> inputs_of(phi::KernelContext& context) {
  return context.InputsBetween<phi::TensorBase>(0, context.InputsSize());
}

bool has_empty_input(phi::KernelContext& context) {
  const auto inputs = inputs_of(context);
  return std::any_of(inputs.begin(), inputs.end(), is_empty);
}

bool takes_same_arguments(const phi::Kernel& a, const phi::Kernel& b) {
  const auto are_same = [](const auto& these, const auto& those) {
    return std::equal(these.begin(), these.end(), those.begin(), those.end(),
                      [](const auto& x, const auto& y) { return x.type_index == y.type_index; });
  };
  return are_same(a.args_def().input_defs(), b.args_def().input_defs()) &&
         are_same(a.args_def().attribute_defs(), b.args_def().attribute_defs()) &&
         are_same(a.args_def().output_defs(), b.args_def().output_defs());
}

// Shape inference has given the results the layout of the inputs.
void mark_results_plain(phi::KernelContext& context) {
  for (size_t i = 0; i < context.OutputsSize(); ++i) {
    phi::TensorBase* const result = context.MutableOutputAt(i);
    if (!result || !phi::DenseTensor::classof(result)) continue;
    set_data_format(borrowed(*static_cast<phi::DenseTensor*>(result)), phi::DataLayout::NCHW);
  }
}

// On a copy of the context, whose inputs it replaces. That of oneDNN is also one of the CPU.
void run_plain(const phi::Kernel& plain, phi::KernelContext context) {
  Tensors converted;
  const auto inputs = inputs_of(context);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const phi::TensorBase* const input = inputs[i];
    if (!input || !phi::DenseTensor::classof(input) || !input->initialized()) continue;
    const Tensor tensor = borrowed(*static_cast<const phi::DenseTensor*>(input));
    if (!is_blocked(tensor)) continue;
    context.UpdataInput(i, converted.emplace_back(unblocked(tensor, "an input")).impl().get());
  }
  plain(&context);
}

// False if the call is left to oneDNN after all.
bool run_empty(const phi::Kernel& plain, phi::KernelContext& context) {
  phi::TensorBase* const result = context.MutableOutputAt(0);
  if (plain.IsValid()) {
    run_plain(plain, context);
  } else if (is_empty(result)) {
    context.GetDeviceContext<phi::DeviceContext>().Alloc(result, result->dtype());
  } else {
    return false;
  }
  mark_results_plain(context);
  return true;
}

}  // namespace

bool suits_onednn(Op* module) {
  const std::vector<Op*> ops = ops_in(module);
  return std::none_of(ops.begin(), ops.end(), has_channels_last);
}

void screen_high_ranks(Op* module) {
  for (Op* const op : ops_in(module)) {
    for (const Value result : op->results()) {
      if (is_tensor(result) && has_high_rank(result)) screen(result);
    }
  }
}

void screen_unfusable_reshapes(Op* module) {
  for (Op* const op : ops_in(module)) {
    const std::string name = op->name();
    if (name != "pd_op.reshape" && name != "pd_op.unsqueeze" && name != "pd_op.squeeze") continue;
    const Value shared = name == "pd_op.squeeze" ? op->result(0) : op->operand_source(0);
    const auto type = shared.type().dyn_cast<pir::DenseTensorType>();
    if (!type || !shared.defining_op()) continue;
    // The fused transpose of a vector returns it as it is.
    if (common::contain_unknown_dim(type.dims()) || type.dims().size() < 2) screen(shared);
  }
}

void screen_changing_weights(Op* module) {
  for (Op* const op : ops_in(module)) {
    if (op->name() != "pd_op.matmul") continue;
    const Value product = op->result(0);
    if (!is_parameter(op->operand_source(1)) || gets_changing_bias(product)) screen(product);
  }
}

void take_back_unfit_ops(Op* module, const std::unordered_set<uint64_t>& fused) {
  for (Op* const op : ops_in(module)) {
    const std::string name = op->name();
    if (name.rfind(kOneDnnPrefix, 0) == 0 && !fused.count(op->id()) && is_unfit(op)) {
      rename(op, "pd_op." + name.substr(kOneDnnPrefix.size()));
    }
  }
}

void convert_at_control_flow(Op* module) {
  for (Op* const op : ops_in(module)) {
    if (op->name() != "cf.yield" && op->name() != "pd_op.while") continue;
    for (uint32_t i = 0; i < op->num_operands(); ++i) {
      const Value value = op->operand_source(i);
      const Op* const maker = is_tensor(value) ? value.defining_op() : nullptr;
      if (maker && maker->name().rfind(kOneDnnPrefix, 0) == 0) copy_operand(op, i);
    }
  }
}

void route_empty_calls(const std::atomic<bool>& is_on) {
  for (auto& [name, entries] : phi::KernelFactory::Instance().kernels()) {
    const auto is_onednn = [](const auto& entry) {
      return entry.first.backend() == phi::Backend::ONEDNN;
    };
    if (std::none_of(entries.begin(), entries.end(), is_onednn)) continue;
    // In a copy, as kernel_table.cc explains.
    phi::KernelKeyMap& changed = *new phi::KernelKeyMap(entries);
    for (auto& [key, kernel] : changed) {
      if (key.backend() != phi::Backend::ONEDNN ||
          kernel.GetKernelRegisteredType() != phi::KernelRegisteredType::FUNCTION) {
        continue;
      }
      const auto found =
          entries.find({phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, key.dtype()});
      // The plain fc would drop an activation that has been fused into oneDNN's.
      const bool has_plain =
          found != entries.end() && name != "fc" && takes_same_arguments(found->second, kernel);
      const auto run = [&is_on, onednn = kernel,
                        plain = has_plain ? found->second : phi::Kernel()](auto* context) {
        if (!(is_on && has_empty_input(*context) && run_empty(plain, *context))) onednn(context);
      };
      phi::Kernel routed(run, kernel.GetVariadicKernelFn<void*>());
      *routed.mutable_args_def() = kernel.args_def();
      routed.get_kerneltype_forvar_fn_ = kernel.get_kerneltype_forvar_fn_;
      routed.check_if_onednn_kernel_support_ = kernel.check_if_onednn_kernel_support_;
      kernel = routed;
    }
    entries.swap(changed);
  }
}

}  // namespace safeops::glue::predictor
