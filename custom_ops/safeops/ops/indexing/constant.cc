#include "safeops/ops/indexing/constant.h"

#include <charconv>

namespace safeops {

DType parse_dtype(std::string_view name) {
  for (const DTypeFacts& facts : kDTypeFacts) {
    if (name == facts.name) return static_cast<DType>(&facts - kDTypeFacts);
  }
  fail(ErrorKind::kType, "dtype must name a dtype, got '", std::string(name), "'");
}

void constant(Device& device, std::string_view dtype_name, const Dims& shape,
              std::string_view hex) {
  const DType dtype = parse_dtype(dtype_name);
  const int64_t size = byte_count(element_count(shape), width_of(dtype));
  require(hex.size() == 2 * static_cast<uint64_t>(size), "hex must spell ", size, " bytes, got ",
          hex.size(), " digits");
  std::vector<uint8_t> bytes(size);
  for (int64_t i = 0; i < size; ++i) {
    const char* const digits = hex.data() + 2 * i;
    require(std::from_chars(digits, digits + 2, bytes[i], 16).ptr == digits + 2,
            "hex must hold only hexadecimal digits");
  }
  device.copy(device.upload(View::dense(bytes.data(), dtype, shape)), device.result(dtype, shape));
}

}  // namespace safeops
