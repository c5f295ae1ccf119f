// What an eager call leaves behind for the backward pass: its op and its arguments. The op's
// derivatives (ops/op.h) read those by name, as if the call were being made again.
#pragma once

#include <memory>
#include <variant>

#include "safeops/glue/call.h"
#include "safeops/ops/indexing/index.h"

namespace safeops::glue {

class SavedCall {
 public:
  // A tensor without its values.
  struct Description {
    View view;
    Placement placement;
    phi::Place place;
    const void* storage = nullptr;  // only to compare with that of another tensor of the call
    // A leaf that layout autotuning stores as NHWC needs a gradient that is tagged alike.
    bool is_nhwc_leaf = false;

    static Description of(const Tensor& tensor);
  };

  // A View is a tensor without a derivative, such as a mask. Nothing here refers to a Python object
  // or to the autograd graph, so a saved call makes no cycle and is freed without the GIL.
  using Value = std::variant<int64_t, float, bool, std::string, Dims, View, std::shared_ptr<Index>,
                             Description, std::vector<std::vector<int64_t>>>;

  explicit SavedCall(const Op& op) : op(&op) { arguments_.reserve(4); }

  // Replaces any earlier value of that name.
  void save(const char* name, Value value);

  // Copies the masks and index arrays that have been saved, so that the caller may change them.
  void copy_arrays(Call& call);

  // Holds an input's storage. The derivatives fail if it is written to before they run.
  void keep(const char* name, Tensor snapshot);

  // Takes a view's layout as the arguments of as_strided.
  void save_layout_of(const Tensor& view);

  bool holds_tensors() const { return !copies_.empty() || !kept_.empty(); }

  // The same call on float64 tensors.
  SavedCall in_float64() const;

  // Null if there is no argument of that name.
  const Value* find(const char* name) const;

  template <class T>
  const T& get(const char* name) const {
    const T* const value = std::get_if<T>(find(name));
    if (!value) fail(ErrorKind::kType, name, " was not saved for the backward pass");
    return *value;
  }

  // An input with its values if it was kept, and otherwise without.
  View input(const char* name) const;

  const Op* op;
  Description result;  // whose place is where the derivatives run

 private:
  struct Kept {
    const char* name;
    mutable Tensor tensor;  // Paddle's getter of the version is not const
    uint32_t version;
  };

  std::vector<std::pair<const char*, Value>> arguments_;
  Tensors copies_;
  std::vector<Kept> kept_;
};

// One derivative of a saved call, in either direction.
struct LinearMap {
  std::shared_ptr<const SavedCall> call;
  int derivative;
  bool is_gradient = true;

  LinearMap adjoint() const { return {call, derivative, !is_gradient}; }

  // Returns a dense tensor that shares its storage with nothing, since Paddle adds up gradients in
  // place. With `may_overwrite` that can be `incoming` itself.
  Tensor operator()(const Tensor& incoming, bool may_overwrite = false) const;

  const SavedCall::Description& output() const;

  // Whether the map only puts `incoming` in the place of a view, among zeros, and add_to has a
  // quick way with that.
  bool can_add(const Tensor& incoming) const;

  // If so: adds what the map would give to `sum`, which nothing else sees. False, with nothing
  // done, for a sum that is not like the map's output.
  bool add_to(const Tensor& sum, const Tensor& incoming) const;

  // What the map takes, as a dense tensor that nothing else sees.
  Tensor writable_input(const Tensor& incoming, bool may_overwrite) const;

  // What the map takes in place of a gradient that never arrived.
  Tensor zero_input() const;
};

}  // namespace safeops::glue
