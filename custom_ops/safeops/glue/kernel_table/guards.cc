// How a guard gets before a kernel of any signature.
//
// Executors pass a KernelContext. Eager mode calls a plain function, each of whose parameters is a
// float or fits a word: an integer, or the address of anything larger. On x86-64 and AArch64 the
// floats travel in registers of their own, so one function can take them all and hand them on. That
// spares a template for each signature, and a row serves each version that only adds attributes.
#include "safeops/glue/kernel_table/guards.h"

#include <array>
#include <atomic>
#include <cstdarg>
#include <sstream>

#include "safeops/glue/gpu.h"
#include "safeops/glue/kernel_table/guarded_call.h"
#include "safeops/glue/paddle_errors.h"

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace safeops::glue::guards {
namespace {

using phi::DenseTensor;
using Type = phi::AttributeType;
using Word = intptr_t;

#if defined(__x86_64__) || defined(__aarch64__)
constexpr bool kKnowsCalls = true;
#else
constexpr bool kKnowsCalls = false;
#endif
constexpr size_t kMostWords = 24, kMostFloats = 4, kMostEntries = 1280;

enum class Slot { kTensor, kOptional, kList, kOther };

Slot slot_of(const phi::TensorArgDef& definition) {
  const std::type_index& type = definition.type_index;
  if (type == typeid(DenseTensor) || type == typeid(Output)) return Slot::kTensor;
  if (type == typeid(paddle::optional<DenseTensor>)) return Slot::kOptional;
  const bool is_list =
      type == typeid(kernel_table::Inputs) || type == typeid(kernel_table::Outputs);
  return is_list ? Slot::kList : Slot::kOther;
}

bool is_real(Type type) { return type == Type::FLOAT32 || type == Type::FLOAT64; }

struct Signature {
  std::vector<Slot> inputs, outputs;
  std::vector<Type> attributes;
  std::vector<size_t> word_of;  // for each input, attribute and output
  size_t words = 0, floats = 0;

  explicit Signature(const phi::Kernel& kernel) {
    for (const auto& each : kernel.args_def().input_defs()) {
      inputs.push_back(slot_of(each));
      word_of.push_back(words++);
    }
    for (const auto& each : kernel.args_def().attribute_defs()) {
      attributes.push_back(each.type_index);
      word_of.push_back(words);
      ++(is_real(each.type_index) ? floats : words);
    }
    for (const auto& each : kernel.args_def().output_defs()) {
      outputs.push_back(slot_of(each));
      word_of.push_back(words++);
    }
  }
};

// How a row spells an attribute's type. Null for one that may not fit a word.
const char* spelling_of(Type type) {
  switch (type) {
    case Type::BOOL:
      return ":bool";
    case Type::INT32:
    case Type::INT64:
    case Type::SCALAR:
      return ":int";
    case Type::INT32S:
    case Type::INT64S:
    case Type::INT_ARRAY:
      return ":ints";
    case Type::FLOAT32:
    case Type::FLOAT64:
      return ":real";
    case Type::FLOAT32S:
      return ":reals";
    case Type::STRING:
      return ":text";
    case Type::UNDEFINED:
    case Type::PLACE:
      return nullptr;
    default:
      return type < Type::PLACE ? ":other" : nullptr;
  }
}

std::vector<std::string> split(const char* text) {
  std::istringstream words(text ? text : "");
  return {std::istream_iterator<std::string>(words), {}};
}

// A row, for one of its kernels.
struct Guard {
  const Row& row;
  const std::string kernel;
  std::vector<std::string> names, types;
  std::atomic<int64_t> steps_in{0};

  Guard(const Row& row, std::string kernel) : row(row), kernel(std::move(kernel)) {
    for (const std::string& parameter : split(row.parameters)) {
      names.push_back(parameter.substr(0, parameter.find_first_of("?*:")));
      types.push_back(parameter.substr(names.back().size()));
    }
  }

  bool fits(const Signature& signature) const {
    if (!kKnowsCalls || signature.words > kMostWords || signature.floats > kMostFloats)
      return false;
    std::vector<std::string> found;
    for (const Slot slot : signature.inputs) {
      if (slot == Slot::kOther) return false;
      found.push_back(slot == Slot::kTensor ? "" : slot == Slot::kList ? "*" : "?");
    }
    for (const Type type : signature.attributes) {
      if (!spelling_of(type)) return false;
      found.push_back(spelling_of(type));
    }
    if (!row.parameters)
      return !std::count(signature.outputs.begin(), signature.outputs.end(), Slot::kOther);
    return types.size() >= signature.inputs.size() && types.size() <= found.size() &&
           std::equal(types.begin(), types.end(), found.begin());
  }
};

const std::vector<Guard*>& all_guards() {
  static const auto& all = *[] {
    auto* const list = new std::vector<Guard*>;
    for (const Row& row : rows()) {
      for (const std::string& kernel : split(row.kernels)) list->push_back(new Guard(row, kernel));
    }
    return list;
  }();
  return all;
}

std::atomic<bool> guards_on[2];  // on the CPU, and on GPUs

// A guard before the kernel for one dtype and device. Never freed, since executors hold on to it.
struct Entry {
  Guard& guard;
  const phi::Kernel stock;
  const Signature signature;
  const phi::DataType dtype;
  const bool on_gpu;

  // Whether stock's kernel is still to run.
  bool check(Arguments& arguments, const phi::DeviceContext& context, Tensors& stand_ins) const {
    if (!guards_on[on_gpu].load(std::memory_order_relaxed)) return true;
    arguments.input_count = signature.inputs.size();
    arguments.output_count = signature.outputs.size();
    const char* const name = guard.kernel.c_str();
    return guarded(name, [&] {
      if (on_gpu && gpu_refusal(context.GetPlace().GetDeviceId())) return true;
      GuardedCall call(name, guard.names, arguments, context, dtype, !on_gpu, stand_ins);
      try {
        guard.row.check(call);
      } catch (const kernel_table::LeaveToStock&) {
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::kValue) ++guard.steps_in;
        if (error.kind() != ErrorKind::kUntrusted) throw;
      }
      if (call.is_answered || call.is_changed) ++guard.steps_in;
      return !call.is_answered;
    });
  }
};

template <class List>
Arguments::Tensors present(const List& list) {
  Arguments::Tensors tensors;
  for (const DenseTensor* each : list) {
    if (each) tensors.push_back(const_cast<DenseTensor*>(each));
  }
  return tensors;
}

template <class Wide = Integers, class List>
Wide widened(const List& list) {
  return Wide(list.begin(), list.end());
}

class WordArguments final : public Arguments {
 public:
  explicit WordArguments(const Signature& signature) : signature_(signature) {}

  Tensors input(size_t number) const override { return tensors(signature_.inputs[number], number); }
  Tensors output(size_t number) const override {
    return tensors(signature_.outputs[number], signature_.word_of.size() - output_count + number);
  }

  const DenseTensor* first(size_t number) const override {
    if (signature_.inputs[number] == Slot::kTensor) return at<DenseTensor>(number);
    const Tensors all = input(number);
    return all.empty() ? nullptr : all[0];
  }

  Integers integers(size_t number) const override {
    // The upper bits of a narrow argument may hold anything.
    const Word word = words[signature_.word_of[number]];
    switch (signature_.attributes[number - input_count]) {
      case Type::BOOL:
        return {static_cast<uint8_t>(word)};
      case Type::INT32:
        return {static_cast<int32_t>(word)};
      case Type::SCALAR:
        return {at<phi::Scalar>(number)->to<int64_t>()};
      case Type::INT32S:
        return widened(*at<std::vector<int>>(number));
      case Type::INT64S:
        return widened(*at<std::vector<int64_t>>(number));
      case Type::INT_ARRAY:
        return widened(at<phi::IntArray>(number)->GetData());
      default:
        return {word};
    }
  }

  Reals reals(size_t number) const override {
    const auto first = signature_.attributes.begin(), own = first + (number - input_count);
    if (*own == Type::FLOAT32S) return widened<Reals>(*at<std::vector<float>>(number));
    const double& given = floats[std::count_if(first, own, is_real)];
    return {*own == Type::FLOAT32 ? load<float>(&given) : given};  // in the register's low half
  }

  const std::string& text(size_t number) const override { return *at<std::string>(number); }

  void set_input(size_t number, Input tensor) override {
    words[signature_.word_of[number]] = reinterpret_cast<Word>(&tensor);
  }
  void set_int(size_t number, int value) override { words[signature_.word_of[number]] = value; }

  std::array<Word, kMostWords> words = {};
  std::array<double, kMostFloats> floats;

 private:
  template <class T>
  const T* at(size_t number) const {
    return reinterpret_cast<const T*>(words[signature_.word_of[number]]);
  }

  Tensors tensors(Slot slot, size_t number) const {
    if (slot == Slot::kOther) throw kernel_table::LeaveToStock{};
    if (slot == Slot::kList) return present(*at<kernel_table::Inputs>(number));
    return present(std::array{slot == Slot::kTensor
                                  ? at<DenseTensor>(number)
                                  : at<paddle::optional<DenseTensor>>(number)->get_ptr()});
  }

  const Signature& signature_;
};

// Paddle 2.6 has no way to change a context's inputs. An explicit instantiation may name a private
// member, and the compiler checks its type.
const phi::TensorBase** list_of_inputs(phi::KernelContext& context);
template <auto kMember>
struct OpenInputs {
  friend const phi::TensorBase** list_of_inputs(phi::KernelContext& context) {
    return (context.*kMember).data();
  }
};
template struct OpenInputs<&phi::KernelContext::inputs_>;

// An executor keeps its context for the next run, so what a guard changes in it is put back.
class ContextArguments final : public Arguments {
 public:
  ContextArguments(const Signature& signature, phi::KernelContext& context)
      : signature_(signature), context_(context) {}

  ~ContextArguments() {
    for (const auto& [place, tensor] : inputs_) *place = tensor;
    if (attribute_) *attribute_ = value_;
  }

  Tensors input(size_t number) const override {
    const auto [first, end] = context_.InputRangeAt(number);
    const phi::TensorBase* const* const all = list_of_inputs(context_);
    Tensors tensors;
    for (int i = first; i < end; ++i) {
      if (all[i])
        tensors.push_back(static_cast<DenseTensor*>(const_cast<phi::TensorBase*>(all[i])));
    }
    return tensors;
  }

  Tensors output(size_t number) const override {
    if (signature_.outputs[number] == Slot::kOther) throw kernel_table::LeaveToStock{};
    const auto [first, end] = context_.OutputRangeAt(number);
    return present(context_.MutableOutputBetween<DenseTensor>(first, end));
  }

  const DenseTensor* first(size_t number) const override {
    const Tensors all = input(number);
    return all.empty() ? nullptr : all[0];
  }

  Integers integers(size_t number) const override {
    const phi::Attribute& given = context_.AttrAt(number - input_count);
    if (const auto* flag = paddle::get_if<bool>(&given)) return {*flag};
    if (const auto* narrow = paddle::get_if<int>(&given)) return {*narrow};
    if (const auto* wide = paddle::get_if<int64_t>(&given)) return {*wide};
    if (const auto* scalar = paddle::get_if<phi::Scalar>(&given)) return {scalar->to<int64_t>()};
    if (const auto* list = paddle::get_if<std::vector<int>>(&given)) return widened(*list);
    if (const auto* list = paddle::get_if<std::vector<int64_t>>(&given)) return widened(*list);
    if (const auto* list = paddle::get_if<phi::IntArray>(&given)) return widened(list->GetData());
    // A graph may give a Scalar or an IntArray as tensors.
    if (const auto* tensor = paddle::get_if<phi::TensorRef>(&given)) {
      return widened(phi::IntArray(*tensor->Get()).GetData());
    }
    return widened(phi::IntArray(paddle::get<std::vector<phi::TensorRef>>(given)).GetData());
  }

  Reals reals(size_t number) const override {
    const phi::Attribute& given = context_.AttrAt(number - input_count);
    if (const auto* list = paddle::get_if<std::vector<float>>(&given)) return widened<Reals>(*list);
    const auto* const narrow = paddle::get_if<float>(&given);
    return {narrow ? *narrow : paddle::get<double>(given)};
  }

  const std::string& text(size_t number) const override {
    return paddle::get<std::string>(context_.AttrAt(number - input_count));
  }

  void set_input(size_t number, Input tensor) override {
    const phi::TensorBase** const place =
        list_of_inputs(context_) + context_.InputRangeAt(number).first;
    inputs_.emplace_back(place, std::exchange(*place, &tensor));
  }

  void set_int(size_t number, int value) override {
    attribute_ =
        &paddle::get<int>(const_cast<phi::Attribute&>(context_.AttrAt(number - input_count)));
    value_ = std::exchange(*attribute_, value);
  }

 private:
  const Signature& signature_;
  phi::KernelContext& context_;
  std::vector<std::pair<const phi::TensorBase**, const phi::TensorBase*>> inputs_;
  int* attribute_ = nullptr;
  int value_ = 0;
};

const Entry* entries[kMostEntries];
size_t entry_count = 0;

__attribute__((noinline)) void run_directly(double a, double b, double c, double d,
                                            const phi::DeviceContext& context, size_t number,
                                            va_list given) {
  const Entry& entry = *entries[number];
  WordArguments arguments(entry.signature);
  for (size_t i = 0; i < entry.signature.words; ++i) arguments.words[i] = va_arg(given, Word);
  arguments.floats = {a, b, c, d};
  Tensors stand_ins;
  if (!entry.check(arguments, context, stand_ins)) return;
  const auto run_stock = [&](auto... words) {
    using Stock =
        void (*)(double, double, double, double, const phi::DeviceContext&, decltype(words)...);
    entry.stock.GetVariadicKernelFn<Stock>()(a, b, c, d, context, words...);
  };
  std::apply(run_stock, arguments.words);
  if (arguments.roomy) take_room_back(arguments.roomy, context);
}

template <size_t kNumber>
void direct_entry(double a, double b, double c, double d, const phi::DeviceContext* context, ...) {
  va_list given;
  va_start(given, context);
  run_directly(a, b, c, d, *context, kNumber, given);
  va_end(given);
}

template <size_t... kNumbers>
void* direct_entry_at(size_t number, std::index_sequence<kNumbers...>) {
  static constexpr decltype(&direct_entry<0>) kAll[] = {direct_entry<kNumbers>...};
  return reinterpret_cast<void*>(kAll[number]);
}

phi::Kernel with_guard(Guard& guard, const phi::KernelKey& key, const phi::Kernel& stock) {
  const Entry* const entry = entries[entry_count] =
      new Entry{guard, stock, Signature(stock), key.dtype(), key.backend() != phi::Backend::CPU};
  const auto in_context = [entry](phi::KernelContext* context) {
    Tensors stand_ins;
    ContextArguments arguments(entry->signature, *context);
    const auto& device = context->GetDeviceContext<phi::DeviceContext>();
    if (!entry->check(arguments, device, stand_ins)) return;
    entry->stock(context);
    if (arguments.roomy) take_room_back(arguments.roomy, device);
  };
  phi::Kernel kernel(in_context,
                     direct_entry_at(entry_count++, std::make_index_sequence<kMostEntries>()));
  *kernel.mutable_args_def() = stock.args_def();
  kernel.get_kerneltype_forvar_fn_ = stock.get_kerneltype_forvar_fn_;
  return kernel;
}

bool is_on(const phi::KernelKey& key, const phi::Kernel& kernel, bool gpu) {
  using B = phi::Backend;
  return key.layout() == phi::DataLayout::ALL_LAYOUT && kernel.GetVariadicKernelFn<void*>() &&
         (gpu ? key.backend() == B::GPU || key.backend() == B::GPUDNN : key.backend() == B::CPU);
}

bool is_needed(const Row& row, bool gpu) {
  return row.scope != (gpu ? Scope::kCpu : Scope::kGpu) &&
         (!row.mended_in || paddle_is_before(*row.mended_in));
}

std::string scope_of(const Row& row) {
  constexpr const char* kDevices[] = {"", "CPU", "GPU"};
  const std::string device = kDevices[static_cast<int>(row.scope)];
  if (!row.mended_in) return device;
  return (device.empty() ? "Before" : device + ", before") + " Paddle " +
         std::to_string(row.mended_in->major) + "." + std::to_string(row.mended_in->minor);
}

void install_on(bool gpu) {
  static bool is_installed[2];
  if (std::exchange(is_installed[gpu], true)) return;
  if (!gpu) guard_inference();
  phi::KernelNameMap& table = phi::KernelFactory::Instance().kernels();
  for (Guard* guard : all_guards()) {
    const auto found = table.find(guard->kernel);
    if (found == table.end() || !is_needed(guard->row, gpu)) continue;
    // The old entries are never freed, since an op in another thread holds a reference to its own.
    phi::KernelKeyMap& changed = *new phi::KernelKeyMap(found->second);
    for (auto& [key, kernel] : changed) {
      if (!is_on(key, kernel, gpu) || !guard->fits(Signature(kernel))) continue;
      require(entry_count < kMostEntries, "Paddle has more kernels than there are guards for");
      kernel = with_guard(*guard, key, kernel);
    }
    found->second.swap(changed);
  }
}

}  // namespace

void install(bool on_gpus) {
  install_on(false);
  if (on_gpus) install_on(true);
}

void check_early(const char* kernel, FunctionRef<void()> check) {
  if (!guards_on[false]) return;
  guarded(kernel, [&] {
    try {
      check();
    } catch (const Error&) {
      for (Guard* guard : all_guards()) guard->steps_in += guard->kernel == kernel;
      throw;
    }
  });
}

void switch_on(bool on_cpu, bool on_gpus) {
  guards_on[false] = on_cpu;
  guards_on[true] = on_gpus;
}

std::vector<Record> records() {
  const phi::KernelNameMap& table = phi::KernelFactory::Instance().kernels();
  std::vector<Record> list;
  for (const Guard* guard : all_guards()) {
    const char* obstacle = "this Paddle has no such kernel";
    if (const auto found = table.find(guard->kernel); found != table.end()) {
      obstacle = "";
      for (const auto& [key, kernel] : found->second) {
        const bool is_plain = is_on(key, kernel, false) || is_on(key, kernel, true);
        if (is_plain && !guard->fits(Signature(kernel))) obstacle = "it has another signature";
      }
    }
    list.push_back(
        {guard->kernel, guard->row.rule, scope_of(guard->row), obstacle, guard->steps_in});
  }
  return list;
}

}  // namespace safeops::glue::guards
