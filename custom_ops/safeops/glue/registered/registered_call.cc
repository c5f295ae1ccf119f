// The kernel of every registered op. It hands an op, or its derivatives, the inputs and attributes
// that have their arguments' roles.
#include "safeops/glue/call.h"
#include "safeops/glue/paddle_errors.h"
#include "safeops/glue/registered/registered_op.h"
#include "safeops/ops/indexing/index_text.h"

namespace safeops::glue {
namespace {

class RegisteredCall final : public AttributeReader, private Call {
 public:
  RegisteredCall(const char* name, const Signature& signature, Order order,
                 const paddle::CustomOpKernelContext& context,
                 const std::optional<phi::Place>& place)
      : AttributeReader(signature, context.Attrs()), Call(name, place), context_(context) {
    role_ = order == kForward ? Role::kOp : Role::kDerivative;
  }

  Tensors run(const Op& op) { return op.run(*this), take_results(); }

  // Applies a derivative to the gradient: once, or for each entry of a list.
  Tensors pull_back(const Derivative& by) {
    const auto [first, end] = by.is_list ? range_of(by.input) : std::pair<size_t, size_t>{0, 1};
    const View grad = tensor("grad");
    for (entry_ = 0; entry_ < end - first; ++entry_) by.gradient(*this, grad);
    Tensors results = take_results();
    results.resize(end - first);
    return results;
  }

  // Applies the tangent by x to the gradient.
  Tensors push_forward(const Op& op) {
    if (const Derivative::Map tangent = op.derivatives[0].tangent) {
      return tangent(*this, tensor("grad")), take_results();
    }
    changed_input_ = "x";
    return run(op);
  }

  View like(const char* name) override {
    return input(context_.InputAt(range_of(name).first + entry_), name);
  }

  View tensor(const char* name) override {
    return input(context_.InputAt(range_of(name == changed_input_ ? "grad" : name).first), name);
  }

  std::vector<View> tensors(const char* name) override {
    std::vector<View> views;
    const auto [first, end] = range_of(name);
    for (size_t i = first; i < end; ++i) views.push_back(input(context_.InputAt(i), name));
    return views;
  }

  std::vector<std::vector<int64_t>> counts(const char* name, bool) override {
    const auto [first, end] = range_of(name);
    return read_vectors(context_.InputsBetween(first, end), name);
  }

  int64_t integer(const char* name) override {
    if (name == std::string_view(Derivative::kEntry)) return static_cast<int64_t>(entry_);
    return AttributeReader::integer(name);
  }

  Dims integers(const char* name) override {
    Dims values;
    parse_list(name, [&](bool is_tensor, int64_t number) {
      if (!is_tensor) return values.push_back(number);
      const auto [first, end] = range_of("integers");
      const size_t next = first + integer_tensors_read_++;
      require(next < end, name, " refers to a tensor that is missing");
      const Dims entries = read_integers(context_.InputAt(next), name);
      require(entries.size() == number, "a tensor in ", name, " must have ", number,
              " entries, got ", entries);
      for (int64_t entry : entries) values.push_back(entry);
    });
    return values;
  }

  Index index(const char* name) override {
    std::vector<View> arrays;
    const auto [first, end] = range_of("indices");
    for (size_t i = first; i < end; ++i) arrays.push_back(input(context_.InputAt(i), name));
    return parse_index(text(name), arrays, &device());
  }

  Device& device() override { return Call::device(); }

 private:
  std::pair<size_t, size_t> range_of(const char* role) const {
    return context_.InputRangeAt(input_position(role));
  }

  const paddle::CustomOpKernelContext& context_;
  std::string_view changed_input_;
  size_t integer_tensors_read_ = 0, entry_ = 0;
};

void assign_outputs(paddle::CustomOpKernelContext& context, const Tensors& results) {
  const std::vector<Tensor*>& outputs = *context.AllMutablePlainOutput();
  require(outputs.size() == results.size(), "expected ", outputs.size(), " results, got ",
          results.size());
  for (size_t i = 0; i < results.size(); ++i) paddle::AssignTensorImpl(results[i], outputs[i]);
}

// Zeros like each of the first inputs.
Tensors zero_gradients(const paddle::CustomOpKernelContext& context, size_t count) {
  Tensors results;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& input = context.InputAt(i);
    results.push_back(zeros(from_paddle(input.dtype(), "an input"), dims_of(input.shape()),
                            compute_place(input)));
  }
  return results;
}

Tensors results_of(const Op& op, const char* name, const Signature& signature, Order order,
                   const paddle::CustomOpKernelContext& context) {
  Tensors results;
  const auto append = [&](auto method, const auto& argument) {
    const Tensors more = on_one_device([&](const std::optional<phi::Place>& place) {
      return (RegisteredCall(name, signature, order, context, place).*method)(argument);
    });
    results.insert(results.end(), more.begin(), more.end());
  };
  if (order == kForward) {
    append(&RegisteredCall::run, op);
  } else if (op.derivatives.empty()) {
    results = zero_gradients(context, signature.outputs.size());
  } else if (order == kGradient) {
    for (const Derivative& by : op.derivatives) append(&RegisteredCall::pull_back, by);
  } else {
    results = zero_gradients(context, signature.outputs.size() - 1);
    append(&RegisteredCall::push_forward, op);
    results.resize(signature.outputs.size());
  }
  return results;
}

}  // namespace

void run_kernel(const RegisteredOp& registered, const Signature& signature, Order order,
                paddle::CustomOpKernelContext& context) {
  const auto served = guarded(registered.name, [&] { return registered.served(context.Attrs()); });
  guarded(served.second, [&] {
    try {
      assign_outputs(context, results_of(served.first, served.second, signature, order, context));
    } catch (const Error& error) {
      throw Error(error.kind(), served.first.with_public_names(error.what()));
    }
  });
}

}  // namespace safeops::glue
