// One call of a replaced kernel: Paddle's inputs as views, and an op's results in Paddle's outputs.
#pragma once

#include "safeops/glue/call.h"

#include "paddle/utils/small_vector.h"

namespace safeops::glue::kernel_table {

// A kernel's tensors. A missing input, and an output that nobody wants, is null.
using Input = const phi::DenseTensor&;
using OptionalInput = const phi::DenseTensor*;
using Inputs = std::vector<const phi::DenseTensor*>;
using Output = phi::DenseTensor*;
using Outputs = std::vector<Output>;

// Paddle may have a kernel in several forms, each with its own entries in the table.
enum class Form {
  kRowMajor,    // the usual one
  kStrided,     // in eager mode, takes and gives views
  kReadsViews,  // stands in the place of the usual one, but follows its inputs' strides
  kOneDnn,      // takes and gives oneDNN's layouts
};

// A kernel throws this, before it has written anything, for arguments that only stock's can take.
struct LeaveToStock {};

class KernelCall : private Call {
 public:
  KernelCall(const char* name, Form form, const phi::DeviceContext& context)
      : Call(name, context), form(form), context(context) {
    if (!is_on_host()) role_ = role_of(name);
  }

  using Call::device;
  using Call::is_on_host;

  View input(Input tensor, const char* argument);
  View upload(const View& host) { return Call::input(host); }

  View zero(DType dtype) { return device().zeroed(device().scratch(dtype, {})); }

  // A gradient, which Paddle may give in any shape that has the right number of elements.
  View gradient(Input tensor, const Dims& shape);

  // The device, whose next results go to these outputs. One that is null gets scratch memory.
  Device& into(Output output) { return into(&output, 1); }
  Device& into(const Outputs& outputs) { return into(outputs.data(), outputs.size()); }

  // The results since the last `into`.
  const auto& results() const { return results_; }

  // The output, holding a copy of `x` unless the op runs in place and it is x already.
  View copy_into(Output output, const View& x);

  // Gives the elements of `x` that `layout` selects: as a view in the strided form, else as a copy.
  void select_into(Output output, Input x, const View& whole, const Layout& layout);

  // Leaves the call to stock, uncounted. It is for the usual case, where LeaveToStock is too slow.
  void pass() { is_passed = true; }

  bool is_passed = false;
  const Form form;
  const phi::DeviceContext& context;
  void* stock_function = nullptr;  // takes `context` and then the kernel's own arguments

 private:
  static Role role_of(std::string_view kernel);
  Device& into(const Output* outputs, size_t count);
  void* result(DType dtype, const Dims& shape, int64_t bytes) override;

  paddle::small_vector<Output, 4> outputs_;
  paddle::small_vector<View, 4> results_;
};

// What shape inference has made of an output, or the shape of an input that may have no data.
Dims shape_of(Input tensor);

// Whether an output has an input's storage already, as that of an op in place does.
bool lies_in(Output output, Input input);

// From this size on, malloc maps fresh pages for every result. Ours are huge ones, and stock takes
// longer to fault in its small ones than to fill them.
inline constexpr int64_t kFreshResultBytes = 32 << 20;

// `shape`, or the inferred one if that only has more or fewer axes of size 1. Whether a single
// element has shape [] or [1] depends on Paddle's version and flags.
Dims as_inferred(const Dims& shape, const Dims& inferred);

}  // namespace safeops::glue::kernel_table
