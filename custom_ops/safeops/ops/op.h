// The record of an op: its arguments, the function that runs it, its derivatives, its family and
// its traits. Each folder lists its records in ops/<folder>/*_ops.cc. The eager binding, the
// registered op, the names in errors and what Python knows of an op all follow from them.
//
// Each way in implements OpCall: the eager bindings (glue/eager), the registered ops
// (glue/registered), the backward pass (glue/autograd) and the tests' C interface.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "safeops/base/function_ref.h"
#include "safeops/device/device.h"
#include "safeops/ops/argument.h"
#include "safeops/ops/families.h"

namespace safeops {

class Index;

// Where a tensor starts in its storage, and how large that is, in bytes.
struct Placement {
  int64_t offset, capacity;
};

// One call of an op. The op first reads its arguments by their roles, beginning with those that
// have a derivative. It then asks for the device and produces its results there.
class OpCall {
 public:
  // Tensors, on the call's device.
  virtual View tensor(const char* name) = 0;
  virtual std::vector<View> tensors(const char* name);
  // One that the op writes to, and which is its result. A graph gives it a copy.
  virtual View target(const char* name);
  // One that the caller may also give as a number or a list, to be cast to `dtype`.
  virtual View value(const char* name, DType /* dtype */) { return tensor(name); }
  // The entries of integer vectors on any device: of one, or with `is_list` of several.
  virtual std::vector<std::vector<int64_t>> counts(const char* name, bool is_list);

  // Whether an optional argument was given.
  virtual bool has(const char* name) = 0;
  virtual int64_t integer(const char* name) = 0;
  virtual float real(const char* name) = 0;
  virtual bool flag(const char* name) = 0;
  virtual std::string text(const char* name) = 0;
  virtual Dims integers(const char* name) = 0;            // up to one for each axis
  virtual std::vector<int64_t> labels(const char* name);  // any number of integers
  virtual Index index(const char* name) = 0;

  // Of a tensor that has been read.
  virtual Placement placement(const char* name);

  // Ends the reading.
  virtual Device& device() = 0;

  // Makes the result a view of the first argument, if the caller can take one. The layout's origin
  // is that argument's first element, moved on by `shift` bytes.
  virtual bool give_view(const Layout&, int64_t /* shift */ = 0) { return false; }

  // Shape inference runs an op on tensors without data, whose sizes may be kUnknown. It takes the
  // result's shape here, and the op then returns at once.
  virtual bool give_shape(FunctionRef<Dims()>) { return false; }

  // Says that the derivatives will need the values of an input, and not just its shape. They then
  // fail if it has been overwritten in the meantime.
  virtual void keep(const char* /* name */) {}

  // For derivatives: an input, which has only its dtype, shape and strides unless it was kept.
  virtual View like(const char* name) { return tensor(name); }

  // The same for a `value`, which means nothing if the caller gave a number or a list.
  virtual View like_value(const char* name) { return like(name); }

  // For derivatives: a dense result that starts out equal to `incoming`. The backward pass gives
  // the tensor itself where nothing else can see it.
  virtual View result_from(const View& incoming);

 protected:
  ~OpCall() = default;
};

// The derivative by one input, as a linear map and its adjoint. Each is the other's derivative, so
// the pair gives gradients of any order. Both can read the arguments of the call that they belong
// to.
struct Derivative {
  using Map = void (*)(OpCall& call, const View& incoming);

  const char* input;
  // From the gradient of the result to that of the input.
  Map gradient;
  // From a change of the input to that of the result. Null if that is the op itself.
  Map tangent = nullptr;

  // An input that is a list of tensors has the pair once for each entry. To such a map,
  // `like(input)` is that entry and `integer(kEntry)` its position. It must have a `tangent`.
  bool is_list = false;
  static constexpr const char* kEntry = "entry";
};

struct Op {
  // How stock's answer may differ from ours and still be right.
  enum Trait {
    kRounds = 1,  // it computes floats
    kRaces = 2,   // of two writes to one place, a GPU may keep either
  };
  static constexpr const char* kTraitNames[] = {"rounds", "races"};

  const char* name;
  Family family;
  Arguments arguments;        // in the order of the Python function's parameters
  void (*run)(OpCall& call);  // null if `runs_on` does the work, or only autograd records the op
  std::vector<Derivative> derivatives = {};
  int traits = 0;
  // The registered op that serves it in a graph, if not its namesake.
  const char* registered = nullptr;
  // For a function that Python writes with another op: that op.
  const char* runs_on = nullptr;
  // The op with an underscore after this one's name.
  std::shared_ptr<const Op> in_place = nullptr;
  // For a write in place: the step that autograd records on the base of a view. See write_op.h.
  std::shared_ptr<const Op> through_view = nullptr;

  // Throws if no argument has that role.
  size_t position_of(const char* role) const;
  bool has_derivative(const Argument& argument) const;

  // A message that speaks of roles, with the names that users see in their place.
  std::string with_public_names(std::string message) const;
};

// The record of a function that Python writes with the op `runs_on`.
Op composite_op(const char* name, Family family, Arguments arguments, const char* runs_on,
                int traits = 0);

// Each runs once, and so is compiled for size.
[[gnu::cold]] std::vector<Op> nonzero_ops();
[[gnu::cold]] std::vector<Op> strided_ops();
[[gnu::cold]] std::vector<Op> indexing_ops();
[[gnu::cold]] std::vector<Op> gather_scatter_ops();
[[gnu::cold]] std::vector<Op> rearrange_ops();
[[gnu::cold]] std::vector<Op> detection_ops();
[[gnu::cold]] std::vector<Op> roi_ops();

// With their in-place forms.
const std::vector<Op>& all_ops();

// Throws if there is none of that name.
const Op& find_op(std::string_view name);

// Produces the elements of `x` that `layout` selects: as a view if possible, and otherwise as a
// copy.
void view_or_copy(OpCall& call, const View& x, const Layout& layout, int64_t shift = 0);

}  // namespace safeops
