// How a function of ours becomes a kernel of Paddle's.
//
// Paddle calls a kernel in two ways: executors pass a KernelContext, and eager mode calls a plain
// function with the arguments spelled out. Both adapters, and the signature that Paddle's own
// kernel must turn out to have, are derived here from the parameters of our function.
// kernel_table.cc checks that signature and makes the entries.
#pragma once

#include <array>
#include <atomic>
#include <tuple>

#include "safeops/base/function_ref.h"
#include "safeops/glue/kernel_table/kernel_call.h"
#include "safeops/glue/kernel_table/kernel_table.h"

#include "paddle/phi/common/int_array.h"
#include "paddle/phi/common/scalar.h"
#include "paddle/utils/optional.h"

namespace phi {
class KernelContext;
}

namespace safeops::glue::kernel_table {

struct OptionalInputs : Inputs {};  // empty if missing
using Int32s = std::vector<int>;
using Int64s = std::vector<int64_t>;
using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Scalars = std::vector<phi::Scalar>;

// The types that a kernel's parameters may have, references aside. A signature is a list of
// positions in this tuple.
using ParameterTypes = std::tuple<phi::DenseTensor, OptionalInput, Inputs, OptionalInputs, Output,
                                  Outputs, bool, int, float, Int32s, Int64s, phi::Scalar, Scalars,
                                  phi::IntArray, std::string, int64_t, Floats, Doubles>;

template <class T, size_t kPosition = 0>
constexpr int position_of() {
  if constexpr (std::is_same_v<std::decay_t<T>, std::tuple_element_t<kPosition, ParameterTypes>>) {
    return kPosition;
  } else {
    return position_of<T, kPosition + 1>();
  }
}

// A parameter's type in stock's kernel, and the way from there to ours. Ours takes an optional
// tensor by pointer, because Paddle 2.6 overruns a copy that is made with its headers.
template <class T>
struct InStock {
  using Type = T;
  static T to_ours(T value) { return value; }
};

template <>
struct InStock<OptionalInput> {
  using Type = const paddle::optional<phi::DenseTensor>&;
  static OptionalInput to_ours(Type value);
};

template <>
struct InStock<const OptionalInputs&> {
  using Type = const paddle::optional<Inputs>&;
  static OptionalInputs to_ours(Type value) { return {value ? *value : Inputs()}; }
};

// Takes a kernel's arguments out of a KernelContext, one after the other.
class ContextReader {
 public:
  explicit ContextReader(phi::KernelContext& context) : context_(context) {}

  // Tensors and plain lists stay in the context. Other arguments may have to be put together.
  template <class T, class Plain = std::decay_t<T>>
  using Value =
      std::conditional_t<std::is_same_v<T, Input> || std::is_same_v<Plain, Int32s> ||
                             std::is_same_v<Plain, Int64s> || std::is_same_v<Plain, Scalars>,
                         T, Plain>;

  template <class T>
  T next();

 private:
  phi::KernelContext& context_;
  size_t inputs_ = 0, attributes_ = 0, outputs_ = 0;
};

inline constexpr size_t kDTypeCount = std::size(kDTypeFacts);

// The dtypes for which a kernel is replaced, or on the CPU added if stock has none.
enum class DTypes {
  kAll,
  kWithGradients,
  kReal,
  kSingleAndDouble,
};

// One kernel in one form, for all of its dtypes and devices.
struct Replacement {
  const char* name;
  Form form;
  int families;  // any one of which switches it on
  DTypes dtypes;

  std::vector<int> signature;
  void (*run_in_context)(KernelCall& call, phi::KernelContext& context);
  std::array<void*, kDTypeCount> functions;  // each knows its dtype, and so its stock function

  // A kernel that is replaced for speed alone is so only on the CPU, and for stock's dtypes.
  bool is_for_speed = false;
  // The name of stock's function, if we also take the calls that other kernels make to it.
  const char* function_name = nullptr;

  // By whether the device is a GPU, and then by dtype. Null where stock has no kernel.
  void* stock_functions[2][kDTypeCount] = {};
  bool is_installed[2] = {};
  std::atomic<int64_t> served{0}, passed{0};

  // Runs `kernel` and returns null, or returns stock's function if the call is left to that.
  void* serve(size_t dtype, const phi::DeviceContext& context,
              FunctionRef<void(KernelCall&)> kernel);
};

template <auto kKernel, Form kForm>
class Adapter;

template <class... Parameters, void (*kKernel)(KernelCall&, Parameters...), Form kForm>
class Adapter<kKernel, kForm> {
 public:
  // Never freed, since executors hold on to the kernel.
  static Replacement* make(const char* name, int families, DTypes dtypes) {
    return replacement_ = new Replacement{name,
                                          kForm,
                                          families,
                                          dtypes,
                                          {position_of<Parameters>()...},
                                          run_in_context,
                                          functions(std::make_index_sequence<kDTypeCount>())};
  }

 private:
  using Function = void(const phi::DeviceContext&, typename InStock<Parameters>::Type...);

  static void run_in_context(KernelCall& call, phi::KernelContext& context) {
    ContextReader reader(context);
    // Braces, so that the arguments are read from left to right.
    const std::tuple<ContextReader::Value<Parameters>...> arguments{
        reader.next<ContextReader::Value<Parameters>>()...};
    std::apply([&](const auto&... each) { kKernel(call, each...); }, arguments);
  }

  __attribute__((noinline)) static void run(size_t dtype, const phi::DeviceContext& context,
                                            const typename InStock<Parameters>::Type&... each) {
    void* const stock = replacement_->serve(dtype, context, [&](KernelCall& call) {
      kKernel(call, InStock<Parameters>::to_ours(each)...);
    });
    if (stock) reinterpret_cast<Function*>(stock)(context, each...);
  }

  template <size_t kDType>
  static void function(const phi::DeviceContext& context,
                       typename InStock<Parameters>::Type... each) {
    run(kDType, context, each...);
  }

  template <size_t... kDTypes>
  static std::array<void*, kDTypeCount> functions(std::index_sequence<kDTypes...>) {
    return {reinterpret_cast<void*>(function<kDTypes>)...};
  }

  static inline Replacement* replacement_;
};

// `kKernel` takes a KernelCall, and then what Paddle's kernel of that name takes after its context.
template <auto kKernel, Form kForm = Form::kRowMajor>
Replacement* replace(const char* name, int families, DTypes dtypes = DTypes::kAll) {
  return Adapter<kKernel, kForm>::make(name, families, dtypes);
}

template <auto kKernel, Form kForm = Form::kRowMajor>
Replacement* speed_up(const char* name, DTypes dtypes, const char* function_name = nullptr) {
  Replacement* const replacement = replace<kKernel, kForm>(name, kSlices, dtypes);
  replacement->is_for_speed = true;
  replacement->function_name = function_name;
  return replacement;
}

// From the replace_*.cc files.
std::vector<Replacement*> broadcast_replacements();
std::vector<Replacement*> copy_replacements();
std::vector<Replacement*> ordering_replacements();
std::vector<Replacement*> resampling_replacements();
std::vector<Replacement*> slice_replacements();
std::vector<Replacement*> indexing_replacements();
std::vector<Replacement*> gather_scatter_replacements();
std::vector<Replacement*> detection_replacements();

}  // namespace safeops::glue::kernel_table
