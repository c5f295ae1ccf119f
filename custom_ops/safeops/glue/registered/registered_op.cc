#include "safeops/glue/registered/registered_op.h"

#include <charconv>
#include <cstring>

namespace safeops::glue {
namespace {

// Saved models have other words for these roles.
std::string role_of(const std::string& saved) {
  return saved == "level_rois_num" ? "rois_num_per_level"
         : saved == "element_type" ? "dtype"
         : saved == "subscript"    ? "index"
                                   : saved;
}

std::string role_of_input(const std::string& input) {
  if (input.find(paddle::kGradTensorSuffix) != input.npos) return "grad";
  std::string role;
  for (const char letter : input.substr(0, input.find('@'))) {
    if (std::isupper(letter) && !role.empty()) role += '_';
    role += static_cast<char>(std::tolower(letter));
  }
  return role_of(role);
}

std::string input_of(const Argument& argument) {
  std::string name;
  for (const char* at = argument.role; *at; ++at) {
    const bool starts_word = at == argument.role || at[-1] == '_';
    if (*at != '_') name += starts_word ? static_cast<char>(std::toupper(*at)) : *at;
  }
  return argument.kind == Argument::Kind::kTensors ? paddle::Vec(name) : name;
}

// Null for an argument that is an input alone.
const char* attribute_type_of(const Argument& argument) {
  switch (argument.kind) {
    case Argument::Kind::kInteger:
      return argument.traits & arg::kDynamic ? "std::string" : "int64_t";
    case Argument::Kind::kLabels:
      return "std::vector<int64_t>";
    case Argument::Kind::kReal:
      return "float";
    case Argument::Kind::kFlag:
      return "bool";
    case Argument::Kind::kIntegers:
    case Argument::Kind::kSubscript:
    case Argument::Kind::kText:
      return "std::string";
    default:
      return nullptr;
  }
}

bool is_served_by(const Op& op, std::string_view registered) {
  return op.registered && op.registered == registered && !op.through_view;
}

size_t position_in(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) - names.begin();
}

}  // namespace

Signature::Signature(Names inputs, Names attributes, Names outputs)
    : inputs(std::move(inputs)), attributes(std::move(attributes)), outputs(std::move(outputs)) {
  for (const std::string& input : this->inputs) input_roles.push_back(role_of_input(input));
  for (const std::string& attribute : this->attributes) {
    attribute_roles.push_back(role_of(attribute.substr(0, attribute.find(':'))));
  }
}

RegisteredOp::RegisteredOp(const char* name, const char* other)
    : name(name), op(&find_op(other ? other : name)) {
  size_t with_derivative = 0;
  Names flags;
  bool is_dynamic = false;
  for (const Argument& argument : op->arguments) {
    const std::string role = argument.role;
    if (const char* const type = attribute_type_of(argument)) {
      attributes.push_back(role + ": " + type);
    } else if (op->has_derivative(argument)) {
      inputs.insert(inputs.begin() + with_derivative++, input_of(argument));
    } else {
      inputs.push_back(input_of(argument));
    }
    if (argument.kind == Argument::Kind::kSubscript) inputs.push_back(kIndicesInput);
    if (argument.traits & arg::kOptional) flags.push_back("has_" + role + ": bool");
    is_dynamic |= (argument.traits & arg::kDynamic) != 0;
  }
  if (is_dynamic) inputs.push_back(kIntegersInput);
  attributes.insert(attributes.end(), flags.begin(), flags.end());
}

RegisteredOp RegisteredOp::shared(const char* name, Names inputs, Names attributes) {
  const auto is_served = [name](const Op& op) { return is_served_by(op, name); };
  RegisteredOp shared(name, std::find_if(all_ops().begin(), all_ops().end(), is_served)->name);
  shared.is_shared = true;
  attributes.insert(attributes.begin(), "op: std::string");
  return shared.with_inputs(std::move(inputs)).with_attributes(std::move(attributes));
}

std::vector<Signature> RegisteredOp::signatures() const {
  using paddle::Grad;
  std::vector<Signature> all{{inputs, attributes, outputs}};
  Names taken = gradient_inputs, given;
  const size_t derivatives = op->derivatives.size();
  if (derivatives == 0) {
    // Paddle 2.6 cannot build a backward pass around an op that has no gradient op, even where
    // nothing flows through it. So there is one, which gives zeros for the inputs that it takes.
    if (taken.empty()) taken = {inputs[0]};
    for (const std::string& name : taken) {
      if (position_in(inputs, name) < inputs.size()) given.push_back(Grad(name));
    }
    all.emplace_back(taken, Names(), given);
    return all;
  }
  if (taken.empty()) {
    taken = inputs;
    taken.insert(taken.begin() + derivatives, Grad("Out"));
  }
  for (size_t i = 0; i < derivatives; ++i) given.push_back(Grad(inputs[i]));
  all.emplace_back(taken, attributes, given);
  if (has_second_order) {
    taken[position_in(taken, Grad("Out"))] = Grad(Grad("X"));
    // Nothing flows to X, but without a gradient for it Paddle abandons everything upstream.
    if (taken[0] != "X") given.clear();
    given.push_back(Grad(Grad("Out")));
    all.emplace_back(taken, attributes, given);
  }
  return all;
}

std::pair<const Op&, const char*> RegisteredOp::served(const Attributes& given) const {
  if (!is_shared) return {*op, name};
  const auto wanted = paddle::any_cast<std::string>(given.at(0));
  for (const Op& each : all_ops()) {
    if (each.name == wanted && is_served_by(each, name)) return {each, each.name};
  }
  fail(ErrorKind::kValue, "does not serve an op named '", wanted, "'");
}

bool AttributeReader::has(const char* name) {
  const std::string has_name = std::string("has_") + name;
  const Names& roles = signature_.attribute_roles;
  return position_in(roles, has_name) == roles.size() || flag(has_name.c_str());
}

int64_t AttributeReader::integer(const char* name) {
  // A role such as "arguments.1" is an entry of a list.
  if (const char* const dot = std::strchr(name, '.')) {
    const Dims entries = integers(std::string(name, dot).c_str());
    const int position = std::atoi(dot + 1);
    require(position < entries.size(), name, " is missing");
    return entries[position];
  }
  if (attribute(name).type() != typeid(std::string)) return get<int64_t>(name);
  const Dims entries = integers(name);
  require(entries.size() == 1, name, " must be one integer, got ", entries);
  return entries[0];
}

size_t AttributeReader::input_position(std::string_view role) const {
  const size_t position = position_in(signature_.input_roles, role);
  if (position == signature_.inputs.size()) {
    fail(ErrorKind::kValue, "the registered op has no ", std::string(role));
  }
  return position;
}

const paddle::any& AttributeReader::attribute(std::string_view role) const {
  const size_t position = position_in(signature_.attribute_roles, role);
  if (position >= attributes_.size()) {
    fail(ErrorKind::kValue, "the registered op has no ", std::string(role));
  }
  return attributes_[position];
}

void AttributeReader::parse_list(const char* name, FunctionRef<void(bool, int64_t)> entry) {
  const std::string list = text(name);
  const char* const end = list.data() + list.size();
  for (const char* at = list.data(); at != end;) {
    const bool is_tensor = *at == '?';
    int64_t number = 0;
    const auto [after, error] = std::from_chars(at + is_tensor, end, number);
    require(error == std::errc() && (after == end || *after == ','),
            "expected integers or ?n between commas, got '", list, "'");
    entry(is_tensor, number);
    at = after + (after != end);
  }
}

}  // namespace safeops::glue
