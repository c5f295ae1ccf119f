// One call of a guarded kernel, whatever its signature, and the words in which a row states its
// rule.
#pragma once

#include <string_view>

#include "safeops/glue/kernel_table/kernel_call.h"

namespace safeops::glue::guards {

using kernel_table::Input;
using kernel_table::Output;

// Where stock's kernel needs the guard. Elsewhere it is right, or checks for itself.
enum class Scope { kEverywhere, kCpu, kGpu, kPaddle2, kCpuOfPaddle2 };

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
};

const std::vector<Row>& rows();

// A kernel's arguments, as one of Paddle's two ways of calling it has them. Inputs and attributes
// are numbered through.
class Arguments {
 public:
  using Tensors = paddle::small_vector<phi::DenseTensor*, 4>;

  // Without those that are missing.
  virtual Tensors input(size_t number) const = 0;
  virtual Tensors output(size_t number) const = 0;
  // A bool, an integer, or the first entry of a list of them, which may have none.
  virtual std::optional<int64_t> integer(size_t number) const = 0;

  virtual void set_input(size_t number, Input tensor) = 0;
  virtual void set_int(size_t number, int value) = 0;

  size_t input_count = 0, output_count = 0;

 protected:
  ~Arguments() = default;
};

class GuardedCall {
 public:
  GuardedCall(const char* kernel, const std::vector<std::string>& names, Arguments& arguments,
              const phi::DeviceContext& context, phi::DataType dtype, bool is_paddle_2,
              Tensors& stand_ins)
      : is_paddle_2(is_paddle_2),
        call_(kernel, kernel_table::Form::kRowMajor, context, is_paddle_2),
        names_(names),
        arguments_(arguments),
        dtype_(dtype),
        stand_ins_(stand_ins) {}

  bool is_on_host() const { return call_.is_on_host(); }
  size_t count(const char* input) const { return arguments_.input(number_of(input)).size(); }
  bool has(const char* input) const { return count(input) > 0; }
  Dims shape(const char* input) const { return kernel_table::shape_of(tensor(input)); }
  bool is_empty(const char* input) const { return shape(input).contains(0); }
  bool has_empty_input() const;
  // A negative axis counts from the end.
  int64_t size(const char* input, int64_t axis) const;
  Dims output_shape(size_t number) const;
  std::optional<int64_t> maybe(const char* attribute) const;
  int64_t operator[](const char* attribute) const { return maybe(attribute).value_or(0); }

  // One integer of an input on the host, by its place in row-major order.
  int64_t entry(const char* input, int64_t place) const;
  // On a GPU these wait, so they are for kernels that do so themselves.
  std::vector<int64_t> integers(const char* input);
  std::vector<double> reals(const char* input);

  // Each entry of the input must lie in [first, end), or be `ignored`. On a GPU this does not wait.
  // Stock's kernel gets a copy without the bad entries, and a later op raises the error.
  void require_ids(const char* input, int64_t first, int64_t end,
                   std::optional<int64_t> ignored = {});

  // Makes every output but `spared` zeros, in the place of stock's kernel. A size that shape
  // inference has left open is `open_size`.
  void give_zeros(int64_t open_size = 0, std::optional<size_t> spared = {});
  // The same for one output, in the kernel's dtype.
  void give(size_t output, const Dims& shape, std::vector<double>& values);
  // The same for a kernel with one output, which repeats an input.
  void give_broadcast(const char* input);

  // These change what stock's kernel gets, and nothing that the caller sees.
  void pass_finite(const char* input);
  void pass(const char* attribute, int value);

  const bool is_paddle_2;
  bool is_answered = false, is_changed = false;

 private:
  size_t number_of(std::string_view name) const;
  Input tensor(const char* input) const;
  View stand_in(DType dtype, const Dims& shape);
  void pass_stand_in(const char* input);  // the last one
  template <class T>
  std::vector<T> read(const char* input, DType dtype);

  kernel_table::KernelCall call_;
  const std::vector<std::string>& names_;
  Arguments& arguments_;
  const phi::DataType dtype_;
  Tensors& stand_ins_;  // which must outlast this object, until stock's kernel has run
};

}  // namespace safeops::glue::guards
