#include "safeops/glue/autograd/saved_call.h"

#include <cstring>

#include "safeops/ops/indexing/subscript_grad.h"
#include "safeops/ops/strided/as_strided.h"
#include "safeops/tensor/broadcast.h"

namespace safeops::glue {
namespace {

using Description = SavedCall::Description;

bool is_same_name(const char* a, const char* b) { return a == b || std::strcmp(a, b) == 0; }

bool is_as_strided(const SavedCall& call) { return is_same_name(call.op->name, "as_strided"); }

// The saved call again, for one of its derivatives.
class Replay final : public OpCall, private Call {
 public:
  explicit Replay(const SavedCall& saved)
      : Call(saved.op->name, saved.result.place), saved_(saved) {
    role_ = Role::kDerivative;
  }

  Tensor run(const LinearMap& map, const Dims& shape, const Tensor& incoming, bool may_overwrite) {
    const Derivative& derivative = saved_.op->derivatives[map.derivative];
    receive(shape, incoming, may_overwrite);
    if (const Derivative::Map apply = map.is_gradient ? derivative.gradient : derivative.tangent) {
      apply(*this, incoming_);
    } else {
      changed_input_ = derivative.input;
      saved_.op->run(*this);
    }
    return take_results().back();
  }

  Tensor writable(const Dims& shape, const Tensor& incoming, bool may_overwrite) {
    receive(shape, incoming, may_overwrite && shape_of(incoming) == shape);
    result_from(incoming_);
    return take_results().back();
  }

  // For as_strided: where the view lies in a dense gradient, if it shows each element at most once.
  std::optional<Layout> window() {
    const ViewOfBase layouts = ViewOfBase::read(*this);
    if (!layouts.is_inside_dense_base() || layouts.view.may_overlap_itself()) return {};
    return layouts.view;
  }

  // Takes the view again, this time of `sum`, and adds `incoming` to that.
  bool add_to(const LinearMap& map, const Tensor& sum, const Tensor& incoming) {
    changed_input_ = saved_.op->derivatives[map.derivative].input;
    incoming_ = output(sum, "the gradient");
    if (incoming_.shape != like(changed_input_).shape) return false;
    addend_ = in_shape(incoming, saved_.result.view.shape);
    if (is_as_strided(saved_)) {
      give_view(*window(), 0);
    } else {
      saved_.op->run(*this);
    }
    return !addend_;
  }

  bool give_view(const Layout& layout, int64_t /* shift */) override {
    if (!addend_) return false;
    Index all;
    all.add(Index::Kind::kFlag, true);
    add_at(device(), incoming_.at(layout), all, *addend_);
    addend_.reset();
    return true;
  }

  View tensor(const char* name) override {
    return changed_input_ && is_same_name(name, changed_input_) ? incoming_
                                                                : saved_.get<View>(name);
  }

  View like(const char* name) override { return saved_.input(name); }
  View like_value(const char* name) override { return has(name) ? like(name) : View{}; }
  Placement placement(const char* name) override { return saved_.get<Description>(name).placement; }
  bool has(const char* name) override { return saved_.find(name); }
  int64_t integer(const char* name) override { return saved_.get<int64_t>(name); }
  float real(const char* name) override { return saved_.get<float>(name); }
  bool flag(const char* name) override { return saved_.get<bool>(name); }
  std::string text(const char* name) override { return saved_.get<std::string>(name); }
  Dims integers(const char* name) override { return saved_.get<Dims>(name); }
  Index index(const char* name) override { return *saved_.get<std::shared_ptr<Index>>(name); }
  Device& device() override { return Call::device(); }

  std::vector<std::vector<int64_t>> counts(const char* name, bool) override {
    return saved_.get<std::vector<std::vector<int64_t>>>(name);
  }

  View result_from(const View& incoming) override {
    if (!overwritable_) return OpCall::result_from(incoming);
    const View whole = view_of(*overwritable_, "the gradient");
    if (whole.data != incoming.data || whole.shape != incoming.shape || !whole.is_aligned() ||
        whole.strides != Layout::dense(whole.shape).strides) {
      return OpCall::result_from(incoming);
    }
    give(Tensor(overwritable_->impl()));
    return incoming;
  }

 private:
  void receive(const Dims& shape, const Tensor& incoming, bool may_overwrite) {
    incoming_ =
        incoming.is_selected_rows() ? densified(incoming, shape) : in_shape(incoming, shape);
    if (may_overwrite) overwritable_ = &incoming;
  }

  View in_shape(const Tensor& tensor, const Dims& shape) {
    return reshaped(input(tensor, "the gradient"), shape, "the gradient");
  }

  View densified(const Tensor& tensor, const Dims& shape) {
    SparseRows sparse = sparse_rows_of(tensor);
    const Dims count{static_cast<int64_t>(sparse.rows.size())};
    Index rows;
    rows.add_array(input(View::dense(sparse.rows.data(), DType::kInt64, count)));
    getitem_grad(device(), input(hold(sparse.values), "the gradient"), rows, shape);
    return view_of(hold(take_results()[0]), "the gradient");
  }

  const SavedCall& saved_;
  View incoming_;
  const char* changed_input_ = nullptr;
  const Tensor* overwritable_ = nullptr;
  std::optional<View> addend_;
};

// What a map takes and what it gives.
std::pair<const Description&, const Description&> ends_of(const LinearMap& map) {
  const SavedCall& call = *map.call;
  const auto& input = call.get<Description>(call.op->derivatives[map.derivative].input);
  if (map.is_gradient) return {call.result, input};
  return {input, call.result};
}

Tensor zeros_like(const Description& like) {
  return zeros(like.view.dtype, like.view.shape, like.place);
}

}  // namespace

Description Description::of(const Tensor& tensor) {
  View view = view_of(tensor, "a tensor");
  view.data = nullptr;
  return {view, placement_of(tensor), compute_place(tensor), storage_of(tensor).identity};
}

const SavedCall::Value* SavedCall::find(const char* name) const {
  for (const auto& [saved_name, value] : arguments_) {
    if (is_same_name(name, saved_name)) return &value;
  }
  return nullptr;
}

void SavedCall::save(const char* name, Value value) {
  if (const Value* earlier = find(name)) {
    const_cast<Value&>(*earlier) = std::move(value);
  } else {
    arguments_.emplace_back(name, std::move(value));
  }
}

void SavedCall::save_layout_of(const Tensor& view) {
  const View layout = view_of(view, "a view");
  save("shape", layout.shape);
  save("stride", layout.strides);
  save("offset", placement_of(view).offset);
}

void SavedCall::copy_arrays(Call& call) {
  const auto replace_with_copy = [&](View& array) {
    if (array.empty()) return;
    const View distinct = without_repeats(array);
    const View copy =
        view_of(copies_.emplace_back(allocate(array.dtype, distinct.shape, call.place())), "index");
    call.device().copy(distinct, copy);
    array = broadcast(copy, array.shape);
  };
  for (auto& [name, value] : arguments_) {
    if (View* const tensor = std::get_if<View>(&value)) replace_with_copy(*tensor);
    if (const auto* const index = std::get_if<std::shared_ptr<Index>>(&value)) {
      for (View& array : (*index)->arrays) replace_with_copy(array);
    }
  }
}

void SavedCall::keep(const char* name, Tensor snapshot) {
  const uint32_t version = snapshot.current_inplace_version();
  kept_.push_back({name, std::move(snapshot), version});
}

SavedCall SavedCall::in_float64() const {
  constexpr DType kWide = DType::kFloat64;
  const auto widen = [](Description& tensor) {
    const int64_t factor = width_of(kWide) / min_of(tensor.view.width(), width_of(kWide));
    tensor.placement = {tensor.placement.offset * factor, tensor.placement.capacity * factor};
    tensor.view.dtype = kWide;
  };
  SavedCall wide = *this;
  widen(wide.result);
  for (auto& [name, value] : wide.arguments_) {
    if (Description* const tensor = std::get_if<Description>(&value)) widen(*tensor);
  }
  if (is_as_strided(*this)) {
    wide.save("offset", get<int64_t>("offset") * (width_of(kWide) / result.view.width()));
  }
  for (Kept& kept : wide.kept_) {
    input(kept.name);  // which checks its version
    kept.tensor = copy_of(kept.tensor, kWide, result.place);
    kept.version = kept.tensor.current_inplace_version();
  }
  return wide;
}

View SavedCall::input(const char* name) const {
  for (const Kept& kept : kept_) {
    if (!is_same_name(name, kept.name)) continue;
    if (kept.tensor.current_inplace_version() != kept.version) {
      fail(ErrorKind::kDevice, "the gradient needs ", name, ", which was changed in place");
    }
    return view_of(kept.tensor, name);
  }
  return get<Description>(name).view;
}

Tensor LinearMap::operator()(const Tensor& incoming, bool may_overwrite) const {
  const auto [from, to] = ends_of(*this);
  // Paddle passes gradients through integers and bools, for which the derivatives have no kernels.
  if (!has_gradients(from.view.dtype) || !has_gradients(to.view.dtype)) {
    if (is_complex(from.view.dtype) || is_complex(to.view.dtype)) return zeros_like(to);
    const LinearMap wide{std::make_shared<SavedCall>(call->in_float64()), derivative, is_gradient};
    return copy_of(wide(incoming), to.view.dtype, to.place);
  }
  if (incoming.dtype() != to_paddle(from.view.dtype) && incoming.is_dense_tensor()) {
    return (*this)(copy_of(incoming, from.view.dtype, call->result.place), true);
  }
  Tensor result = Replay(*call).run(*this, from.view.shape, incoming, may_overwrite);
  if (to.place != call->result.place) result = copy_of(result, to.view.dtype, to.place);
  if (to.is_nhwc_leaf) set_data_format(result, phi::DataLayout::NHWC);
  return result;
}

const Description& LinearMap::output() const { return ends_of(*this).second; }

bool LinearMap::can_add(const Tensor& incoming) const {
  if (!is_gradient) return false;
  const auto [result, base] = ends_of(*this);
  const View& view = result.view;
  // On a GPU, add_at may wait for the device. Its index takes an axis.
  if (!result.storage || result.storage != base.storage || result.place != phi::CPUPlace() ||
      !has_gradients(view.dtype) || !can_add_at(view.dtype) || view.rank() == kMaxRank ||
      base.is_nhwc_leaf || !incoming.is_dense_tensor() ||
      incoming.dtype() != to_paddle(view.dtype)) {
    return false;
  }
  if (is_as_strided(*call)) return !view.empty() && Replay(*call).window();
  // With a tangent of its own, the op cannot simply be run on a gradient.
  return !call->op->derivatives[derivative].tangent;
}

bool LinearMap::add_to(const Tensor& sum, const Tensor& incoming) const {
  return sum.is_cpu() && sum.dtype() == incoming.dtype() &&
         Replay(*call).add_to(*this, sum, incoming);
}

Tensor LinearMap::writable_input(const Tensor& incoming, bool may_overwrite) const {
  const Description& from = ends_of(*this).first;
  if (incoming.dtype() != to_paddle(from.view.dtype) && incoming.is_dense_tensor()) {
    return writable_input(copy_of(incoming, from.view.dtype, from.place), true);
  }
  return Replay(*call).writable(from.view.shape, incoming, may_overwrite);
}

Tensor LinearMap::zero_input() const { return zeros_like(ends_of(*this).first); }

}  // namespace safeops::glue
