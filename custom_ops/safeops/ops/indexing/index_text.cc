#include "safeops/ops/indexing/index_text.h"

#include <charconv>

#include "safeops/base/cast.h"

namespace safeops {
namespace {

using Kind = Index::Kind;

// Removes the text up to the first `separator`, and returns it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(min_of(part.size() + 1, text.size()));
  return part;
}

int64_t parse_integer(std::string_view text) {
  int64_t number = 0;
  const auto [after, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && after == text.end(), "index has an entry that is not valid: '",
          std::string(text), "'");
  return number;
}

int64_t read_integer(Device& device, const View& tensor) {
  if (!is_integer(tensor.dtype)) {
    fail(ErrorKind::kType, "a tensor in index must hold integers, got ", tensor.dtype);
  }
  require(tensor.count() == 1, "a tensor in a slice must have 1 entry, got shape ", tensor.shape);
  const std::optional<Extent> known = device.known_range(tensor);
  if (known && known->lowest == known->highest) return known->lowest;
  alignas(8) char bytes[8];
  device.read(tensor.data, bytes, tensor.width());
  int64_t value;
  cast_element(tensor.dtype, bytes, DType::kInt64, &value);
  return is_unsigned(tensor.dtype) && value < 0 ? INT64_MAX : value;
}

}  // namespace

Index parse_index(std::string_view text, const std::vector<View>& tensors, Device* device) {
  size_t used = 0;
  const auto next_tensor = [&]() -> View {
    require(used < tensors.size(), "index refers to a tensor that is missing");
    return tensors[used++];
  };
  const auto value_of = [&](const View& tensor) {
    return device ? read_integer(*device, tensor) : 1;
  };

  Index index;
  while (!text.empty()) {
    std::string_view entry = take_until(text, ',');
    if (entry == "None" || entry == "...") {
      index.add(entry == "None" ? Kind::kNewAxis : Kind::kEllipsis);
    } else if (entry == "True" || entry == "False") {
      index.add(Kind::kFlag, entry == "True");
    } else if (entry == "?" || entry == "mask") {
      View tensor = next_tensor();
      if (!device) tensor.dtype = entry == "mask" ? DType::kBool : DType::kInt64;
      const bool is_basic = tensor.rank() == 0 && is_integer(tensor.dtype);
      is_basic ? index.add(Kind::kInteger, value_of(tensor), device) : index.add_array(tensor);
    } else if (entry.find(':') != entry.npos) {
      const bool known = device || entry.find('?') == entry.npos;
      Index::Bound bounds[3];
      for (Index::Bound& bound : bounds) {
        const std::string_view part = take_until(entry, ':');
        if (!part.empty()) bound = part == "?" ? value_of(next_tensor()) : parse_integer(part);
      }
      index.add_slice(bounds[0], bounds[1], bounds[2], known);
    } else {
      index.add(Kind::kInteger, parse_integer(entry));
    }
  }
  return index;
}

}  // namespace safeops
