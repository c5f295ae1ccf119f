// The inner loops of the CPU's Bitmask. They turn dense runs of elements into bits, 64 to a word,
// and count and transpose those.
#pragma once

#include "safeops/base/dtype.h"
#include "safeops/cpu/simd.h"

namespace safeops::cpu {

#ifdef __x86_64__
// Bit i of the result says whether element i of 64 is non-zero. Compilers narrow the comparisons to
// bytes with many more shuffles.
template <int Width>
SAFEOPS_AVX2 uint64_t test_64(const char* elements, uint64_t value_bits) {
  using V = Vector<Word<Width>, 32>;
  constexpr int kPerStep = Width == 2 ? 32 : 32 / Width;
  const V mask = V{} + static_cast<Word<Width>>(value_bits);
  uint64_t zeros = 0;
#pragma GCC unroll 16
  for (int i = 0; i < 64; i += kPerStep) {
    V low;
    memcpy(&low, elements + i * Width, sizeof low);
    const auto is_zero = (__m256i)((low & mask) == 0);
    uint32_t bits;
    if constexpr (Width == 1) {
      bits = _mm256_movemask_epi8(is_zero);
    } else if constexpr (Width == 2) {
      V high;
      memcpy(&high, elements + i * Width + sizeof low, sizeof high);
      const __m256i packed = _mm256_packs_epi16(is_zero, (__m256i)((high & mask) == 0));
      bits = _mm256_movemask_epi8(_mm256_permute4x64_epi64(packed, 0b11011000));
    } else if constexpr (Width == 4) {
      bits = _mm256_movemask_ps(_mm256_castsi256_ps(is_zero));
    } else {
      bits = _mm256_movemask_pd(_mm256_castsi256_pd(is_zero));
    }
    zeros |= uint64_t{bits} << i;
  }
  return ~zeros;
}
#endif

// Up to kReadStreams dense runs of one length, which are read together, and where their bits go.
struct Scans {
  const char* elements[kReadStreams];
  uint64_t* words[kReadStreams];
  int64_t count, length;
};

template <class Simd, int Width>
void scan(Scans runs, uint64_t value_bits) {
  const auto test = [=](const char* elements, int64_t count) {
    prefetch_lines(elements, kPrefetchedBytes / 2, 64 * Width);
#ifdef __x86_64__
    if constexpr (std::is_same_v<Simd, Avx2> && Width < 16) {
      if (count == 64) return test_64<Width>(elements, value_bits);
    }
#endif
    return test_bits<Simd>(count, [=](int i) {
      return is_nonzero(load<Word<Width>>(elements + i * Width), value_bits);
    });
  };
  const auto scan_word = [&](int64_t word, int64_t count) {
#pragma GCC unroll 1
    for (int64_t i = 0; i < runs.count; ++i) {
      runs.words[i][word] = test(runs.elements[i] + word * 64 * Width, count);
    }
  };
  for (int64_t word = 0; word < runs.length / 64; ++word) scan_word(word, 64);
  if (runs.length % 64 != 0) scan_word(runs.length / 64, runs.length % 64);
}

// Not inlined, so that every layout shares the code.
inline __attribute__((noinline)) void scan(const Scans& runs, DType dtype) {
  const uint64_t bits = value_bits(dtype);
  with_width(width_of(dtype), [&](auto width) {
    dispatch([&](auto simd) { scan<decltype(simd), decltype(width)::value>(runs, bits); });
  });
}

// Scans one run, most of it as kReadStreams pieces.
inline void scan(const char* elements, int64_t length, DType dtype, uint64_t* words) {
  const int64_t piece = length / 64 / kReadStreams * 64, done = kReadStreams * piece;
  Scans pieces{{}, {}, kReadStreams, piece};
  for (int i = 0; i < kReadStreams; ++i) {
    pieces.elements[i] = elements + i * piece * width_of(dtype);
    pieces.words[i] = words + i * piece / 64;
  }
  scan(pieces, dtype);
  scan({{elements + done * width_of(dtype)}, {words + done / 64}, 1, length - done}, dtype);
}

inline int64_t count_bits(const uint64_t* words, int64_t length) {
  int64_t count = 0;
  dispatch([&](auto) {
    const int64_t size = ceil_div(length, 64);
    int64_t sum = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < size; ++i) sum += __builtin_popcountll(words[i]);
    count = sum;
  });
  return count;
}

// How many matrices of 64 x 64 bits fit the first-level cache.
inline constexpr int64_t kTransposedWords = 64;

// Transposes `count` of them that lie side by side, by swapping the off-diagonal
// quarters of ever smaller squares.
inline void transpose_bits(uint64_t (&rows)[64][kTransposedWords], int64_t count) {
  dispatch([&](auto) {
    using Words = Vector<uint64_t, 32>;
    uint64_t low_halves = UINT32_MAX;
    for (int half = 32; half > 0; half /= 2, low_halves ^= low_halves << half) {
      for (int row = 0; row < 64; row = (row + half + 1) & ~half) {
        for (int64_t word = 0; word < count; word += sizeof(Words) / sizeof(uint64_t)) {
          Words upper, lower;
          memcpy(&upper, &rows[row][word], sizeof upper);
          memcpy(&lower, &rows[row + half][word], sizeof lower);
          const Words differences = ((upper >> half) ^ lower) & low_halves;
          upper ^= differences << half;
          lower ^= differences;
          memcpy(&rows[row][word], &upper, sizeof upper);
          memcpy(&rows[row + half][word], &lower, sizeof lower);
        }
      }
    }
  });
}

}  // namespace safeops::cpu
