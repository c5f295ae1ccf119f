#include "safeops/glue/eager/eager_call.h"

#include <cstring>

#include "safeops/glue/eager/devices.h"
#include "safeops/glue/eager/subscript_forms.h"
#include "safeops/glue/eager/tracked_write.h"
#include "safeops/glue/eager/tuned_layout.h"
#include "safeops/glue/eager/view_history.h"
#include "safeops/glue/onednn.h"

namespace safeops::glue {
namespace {

using Description = SavedCall::Description;

// Work on fewer elements, or bytes of new memory, is done in less time than releasing the GIL and
// getting it back is worth.
constexpr int64_t kFewElements = 4096, kFewBytes = 64 << 10;

// The tensor that a caller means: itself, or for a tuned one a view with the axes that Python
// shows.
py::object as_shown(handle object, const char* name) {
  Tensor& tensor = tensor_in(object, name);
  if (is_blocked(tensor)) tensor.set_impl(unblocked(tensor, name).impl());
  const std::optional<Dims> axes = shown_axes(tensor);
  if (!axes) return py::reinterpret_borrow<py::object>(object);

  const View stored = view_of(tensor, name);
  Layout shown = stored.layout();
  for (int i = 0; i < shown.rank(); ++i) {
    shown.shape[i] = stored.shape[static_cast<int>((*axes)[i])];
    shown.strides[i] = stored.strides[static_cast<int>((*axes)[i])];
  }
  Tensor view = snapshot(tensor);
  narrow_snapshot(view, shown);
  show_as_stored(view);
  if (autograd::needs_gradient(tensor) && autograd::is_recording()) record_as_view(view, tensor);
  const py::object result = to_python(view);
  link_view(object, result);
  return result;
}

class EagerCall final : public OpCall, private Call {
 public:
  EagerCall(const Op& op, PyObject* const* arguments, const std::optional<phi::Place>& place)
      : Call(op.name, place), op_(op), arguments_(arguments) {
    role_ = Role::kOp;
  }

  py::object run() {
    op_.run(*this);
    gil_.reacquire();
    return is_write_ ? finish_write() : finish();
  }

  View tensor(const char* name) override {
    auto object = py::reinterpret_borrow<py::object>(given(name));
    if (Input* const input = input_named(name)) return read_tracked(*input, object, name);
    if (!is_tensor(object) && record_of(name).kind != Argument::Kind::kTensor) {
      object = python_side.index_forms.attr("to_positions")(op_.name, object, record_of(name).name);
      if (!is_tensor(object)) return save(name, counted(Call::input(host_arrays_.add(object))));
    }
    return save(name, read_tensor(object, name));
  }

  View target(const char* name) override {
    Input& input = *input_named(name);
    given_target_ = given(name);
    is_write_ = true;
    read_input(input, given_target_, name);
    const View view = counted(output(input.snapshot, name));
    const Tensor& tensor = input.tensor();
    if (needs_gradient(input)) {
      require(!autograd::is_leaf(tensor_in(given_target_, name)), name,
              " must not be a leaf that needs a gradient; write under paddle.no_grad()");
    }
    if (autograd::is_recording() && (input.is_tracked || base_needs_gradient(tensor)))
      start_saving();
    return view;
  }

  View value(const char* name, DType dtype) override {
    auto object = py::reinterpret_borrow<py::object>(given(name));
    if (cast_number(object, dtype, &number_)) return Call::input(View::dense(&number_, dtype, {}));
    if (!is_tensor(object)) {
      object = python_side.index_forms.attr("to_value")(op_.name, object, to_text(dtype),
                                                        record_of(name).name);
    }
    if (!is_tensor(object)) return counted(Call::input(host_arrays_.add(object)));
    Input& input = *input_named(name);
    read_input(input, object, name);
    if (needs_gradient(input)) start_saving();
    return counted(Call::input(input.snapshot, name));
  }

  std::vector<View> tensors(const char* name) override {
    std::vector<View> views;
    const bool has_derivative = input_named(name) != nullptr;
    for (handle entry : given_list(name)) {
      views.push_back(has_derivative ? read_tracked(entries_.emplace_back(), entry, name)
                                     : read_tensor(entry, name));
    }
    return views;
  }

  std::vector<std::vector<int64_t>> counts(const char* name, bool is_list) override {
    if (!is_list) return save(name, read_vectors({tensor_in(given(name), name)}, name));
    Tensors vectors;
    for (handle entry : given_list(name)) vectors.push_back(tensor_in(entry, name));
    return read_vectors(vectors, name);
  }

  bool has(const char* name) override { return !given(name).is_none(); }

  int64_t integer(const char* name) override { return save(name, to_integer(given(name), name)); }
  float real(const char* name) override { return save(name, to_float(given(name), name)); }
  std::string text(const char* name) override { return save(name, to_string(given(name), name)); }
  Dims integers(const char* name) override { return save(name, to_integers(given(name), name)); }

  bool flag(const char* name) override {
    return save(name, bool{py::bool_(py::reinterpret_borrow<py::object>(given(name)))});
  }

  std::vector<int64_t> labels(const char* name) override {
    std::vector<int64_t> values;
    for (handle entry : given(name)) values.push_back(to_integer(entry, name));
    return values;
  }

  Index index(const char* name) override {
    Index index = to_index(op_.name, record_of(name).name, given(name), [&](handle array) {
      if (!is_tensor(array)) return counted(Call::input(host_arrays_.add(array)));
      const View view = read_tensor(array, name);
      if (view.dtype == DType::kUInt8) python_side.index_forms.attr("refuse_uint8")(op_.name);
      return view;
    });
    has_index_ = true;
    // Python iterates over a tensor with such subscripts, and takes an IndexError for its end.
    if (index.arrays.empty() && !is_write_) role_ = Role::kStep;
    // Arrays broadcast against each other, so small ones can still mean much work.
    is_heavy_ |= index.arrays.size() > 1;
    if (saved_) saved_->save(name, std::make_shared<Index>(index));
    if (saved_ && is_write_) check_write(index);
    if (is_write_ && op_.name == std::string_view("setitem"))
      overwrites_all_ = covers_target(index);
    return index;
  }

  Placement placement(const char* name) override {
    return placement_of(input_named(name)->snapshot);
  }

  void keep(const char* name) override {
    if (!saved_) return;
    if (is_write_) fail(ErrorKind::kNeedsCopy, "overwrites what its gradient needs");
    const Input& input = *input_named(name);
    if (!input.object) fail(ErrorKind::kType, name, " must be a Tensor");
    saved_->keep(name, input.snapshot);
  }

  bool give_view(const Layout& layout, int64_t shift) override {
    const Tensor& tensor = inputs_[0].snapshot;
    if (shift % phi::SizeOf(tensor.dtype()) != 0) {
      require(!saved_, "offset must fall on an element of an x that needs a gradient");
    } else {
      is_linked_view_ = true;
    }
    if (tensor.numel() == 0 || !(paddle_reads_views() || is_whole_subscript(layout))) {
      return is_linked_view_ = false;
    }
    describe_inputs();
    const auto is_negative = [](int64_t stride) { return stride < 0; };
    if (!is_on_host() && std::any_of(layout.strides.begin(), layout.strides.end(), is_negative)) {
      prepare_paddle_for_reversed_views();
    }
    narrow_snapshot(tensor, layout, shift);
    give(tensor);
    return true;
  }

  Device& device() override {
    if (std::exchange(has_started_, true)) return Call::device();
    if (saved_ && is_write_ && !tracked_write_) check_write(Index());
    describe_inputs();
    if (is_heavy_ || place() != phi::CPUPlace()) gil_.release();
    Device& device = Call::device();
    if (saved_) saved_->copy_arrays(*this);
    return device;
  }

 private:
  // An argument that has a derivative.
  struct Input {
    py::object object;
    Tensor snapshot;
    bool is_tracked = false;

    Tensor& tensor() const { return tensor_in(object, "an input"); }
  };

  const Argument& record_of(const char* role) const { return op_.arguments[op_.position_of(role)]; }
  handle given(const char* role) const { return arguments_[op_.position_of(role)]; }

  // A copy, since reading an entry may run Python code that changes the list.
  py::tuple given_list(const char* name) {
    const handle value = given(name);
    if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) {
      fail_type(name, "a list of Tensors", value);
    }
    return py::reinterpret_borrow<py::object>(value);
  }

  Input* input_named(const char* name) {
    for (size_t i = 0; i < op_.derivatives.size(); ++i) {
      if (std::strcmp(name, op_.derivatives[i].input) == 0) return &inputs_.at(i);
    }
    return nullptr;
  }

  // Brings an argument to its device, and gives it with the axes that the caller means.
  py::object receive(handle object, const char* name) {
    const Tensor& tensor = tensor_in(object, name);
    mend_borrowed_storage(tensor);
    const bool is_in_pinned_memory = is_pinned(tensor);
    if ((is_in_pinned_memory || is_gpu(compute_place(tensor))) &&
        !std::exchange(has_selected_gpu_, true)) {
      select_default_gpu();
    }
    // A write runs where its target is, which may be a buffer that is meant to stay on the host.
    if (is_in_pinned_memory && !(is_write_ && is_on_host())) {
      move_to_gpu(tensor, gpu_of_arguments(), op_.name == std::string_view("as_strided"));
    }
    return as_shown(object, name);
  }

  // Such as x[:] or x[None], which share the storage of x even where stock makes no views.
  bool is_whole_subscript(const Layout& layout) const {
    const Tensor& x = inputs_[0].snapshot;
    return has_index_ && layout.is_dense() && element_count(layout.shape) == x.numel() &&
           layout.rank() >= static_cast<int>(x.shape().size());
  }

  phi::Place gpu_of_arguments() const {
    std::optional<phi::Place> gpu;
    for_each_tensor(arguments_, op_.arguments.size(), [&](const Tensor& tensor) {
      if (!gpu && is_gpu(compute_place(tensor))) gpu = compute_place(tensor);
    });
    return gpu ? *gpu : current_gpu();
  }

  void read_input(Input& input, handle object, const char* name) {
    input.object = receive(object, name);
    input.snapshot = snapshot(input.tensor());
  }

  View read_tracked(Input& input, handle object, const char* name) {
    read_input(input, object, name);
    if (needs_gradient(input)) start_saving();
    return counted(Call::input(input.snapshot, name));
  }

  View read_tensor(handle object, const char* name) {
    return counted(Call::input(hold(snapshot(tensor_in(receive(object, name), name))), name));
  }

  const View& counted(const View& view) {
    is_heavy_ |= view.count() > kFewElements;
    return view;
  }

  void before_allocating(int64_t bytes) override {
    if (has_started_ && bytes > kFewBytes) gil_.release();
  }

  bool needs_gradient(Input& input) {
    return input.is_tracked = autograd::needs_gradient(input.tensor()) && autograd::is_recording();
  }

  void start_saving() {
    if (!saved_) saved_ = std::make_shared<SavedCall>(op_);
  }

  template <class T>
  T save(const char* name, T value) {
    if (saved_) saved_->save(name, value);
    return value;
  }

  void describe_inputs() {
    for (size_t i = 0; saved_ && i < op_.derivatives.size(); ++i) {
      const Input& input = inputs_[i];
      if (input.object) saved_->save(op_.derivatives[i].input, Description::of(input.snapshot));
    }
  }

  void check_write(const Index& index) {
    if (!op_.through_view) fail(ErrorKind::kNeedsCopy, "has no gradient in place");
    const Layout whole = view_of(inputs_[0].snapshot, "x").layout();
    const Selection selection = select(whole, index);
    tracked_write_.emplace(inputs_[0].object, selection.is_view() ? selection.rest : whole,
                           inputs_[1].is_tracked ? Tensors{inputs_[1].tensor()} : Tensors(), 2);
  }

  // Only a buffer with an adopted history needs to know.
  bool covers_target(const Index& index) const {
    const Link* const link = member(inputs_[0].tensor());
    if (!link || !link->group->is_base_adopted) return false;
    const View whole = view_of(inputs_[0].snapshot, "x");
    const Selection selection = select(whole.layout(), index);
    return selection.is_view() && element_count(selection.rest.shape) == whole.count();
  }

  py::object finish_write() {
    inputs_[0].snapshot.bump_inplace_version();
    if (tracked_write_) {
      saved_->result = Description::of(inputs_[0].snapshot);
      tracked_write_->record(saved_);
    }
    if (overwrites_all_ && !inputs_[1].is_tracked) forget_overwritten_history(inputs_[0].tensor());
    autograd::check_finite(op_.name, inputs_[0].snapshot);
    return py::reinterpret_borrow<py::object>(given_target_);
  }

  // Each entry of a list gets a saved call of its own, in which it stands for the list.
  LinearMap map_by_entry(size_t entry) const {
    const auto call = std::make_shared<SavedCall>(*saved_);
    call->save(op_.derivatives[0].input, Description::of(entries_[entry].snapshot));
    call->save(Derivative::kEntry, static_cast<int64_t>(entry));
    return {call, 0};
  }

  py::object finish() {
    Tensors results = take_results();
    for (const Tensor& result : results) {
      show_as_stored(result);
      autograd::check_finite(op_.name, result);
    }
    if (results.size() != 1) {
      py::list list(results.size());
      for (size_t i = 0; i < results.size(); ++i) list[i] = to_python(results[i]);
      return std::move(list);
    }
    if (saved_) {
      saved_->result = Description::of(results[0]);
      std::vector<Edge> edges;
      for (int i = 0; i < static_cast<int>(inputs_.size()); ++i) {
        if (inputs_[i].is_tracked) edges.push_back({&inputs_[i].tensor(), {saved_, i}});
      }
      for (size_t i = 0; i < entries_.size(); ++i) {
        if (entries_[i].is_tracked) edges.push_back({&entries_[i].tensor(), map_by_entry(i)});
      }
      autograd::record(results[0], std::move(edges));
    }
    py::object result = to_python(results[0]);
    if (is_linked_view_) link_view(inputs_[0].object, result);
    return result;
  }

  const Op& op_;
  PyObject* const* const arguments_;
  std::array<Input, 2> inputs_;  // in the order of the op's derivatives
  std::vector<Input> entries_;   // of a list that has a derivative, which must be the op's first
  handle given_target_;
  Bits128 number_;
  HostArrays host_arrays_;

  std::shared_ptr<SavedCall> saved_;  // null unless the call changes some gradient
  std::optional<TrackedWrite> tracked_write_;
  bool is_write_ = false, is_linked_view_ = false, overwrites_all_ = false;
  bool has_index_ = false, is_heavy_ = false, has_started_ = false, has_selected_gpu_ = false;
  GilRelease gil_;  // last, so that the GIL is back before the Python objects above are dropped
};

}  // namespace

py::object run_eagerly(const Op& op, PyObject* const* arguments, Py_ssize_t count) {
  return as_python_op(op, [&] {
    if (static_cast<size_t>(count) != op.arguments.size()) {
      fail(ErrorKind::kType, "takes ", op.arguments.size(), " operands, got ", count);
    }
    if (has_freed_nodes.load(std::memory_order_relaxed)) forget_spent_histories();
    return on_one_device([&](const std::optional<phi::Place>& place) {
      return EagerCall(op, arguments, place).run();
    });
  });
}

}  // namespace safeops::glue
