// One call of a guarded kernel, whatever its signature, and the words in which a row states its
// rule.
#pragma once

#include <optional>
#include <string_view>

#include "safeops/glue/kernel_table/kernel_call.h"
#include "safeops/glue/paddle_release.h"

namespace safeops::glue::guards {

using kernel_table::Input;
using kernel_table::Output;

// Where stock's kernel needs the guard. Elsewhere it is right, or checks for itself.
enum class Scope { kEverywhere, kCpu, kGpu };

class GuardedCall;

struct Row {
  const char* kernels;  // separated by spaces
  // All inputs, under the names that users see, and then as many of the attributes as the rule
  // needs. `x?` is optional, `x*` a list, and `axis:int` an attribute. Null stands for any kernel
  // on dense tensors. A kernel that was registered with other parameters is left alone.
  const char* parameters;
  const char* rule;
  void (*check)(GuardedCall& call);
  Scope scope = Scope::kEverywhere;
  std::optional<Release> mended_in = {};  // from which on stock needs no guard
};

const std::vector<Row>& rows();

// A few bad attributes crash in shape inference, before any kernel. This puts their rows' checks
// there too, where Paddle's libraries have a slot for it.
void guard_inference();
// Runs such a check if the guards are on, and counts a refusal as that kernel's.
void check_early(const char* kernel, FunctionRef<void()> check);

// Those of a small call need no allocation.
using Integers = paddle::small_vector<int64_t, 16>;
using Reals = paddle::small_vector<double, 4>;

// A kernel's arguments, as one of Paddle's two ways of calling it has them. Inputs and attributes
// are numbered through.
class Arguments {
 public:
  using Tensors = paddle::small_vector<phi::DenseTensor*, 4>;

  // Without those that are missing.
  virtual Tensors input(size_t number) const = 0;
  virtual Tensors output(size_t number) const = 0;
  // The first tensor of an input, or null.
  virtual const phi::DenseTensor* first(size_t number) const = 0;
  // A bool, an integer, or a list of them.
  virtual Integers integers(size_t number) const = 0;
  virtual Reals reals(size_t number) const = 0;  // one, or a list
  virtual const std::string& text(size_t number) const = 0;

  virtual void set_input(size_t number, Input tensor) = 0;
  virtual void set_int(size_t number, int value) = 0;

  size_t input_count = 0, output_count = 0;
  Output roomy = nullptr;  // see GuardedCall::lend_room

 protected:
  ~Arguments() = default;
};

class GuardedCall {
 public:
  GuardedCall(const char* kernel, const std::vector<std::string>& names, Arguments& arguments,
              const phi::DeviceContext& context, phi::DataType dtype, bool is_on_host,
              Tensors& stand_ins)
      : kernel_(kernel),
        context_(context),
        is_on_host_(is_on_host),
        names_(names),
        arguments_(arguments),
        dtype_(dtype),
        stand_ins_(stand_ins) {}

  bool is_on_host() const { return is_on_host_; }
  size_t count(const char* input) const { return arguments_.input(number_of(input)).size(); }
  bool has(const char* input) const { return arguments_.first(number_of(input)); }
  Dims shape(const char* input) const;
  bool is_empty(const char* input) const;
  bool has_empty_input() const;
  // A negative axis counts from the end.
  int64_t size(const char* input, int64_t axis) const;
  Dims output_shape(size_t number) const;
  Integers list(const char* attribute) const { return arguments_.integers(number_of(attribute)); }
  Reals real_list(const char* attribute) const { return arguments_.reals(number_of(attribute)); }
  std::string_view text(const char* attribute) const {
    return arguments_.text(number_of(attribute));
  }
  // The attribute, or the first entry of a list, which may have none.
  std::optional<int64_t> maybe(const char* attribute) const;
  int64_t operator[](const char* attribute) const { return maybe(attribute).value_or(0); }

  // One integer of an input on the host, by its place in row-major order.
  int64_t entry(const char* input, int64_t place) const;
  // On a GPU these wait, so they are for kernels that do so themselves.
  Integers integers(const char* input);
  std::vector<double> reals(const char* input);

  // Each entry of the input must lie in [first, end), or be `ignored`. On a GPU this does not wait.
  // Stock's kernel gets a copy without the bad entries, and a later op raises the error.
  void require_ids(const char* input, int64_t first, int64_t end,
                   std::optional<int64_t> ignored = {});

  // Corrects what shape inference has made of an output, for give_zeros.
  void set_output(size_t number, const Dims& shape, std::optional<phi::DataType> dtype = {});

  // Makes every output but `spared` zeros, in the place of stock's kernel. A size that shape
  // inference has left open is `open_size`.
  void give_zeros(int64_t open_size = 0, std::optional<size_t> spared = {});
  // The same for one output, in the kernel's dtype.
  void give(size_t output, const Dims& shape, std::vector<double>& values);
  // The same for a kernel with one output, which repeats an input.
  void give_broadcast(const char* input);

  // These change what stock's kernel gets, and nothing that the caller sees.
  void pass_finite(const char* input);
  // On the host: each negative one of the int32 `positions` becomes 0, and so does its value.
  void pass_without_negatives(const char* positions, const char* values);
  void pass(const char* attribute, int value);
  // For a kernel on the host that writes up to `count` elements to an output of one.
  void lend_room(size_t output, int64_t count);

  bool is_answered = false, is_changed = false;

 private:
  size_t number_of(const char* name) const;
  kernel_table::KernelCall& call();
  Input tensor(const char* input) const;
  View stand_in(DType dtype, const Dims& shape);
  void pass_stand_in(const char* input);  // the last one
  template <class List>
  List read(const char* input, DType dtype);

  const char* const kernel_;
  const phi::DeviceContext& context_;
  const bool is_on_host_;
  std::optional<kernel_table::KernelCall> call_;  // which most good calls on the host do without
  const std::vector<std::string>& names_;
  Arguments& arguments_;
  const phi::DataType dtype_;
  Tensors& stand_ins_;  // which must outlast this object, until stock's kernel has run
};

// After stock's kernel, moves the one element of such an output to storage of its own size.
void take_room_back(Output output, const phi::DeviceContext& context);

}  // namespace safeops::glue::guards
