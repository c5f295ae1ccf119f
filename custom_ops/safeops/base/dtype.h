// DType, the element types that the ops support, with their names and widths and the dispatch from
// a dtype to a C++ type. glue/tensors.h maps Paddle's dtypes to these.
#pragma once

#include <string>

#include "safeops/base/error.h"
#include "safeops/base/float_types.h"

namespace safeops {

// The order matters: the predicates below compare dtypes, and kDTypeFacts is indexed by them.
enum class DType {
  kBool,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

struct DTypeFacts {
  const char* name;
  int width;
};

inline constexpr DTypeFacts kDTypeFacts[] = {
    {"bool", 1},        {"int8", 1},        {"uint8", 1},    {"int16", 2},   {"uint16", 2},
    {"int32", 4},       {"uint32", 4},      {"int64", 8},    {"uint64", 8},  {"float8_e4m3fn", 1},
    {"float8_e5m2", 1}, {"float16", 2},     {"bfloat16", 2}, {"float32", 4}, {"float64", 8},
    {"complex64", 8},   {"complex128", 16},
};

inline int width_of(DType dtype) { return kDTypeFacts[static_cast<int>(dtype)].width; }
inline std::string to_text(DType dtype) { return kDTypeFacts[static_cast<int>(dtype)].name; }

inline bool is_integer(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUInt64; }
inline bool is_unsigned(DType dtype) {
  return dtype == DType::kUInt8 || dtype == DType::kUInt16 || dtype == DType::kUInt32 ||
         dtype == DType::kUInt64;
}
inline bool is_float8(DType dtype) {
  return dtype == DType::kFloat8E4M3 || dtype == DType::kFloat8E5M2;
}
inline bool is_float(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }
inline bool is_complex(DType dtype) { return dtype >= DType::kComplex64; }
inline bool is_real(DType dtype) { return dtype <= DType::kUInt64 || is_float(dtype); }

// The dtype of a complex number's two parts. Any other dtype is its own part.
inline DType part_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// A mask of the bits that make an element non-zero, which is all but floating-point signs, repeated
// to fill 64 bits. Testing bits rather than values counts NaN and subnormals as non-zero, even with
// flush-to-zero on.
inline uint64_t value_bits(DType dtype) {
  if (dtype <= DType::kUInt64) return ~uint64_t{0};
  const int part_bits = 8 * width_of(part_of(dtype));
  uint64_t signs = 0;
  for (int bit = part_bits - 1; bit < 64; bit += part_bits) signs |= uint64_t{1} << bit;
  return ~signs;
}

// Calls body(Tag<T>) with the element type of a dtype that is_float.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Body>
SAFEOPS_HD auto with_float_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::kFloat16:
      return body(Tag<Float16>{});
    case DType::kBFloat16:
      return body(Tag<BFloat16>{});
    case DType::kFloat32:
      return body(Tag<float>{});
    default:
      return body(Tag<double>{});
  }
}

// Calls body(Tag<T>) with the element type of a dtype that is_real.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Body>
SAFEOPS_HD auto with_real_type(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::kBool:
      return body(Tag<Bool>{});
    case DType::kInt8:
      return body(Tag<int8_t>{});
    case DType::kUInt8:
      return body(Tag<uint8_t>{});
    case DType::kInt16:
      return body(Tag<int16_t>{});
    case DType::kUInt16:
      return body(Tag<uint16_t>{});
    case DType::kInt32:
      return body(Tag<int32_t>{});
    case DType::kUInt32:
      return body(Tag<uint32_t>{});
    case DType::kInt64:
      return body(Tag<int64_t>{});
    case DType::kUInt64:
      return body(Tag<uint64_t>{});
    default:
      return with_float_type(dtype, body);
  }
}

}  // namespace safeops
