#include "safeops/glue/registered/registration.h"

#include <charconv>
#include <list>

#include "paddle/phi/core/enforce.h"
#include "safeops/base/function_ref.h"

namespace safeops::glue {
namespace {

// Calls entry(is_tensor, number) for each entry of a list attribute.
void parse_list(const std::string& text, FunctionRef<void(bool, int64_t)> entry) {
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    const bool is_tensor = *at == '?';
    int64_t number = 0;
    const auto [after, error] = std::from_chars(at + is_tensor, end, number);
    require(error == std::errc() && (after == end || *after == ','),
            "expected integers or ?n between commas, got '", text, "'");
    entry(is_tensor, number);
    at = after + (after != end);
  }
}

}  // namespace

void rethrow_for_paddle(const char* op) {
  try {
    throw;
  } catch (const Error& error) {
    switch (error.kind()) {
      case ErrorKind::kType:
        // Paddle 2.6 cannot raise TypeError. The Python side does when it sees this prefix.
        PADDLE_THROW(phi::errors::InvalidArgument("TypeError: %s: %s", op, error.what()));
      case ErrorKind::kValue:
      case ErrorKind::kForeignDevice:
      case ErrorKind::kMixedDevices:
        PADDLE_THROW(phi::errors::InvalidArgument("%s: %s", op, error.what()));
      case ErrorKind::kIndex:
        PADDLE_THROW(phi::errors::OutOfRange("%s: %s", op, error.what()));
      case ErrorKind::kMemory:
        PADDLE_THROW(phi::errors::ResourceExhausted("%s: %s", op, error.what()));
      default:
        PADDLE_THROW(phi::errors::PreconditionNotMet("%s: %s", op, error.what()));
    }
  } catch (const std::bad_alloc&) {
    PADDLE_THROW(phi::errors::ResourceExhausted("%s: out of memory", op));
  } catch (const std::exception& error) {
    PADDLE_THROW(phi::errors::PreconditionNotMet("%s: %s", op, error.what()));
  }
}

Tensor zero_gradient(const Tensor& input) {
  return guarded("gradient", [&] {
    return run(
        [](Device& device, const View& x) { device.zeroed(device.result(x.dtype, x.shape)); },
        input)[0];
  });
}

Names gradients_of(Names inputs) {
  for (std::string& name : inputs) name = paddle::Grad(name);
  return inputs;
}

AllowSecondCopy::AllowSecondCopy(std::initializer_list<const char*> ops) {
  // Paddle may still point into the first copy's records, so they are moved aside and kept.
  static auto* const retired = new std::list<std::vector<paddle::OpMetaInfo>>;
  for (const char* op : ops) retired->emplace_back().swap(paddle::OpMetaInfoMap::Instance()[op]);
}

Dims IntegerLists::read(const std::string& text, const char* argument) {
  Dims values;
  parse_list(text, [&](bool is_tensor, int64_t number) {
    if (!is_tensor) return values.push_back(number);
    require(tensors_ && next_ < tensors_->size(), argument, " refers to a tensor that is missing");
    const Dims entries = read_integers((*tensors_)[next_++], argument);
    require(entries.size() == number, "a tensor in ", argument, " must have ", number,
            " entries, got ", entries);
    for (int64_t entry : entries) values.push_back(entry);
  });
  return values;
}

Dims IntegerLists::constants(const std::string& text, int64_t stand_in) {
  Dims values;
  parse_list(text, [&](bool is_tensor, int64_t number) {
    if (!is_tensor) return values.push_back(number);
    for (int64_t i = 0; i < number; ++i) values.push_back(stand_in);
  });
  return values;
}

Dims IntegerLists::from_tensors(const std::string& text) {
  Dims flags = constants(text, 0);
  const Dims other = constants(text, 1);
  for (int i = 0; i < flags.size(); ++i) flags[i] = flags[i] != other[i];
  return flags;
}

}  // namespace safeops::glue
