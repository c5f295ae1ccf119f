// SIMD for the CPU kernels: each loop is written once and compiled for every instruction set of
// isa.h, so that one binary runs on any processor.
//
// dispatch() inlines a generic lambda, and all that it calls, into a function built for the active
// instruction set, where the compiler vectorises its plain loops. The structs below hold the few
// steps that compilers do not find by themselves. Their arguments are pointers and references
// because passing a vector by value has a different ABI in each instruction set.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "safeops/base/float_types.h"
#include "safeops/base/portable.h"
#include "safeops/cpu/isa.h"

#define SAFEOPS_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt,f16c")))

namespace safeops::cpu {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

template <class T, int Bytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Bytes)));
};

template <class T, int Bytes>
using Vector = typename VectorOf<T, Bytes>::Type;

// x86 shuffles are cheap only within 16-byte lanes.
inline constexpr int kLaneBytes = 16;

inline constexpr int kLineBytes = 64;

// Measured: one core reads memory about 1.5 times as fast from this many places at once.
inline constexpr int kReadStreams = 4;

// Starts loading the cache line at origin + offset, which need not be a valid address.
inline void prefetch(const char* origin, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(origin) + offset));
}

// Likewise for each line of `bytes` from there.
inline void prefetch_lines(const char* origin, int64_t offset, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kLineBytes) prefetch(origin, offset + at);
}

// How far ahead loops prefetch. They do so for what they write as well, since a store must first
// read its line, and the hardware prefetcher stops at the end of each 4 KiB.
inline constexpr int64_t kPrefetchedBytes = 2048;
// A loop over rows up to this long prefetches a later row, and otherwise a later part of the row.
inline constexpr int64_t kLongestPrefetchedRow = 8 << 10;

// That distance in bytes, for rows that lie `row_step` apart and span `row_bytes`. A row that runs
// backwards has a negative span.
inline int64_t prefetch_distance(int64_t row_step, int64_t row_bytes) {
  if (row_step == 0 || row_bytes == 0 || magnitude(row_bytes) > kLongestPrefetchedRow) {
    return row_bytes < 0 ? -kPrefetchedBytes : kPrefetchedBytes;
  }
  return row_step * (kPrefetchedBytes / max_of<int64_t>(magnitude(row_bytes), kLineBytes) + 1);
}

struct Portable {
  static constexpr int kLanes = 1;

  template <class Body>
  __attribute__((flatten, noinline)) static void run(const Body& body) {
    body(Portable{});
  }

  // Bit i of the result is flags[i], which is 0 or 1.
  static uint64_t pack_flags(const uint8_t* flags) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 8) {
      bits |= (load<uint64_t>(flags + i) * 0x0102040810204080 >> 56) << i;
    }
    return bits;
  }

  // Fills lane i of a vector from first + i * step.
  template <class V>
  static void load_lanes(V& vector, const char* first, int64_t) {
    memcpy(&vector, first, sizeof vector);
  }

  // Fills a vector with consecutive `From`s, converted.
  template <class From, class V>
  static void widen(Tag<From>, V& vector, const char* elements) {
    using To = std::decay_t<decltype(vector[0])>;
    if constexpr (std::is_same_v<From, To>) {
      memcpy(&vector, elements, sizeof vector);
    } else {
      To converted[sizeof vector / sizeof(To)];
      for (size_t i = 0; i < sizeof vector / sizeof(To); ++i) {
        converted[i] = convert<To>(load<From>(elements + i * sizeof(From)));
      }
      memcpy(&vector, converted, sizeof vector);
    }
  }
};

#ifdef __x86_64__

inline __m128i load_lane(const char* address) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(address));
}

struct Avx2 {
  static constexpr int kLanes = 2;

  template <class Body>
  SAFEOPS_AVX2 __attribute__((flatten)) static void run(const Body& body) {
    body(Avx2{});
  }

  SAFEOPS_AVX2 static uint64_t pack_flags(const uint8_t* flags) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 32) {
      const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(flags + i));
      bits |= uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(_mm256_slli_epi16(bytes, 7)))}
              << i;
    }
    return bits;
  }

  template <class V>
  SAFEOPS_AVX2 static void load_lanes(V& vector, const char* first, int64_t step) {
    vector = (V)_mm256_inserti128_si256(_mm256_castsi128_si256(load_lane(first)),
                                        load_lane(first + step), 1);
  }

  template <class From, class V>
  SAFEOPS_AVX2 static void widen(Tag<From>, V& vector, const char* elements) {
    constexpr size_t kBytes = sizeof vector / sizeof(vector[0]) * sizeof(From);
    constexpr bool kSigned = std::is_signed_v<From>;
    if constexpr (kBytes == sizeof vector) {
      memcpy(&vector, elements, sizeof vector);
    } else if constexpr (std::is_same_v<From, float>) {
      vector = (V)_mm256_cvtps_pd(_mm_castsi128_ps(load_lane(elements)));
    } else if constexpr (std::is_same_v<From, Float16>) {
      vector = (V)_mm256_cvtph_ps(load_lane(elements));
    } else if constexpr (std::is_same_v<From, BFloat16>) {
      vector = (V)_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_lane(elements)), 16);
    } else if constexpr (sizeof(From) == 4) {
      const __m128i lane = load_lane(elements);
      vector = (V)(kSigned ? _mm256_cvtepi32_epi64(lane) : _mm256_cvtepu32_epi64(lane));
    } else if constexpr (sizeof(From) == 2) {
      const __m128i lane = _mm_cvtsi64_si128(load<int64_t>(elements));
      vector = (V)(kSigned ? _mm256_cvtepi16_epi64(lane) : _mm256_cvtepu16_epi64(lane));
    } else {
      const __m128i lane = _mm_cvtsi32_si128(load<int32_t>(elements));
      vector = (V)(kSigned ? _mm256_cvtepi8_epi64(lane) : _mm256_cvtepu8_epi64(lane));
    }
    if constexpr (std::is_same_v<From, Bool>) vector = (V)(vector != 0) & 1;
  }

  // target[i] = source[indices[i]], for one lane.
  SAFEOPS_AVX2 static void shuffle_bytes(char* target, const char* source, const char* indices) {
    store(target, _mm_shuffle_epi8(load_lane(source), load_lane(indices)));
  }
};

#endif

// Calls body(simd) for the active instruction set. AVX-512 runs the AVX2 code, because 64-byte
// vectors made no kernel faster where they were timed.
template <class Body>
void dispatch(const Body& body) {
#ifdef __x86_64__
  if (active_isa() >= Isa::kAvx2) return Avx2::run(body);
#endif
  Portable::run(body);
}

// Bit i of the result is test(i), for i below `count`, which is at most 64.
template <class Simd, class Test>
uint64_t test_bits(int64_t count, const Test& test) {
  alignas(64) uint8_t flags[64];
  if (count == 64) {
    for (int i = 0; i < 64; ++i) flags[i] = test(i);
  } else {
    memset(flags, 0, sizeof flags);
    for (int i = 0; i < count; ++i) flags[i] = test(i);
  }
  return Simd::pack_flags(flags);
}

}  // namespace safeops::cpu
