#include "safeops/glue/kernel_table/kernel_table.h"

#include <cstdlib>
#include <mutex>

#include "safeops/base/environment.h"
#include "safeops/glue/gpu.h"
#include "safeops/glue/kernel_table/guards.h"
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/glue/linkage.h"
#include "safeops/glue/paddle_errors.h"
#include "safeops/glue/predictor/predictor.h"

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace safeops::glue::kernel_table {
namespace {

constexpr const char* kVariable = "PADDLE_SAFEOPS_KERNEL_TABLE";

std::mutex table_mutex;
std::atomic<int> families_on[2];  // on the CPU, and on GPUs

const std::vector<Replacement*>& replacements() {
  static const auto& all = *[] {
    auto* const list = new std::vector<Replacement*>;
    for (const auto part : {slice_replacements, indexing_replacements, gather_scatter_replacements,
                            detection_replacements, broadcast_replacements, copy_replacements,
                            ordering_replacements, resampling_replacements}) {
      for (Replacement* replacement : part()) list->push_back(replacement);
    }
    return list;
  }();
  return all;
}

// Whether a kernel was registered with these parameters. Paddle allows one way of passing each
// type, so this settles the calling convention too.
bool has_signature(const phi::Kernel& kernel, const std::vector<int>& signature) {
  using phi::DenseTensor;
  using A = phi::AttributeType;
  // In the order of ParameterTypes.
  const std::type_index tensor_types[] = {
      typeid(DenseTensor), typeid(paddle::optional<DenseTensor>),
      typeid(Inputs),      typeid(paddle::optional<Inputs>),
      typeid(Output),      typeid(Outputs)};
  constexpr A attribute_types[] = {A::BOOL,   A::INT32,  A::FLOAT32,  A::INT32S,
                                   A::INT64S, A::SCALAR, A::SCALARS,  A::INT_ARRAY,
                                   A::STRING, A::INT64,  A::FLOAT32S, A::FLOAT64S};
  static_assert(std::size(tensor_types) + std::size(attribute_types) ==
                std::tuple_size_v<ParameterTypes>);

  std::vector<int> registered;
  const auto add = [&](const auto& definitions, const auto& types, size_t first) {
    for (const auto& definition : definitions) {
      const auto found = std::find(std::begin(types), std::end(types), definition.type_index);
      registered.push_back(found == std::end(types) ? -1 : int(first + (found - types)));
    }
  };
  add(kernel.args_def().input_defs(), tensor_types, 0);
  add(kernel.args_def().attribute_defs(), attribute_types, std::size(tensor_types));
  add(kernel.args_def().output_defs(), tensor_types, 0);
  return registered == signature;
}

bool includes(DTypes dtypes, DType dtype) {
  // Paddle's ops do next to nothing with these.
  if (to_paddle(dtype) == phi::DataType::UNDEFINED || (is_unsigned(dtype) && width_of(dtype) > 1) ||
      (has_gradients(dtype) && width_of(dtype) == 1)) {
    return false;
  }
  switch (dtypes) {
    case DTypes::kWithGradients:
      return has_gradients(dtype);
    case DTypes::kReal:
      return is_float(dtype);
    case DTypes::kSingleAndDouble:
      return is_float(dtype) && width_of(dtype) >= 4;
    default:
      return true;
  }
}

phi::KernelKey key_of(const Replacement& replacement, bool on_gpu, DType dtype) {
  using L = phi::DataLayout;
  if (replacement.form == Form::kOneDnn) return {phi::Backend::ONEDNN, L::ONEDNN, to_paddle(dtype)};
  return {on_gpu ? phi::Backend::GPU : phi::Backend::CPU,
          replacement.form == Form::kStrided ? L::STRIDED : L::ALL_LAYOUT, to_paddle(dtype)};
}

const phi::Kernel* find_kernel(const Replacement& replacement, bool on_gpu, DType dtype) {
  const phi::KernelNameMap& table = phi::KernelFactory::Instance().kernels();
  const auto entries = table.find(replacement.name);
  if (entries == table.end()) return nullptr;
  const auto entry = entries->second.find(key_of(replacement, on_gpu, dtype));
  return entry == entries->second.end() ? nullptr : &entry->second;
}

// Why stock's kernel cannot be replaced, or null.
const char* obstacle_to(const Replacement& replacement, bool on_gpu) {
  if (!find_kernel(replacement, on_gpu, DType::kFloat32)) return "this Paddle has no such kernel";
  for (size_t dtype = 0; dtype < kDTypeCount; ++dtype) {
    const phi::Kernel* const stock = find_kernel(replacement, on_gpu, static_cast<DType>(dtype));
    if (stock && !has_signature(*stock, replacement.signature)) return "it has another signature";
  }
  return nullptr;
}

// `model` is stock's kernel for this dtype if `is_stock`, and otherwise that for float32.
phi::Kernel our_kernel(Replacement& replacement, DType dtype, const phi::Kernel& model,
                       bool is_stock) {
  const auto slot = static_cast<size_t>(dtype);
  const auto in_context = [&replacement, slot, &stock = *new phi::Kernel(model)](auto* context) {
    const auto ours = [&](KernelCall& call) { replacement.run_in_context(call, *context); };
    if (replacement.serve(slot, context->template GetDeviceContext<phi::DeviceContext>(), ours)) {
      stock(context);
    }
  };
  phi::Kernel kernel(in_context, replacement.functions[slot]);
  // These say on which device, and in which dtype, the executor must deliver each argument.
  *kernel.mutable_args_def() = model.args_def();
  kernel.get_kerneltype_forvar_fn_ = model.get_kerneltype_forvar_fn_;
  if (is_stock) return kernel;
  kernel.InputAt(0).SetDataType(to_paddle(dtype));
  for (phi::TensorArgDef& output : kernel.mutable_args_def()->output_defs()) {
    if (output.dtype == phi::DataType::FLOAT32) output.SetDataType(to_paddle(dtype));
  }
  return kernel;
}

// From 3.0 on, a oneDNN kernel can decline a call, which then goes to the row-major one.
template <class Kernel>
auto keep_onednn_check(Kernel& ours, const Kernel& stock, int)
    -> decltype(void(ours.check_if_onednn_kernel_support_)) {
  ours.check_if_onednn_kernel_support_ = stock.check_if_onednn_kernel_support_;
}
template <class Kernel>
void keep_onednn_check(Kernel&, const Kernel&, ...) {}

// Takes the calls of stock's function that do not go through the table. Where Paddle's libraries
// have no slots for them, they stay stock's.
void take_direct_calls(Replacement& replacement) {
  constexpr std::pair<DType, const char*> kMangled[] = {
      {DType::kBool, "b"},
      {DType::kInt8, "a"},
      {DType::kUInt8, "h"},
      {DType::kInt16, "s"},
      {DType::kInt32, "i"},
      {DType::kInt64, "l"},
      {DType::kFloat32, "f"},
      {DType::kFloat64, "d"},
      {DType::kFloat16, "NS_5dtype7float16E"},
      {DType::kBFloat16, "NS_5dtype8bfloat16E"},
      {DType::kComplex64, "NS_5dtype7complexIfEE"},
      {DType::kComplex128, "NS_5dtype7complexIdEE"}};
  const std::string name = replacement.function_name;
  const std::string stem = "_ZN3phi" + std::to_string(name.size()) + name + "I";
  const auto linkages = Linkage::starting_with(stem);
  for (const auto& [dtype, mangled] : kMangled) {
    const std::string prefix = stem + mangled + "NS_10CPUContextEEE";
    const auto has_prefix = [&](const auto& entry) { return entry.first.rfind(prefix, 0) == 0; };
    void*& stock = replacement.stock_functions[false][static_cast<size_t>(dtype)];
    // Only an overload could have other parameters than the table's kernel.
    if (!stock || std::count_if(linkages.begin(), linkages.end(), has_prefix) != 1) continue;
    const Linkage& linkage = linkages.lower_bound(prefix)->second;
    if (!linkage.function()) continue;
    stock = linkage.function();  // since the table's kernel may itself call through a slot
    linkage.redirect(replacement.functions[static_cast<size_t>(dtype)]);
  }
}

void install(Replacement& replacement, bool on_gpu) {
  if (std::exchange(replacement.is_installed[on_gpu], true)) return;
  const bool is_for_cpus = replacement.form == Form::kOneDnn || replacement.is_for_speed;
  if ((on_gpu && is_for_cpus) || obstacle_to(replacement, on_gpu)) return;

  // The entries are changed in a copy. The old ones are never freed, since an op that is running in
  // another thread holds a reference to its own.
  phi::KernelKeyMap& entries = phi::KernelFactory::Instance().kernels().at(replacement.name);
  phi::KernelKeyMap& changed = *new phi::KernelKeyMap(entries);
  for (size_t slot = 0; slot < kDTypeCount; ++slot) {
    const auto dtype = static_cast<DType>(slot);
    const phi::Kernel* const stock = find_kernel(replacement, on_gpu, dtype);
    // A GPU gains no dtypes. Paddle takes those to the CPU's kernel, which also works on a GPU that
    // ours cannot run on, and AMP decides by the table which inputs it may round, boxes included.
    const bool may_add = !on_gpu && !is_for_cpus;
    if (!includes(replacement.dtypes, dtype) || !(stock || may_add)) continue;
    const phi::Kernel& model = stock ? *stock : *find_kernel(replacement, on_gpu, DType::kFloat32);
    phi::Kernel ours = our_kernel(replacement, dtype, model, stock);
    keep_onednn_check(ours, model, 0);
    if (stock) replacement.stock_functions[on_gpu][slot] = stock->GetVariadicKernelFn<void*>();
    changed[key_of(replacement, on_gpu, dtype)] = std::move(ours);
  }
  entries.swap(changed);
  if (replacement.function_name) take_direct_calls(replacement);
}

}  // namespace

void* Replacement::serve(size_t dtype, const phi::DeviceContext& context,
                         FunctionRef<void(KernelCall&)> kernel) {
  const phi::Place& place = context.GetPlace();
  const bool on_gpu = place.GetType() == phi::AllocationType::GPU;
  void* const stock = stock_functions[on_gpu][dtype];
  if (families_on[on_gpu].load(std::memory_order_relaxed) & families) {
    bool is_passed = false;
    const bool is_served = guarded(name, [&] {
      if (on_gpu && gpu_refusal(place.GetDeviceId())) return false;
      KernelCall call(name, form, context);
      call.stock_function = stock;
      try {
        kernel(call);
        return !(is_passed = call.is_passed);
      } catch (const LeaveToStock&) {
        return false;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUntrusted) throw;
        return false;
      }
    });
    if (!is_passed) (is_served ? served : passed).fetch_add(1, std::memory_order_relaxed);
    if (is_served) return nullptr;
  }
  if (!stock) fail_without_kernel(name, to_text(static_cast<DType>(dtype)).c_str());
  return stock;
}

Settings settings_from_environment(int families) {
  const std::string devices = environment_setting(kVariable, "all");
  require(devices == "cpu" || devices == "all" || devices == "off", kVariable,
          " must be 'cpu', 'all' or 'off', got '", devices, "'");
  return {devices == "off" ? 0 : families, devices == "all"};
}

void apply(const Settings& settings) {
  const std::lock_guard lock(table_mutex);
  // First, so that whichever family comes first, a kernel of ours leaves its calls to the guard.
  if (settings.families) guards::install(settings.on_gpus);
  const bool has_guards = settings.families & kGuards;
  guards::switch_on(has_guards, has_guards && settings.on_gpus);
  for (const bool on_gpu : {false, true}) {
    const int families = !on_gpu || settings.on_gpus ? settings.families : 0;
    for (Replacement* replacement : replacements()) {
      if (replacement->families & families) install(*replacement, on_gpu);
    }
    families_on[on_gpu] = families;
  }
  predictor::guard(settings.families != 0);
}

std::vector<Status> statuses(bool resets_counts) {
  const std::lock_guard lock(table_mutex);
  std::vector<Status> list;
  for (Replacement* replacement : replacements()) {
    const auto take = [&](std::atomic<int64_t>& n) { return resets_counts ? n.exchange(0) : +n; };
    // Those for speed come in each version's signature, and nothing is wrong without them.
    const char* const obstacle =
        replacement->is_for_speed ? nullptr : obstacle_to(*replacement, false);
    list.push_back({replacement->name, obstacle ? obstacle : "", take(replacement->served),
                    take(replacement->passed), replacement->families});
  }
  return list;
}

}  // namespace safeops::glue::kernel_table
