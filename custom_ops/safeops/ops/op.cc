#include "safeops/ops/op.h"

#include <algorithm>
#include <cctype>
#include <cstring>

namespace safeops {
namespace {

// Not every way in meets every kind of argument.
[[noreturn]] void fail_unsupported(const char* name) {
  fail(ErrorKind::kType, name, " cannot be passed in this kind of call");
}

// Whether message[start, end) is a word that names an argument. It does not inside quotes, which
// hold the caller's own text, nor before a number, as in "index 5".
bool names_an_argument(const std::string& message, size_t start, size_t end) {
  const auto is_in_word = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  const bool has_number =
      message[end] == ' ' && (std::isdigit(message[end + 1] & 0xff) || message[end + 1] == '-');
  const size_t quote = message.find(" '");
  const bool is_quoted = quote < start && message.rfind('\'') >= end;
  return !(start && is_in_word(message[start - 1])) && !is_in_word(message[end]) && !has_number &&
         !is_quoted;
}

}  // namespace

size_t Op::position_of(const char* role) const {
  // The compiler merges equal literals, so the first loop nearly always finds it.
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].role == role) return i;
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (std::strcmp(arguments[i].role, role) == 0) return i;
  }
  fail(ErrorKind::kType, role, " is not in the op's record");
}

bool Op::has_derivative(const Argument& argument) const {
  return std::any_of(derivatives.begin(), derivatives.end(), [&](const Derivative& by) {
    return std::strcmp(by.input, argument.role) == 0;
  });
}

std::string Op::with_public_names(std::string message) const {
  for (const Argument& argument : arguments) {
    const std::string_view role = argument.role;
    for (size_t at = 0; (at = message.find(role, at)) != message.npos; ++at) {
      if (names_an_argument(message, at, at + role.size())) {
        message.replace(at, role.size(), argument.name);
      }
    }
  }
  return message;
}

Op composite_op(const char* name, Family family, Arguments arguments, const char* runs_on,
                int traits) {
  return {name, family, std::move(arguments), nullptr, {}, traits, nullptr, runs_on};
}

std::vector<View> OpCall::tensors(const char* name) { fail_unsupported(name); }
std::vector<std::vector<int64_t>> OpCall::counts(const char* name, bool) { fail_unsupported(name); }
std::vector<int64_t> OpCall::labels(const char* name) { fail_unsupported(name); }
Placement OpCall::placement(const char* name) { fail_unsupported(name); }

View OpCall::target(const char* name) { return result_from(tensor(name)); }

View OpCall::result_from(const View& incoming) {
  const View result = device().result(incoming.dtype, incoming.shape);
  device().copy(incoming, result);
  return result;
}

const std::vector<Op>& all_ops() {
  // Never freed, since grad nodes point into it and may outlive static objects.
  static const std::vector<Op>& ops = *[] {
    auto* const all = new std::vector<Op>;
    for (const auto list : {nonzero_ops, strided_ops, indexing_ops, gather_scatter_ops,
                            rearrange_ops, detection_ops, roi_ops}) {
      for (const Op& op : list()) {
        all->push_back(op);
        if (op.in_place) all->push_back(*op.in_place);
      }
    }
    return all;
  }();
  return ops;
}

const Op& find_op(std::string_view name) {
  for (const Op& op : all_ops()) {
    if (name == op.name) return op;
  }
  fail(ErrorKind::kValue, "there is no op named '", std::string(name), "'");
}

void view_or_copy(OpCall& call, const View& x, const Layout& layout, int64_t shift) {
  if (call.give_view(layout, shift)) return;
  View elements = x.at(layout);
  elements.data += shift;
  call.device().copy(elements, call.device().result(x.dtype, layout.shape));
}

}  // namespace safeops
