// Arithmetic on elements of every numeric dtype, for kernels that add up or multiply them. Half
// precision is computed in float32, and integers wrap.
#pragma once

#include "safeops/base/cast.h"

namespace safeops {

template <class T>
SAFEOPS_HD Complex<T> operator+(Complex<T> a, Complex<T> b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}

template <class T>
SAFEOPS_HD Complex<T> operator-(Complex<T> a, Complex<T> b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}

template <class T>
SAFEOPS_HD Complex<T> operator*(Complex<T> a, Complex<T> b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

// The type in which sums and products of T are computed. For an integer it is unsigned and no
// narrower than int, since signed overflow is undefined.
template <class T>
using Wrapping =
    std::conditional_t<std::is_integral_v<T>,
                       std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>, Arithmetic<T>>;

// Calls body(Tag<T>) with the element type of any dtype but float8.
template <class Body>
void with_number_type(DType dtype, Body&& body) {
  if (dtype == DType::kComplex64) return body(Tag<Complex<float>>{});
  if (dtype == DType::kComplex128) return body(Tag<Complex<double>>{});
  with_real_type(dtype, body);
}

}  // namespace safeops
