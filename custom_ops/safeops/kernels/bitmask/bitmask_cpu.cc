// Builds a Bitmask. Threads take blocks of elements, test 64 at a time with SIMD and count the set
// bits; a prefix sum over the blocks follows. A dense view is scanned in place. A strided one is
// first copied, block by block, into a small dense buffer.
#include "safeops/kernels/bitmask/bitmask_cpu.h"

#include <numeric>

#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/tensor/repeats.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kDenseBlockElements = 32 << 10;
// Strided blocks are gathered first, into a buffer that fits the second-level cache.
constexpr int64_t kLeastGatheredBytes = 4 << 10, kMostGatheredBytes = 256 << 10;
// Within those bounds, all workers' buffers together take the view's size divided by this.
constexpr int64_t kGatheredFraction = 16;
// Siblings (see below) are gathered so as to read this many neighbouring bytes together, as long as
// each of their blocks keeps this many elements.
constexpr int64_t kSiblingBytes = 256, kLeastSiblingElements = 1024;
// How many dense blocks are scanned in one go: enough for long sequential reads, and few enough
// that their bits are still in cache when they are counted.
constexpr int64_t kBlocksPerScan = 16;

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

template <class Simd, int Width>
void scan(const char* elements, int64_t length, uint64_t value_bits, uint64_t* words) {
  const auto scan_word = [=](int64_t word, int64_t count) {
    prefetch_lines(elements, word * 64 * Width + kPrefetchedBytes / 2, 64 * Width);
#ifdef __x86_64__
    if constexpr (std::is_same_v<Simd, Avx2> && Width < 16) {
      if (count == 64) {
        words[word] = test_64<Width>(elements + word * 64 * Width, value_bits);
        return;
      }
    }
#endif
    words[word] = test_bits<Simd>(count, [=](int i) {
      return is_nonzero(load<Word<Width>>(elements + (word * 64 + i) * Width), value_bits);
    });
  };
  const int64_t stream = length / 64 / kReadStreams;
  for (int64_t word = 0; word < stream; ++word) {
#pragma GCC unroll 1
    for (int i = 0; i < kReadStreams; ++i) scan_word(i * stream + word, 64);
  }
  for (int64_t word = kReadStreams * stream; word * 64 < length; ++word) {
    scan_word(word, lesser<int64_t>(length - word * 64, 64));
  }
}

// Not inlined, so that dense and gathered blocks share the code.
__attribute__((noinline)) void scan(const char* elements, int64_t length, DType dtype,
                                    uint64_t* words) {
  const uint64_t bits = value_bits(dtype);
  with_width(width_of(dtype), [&](auto width) {
    dispatch([&](auto simd) {
      scan<decltype(simd), decltype(width)::value>(elements, length, bits, words);
    });
  });
}

int64_t count_bits(const uint64_t* words, int64_t length) {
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

// Siblings are blocks that lie side by side in memory, as the rows of a transposed matrix do. Where
// a buffer holds too few whole rows, a short piece of each of `together` rows is gathered instead.
struct Siblings {
  Axis<1> axis = {1, {0}};
  int64_t outer_count = 1;  // of the axes before that one
  int64_t together = 1;
};

Siblings siblings_of(const Walk<1>& walk, int64_t width, int64_t capacity) {
  Siblings finest;
  int64_t outer_count = 1;
  for (int i = 0; i < walk.rank; outer_count *= walk.axes[i++].size) {
    const int64_t step = magnitude(walk.axes[i].step[0]), least = magnitude(finest.axis.step[0]);
    if (step != 0 && (least == 0 || step < least)) finest = {walk.axes[i], outer_count};
  }
  finest.together =
      std::min({finest.axis.size, kSiblingBytes / width, capacity / kLeastSiblingElements});
  const int64_t inner_count = walk.count() / finest.outer_count / finest.axis.size;
  return finest.together > 1 && inner_count > capacity / finest.together ? finest : Siblings{};
}

}  // namespace

void Bitmask::choose_blocks(const View& x, int64_t capacity) {
  const Walk<1> walk = walk_over(x);
  outer_ = walk;
  inner_count_ = 1;
  cut_ = outer_.remove_innermost();
  while (outer_.rank > 0 && inner_count_ * cut_.size <= capacity) {
    inner_count_ *= cut_.size;
    cut_ = outer_.remove_innermost();
  }
  for (int i = outer_.rank + 1; i < walk.rank; ++i) inner_.append(walk.axes[i]);
  piece_ = lesser(cut_.size, capacity / inner_count_);
  pieces_ = ceil_div(cut_.size, piece_);
  blocks_ = outer_.count() * pieces_;
  words_per_block_ = ceil_div(piece_ * inner_count_, 64);
}

CopyPlan Bitmask::gather(const View& x, int64_t index, Axis<1> siblings, char* buffer) const {
  const int64_t first = index % pieces_ * piece_;
  View piece{
      x.data + Cursor<1>(outer_, index / pieces_).offset() + first * cut_.step[0], x.dtype, {}, {}};
  const auto add = [&](int64_t size, int64_t step) {
    if (size == 1) return;
    piece.shape.push_back(size);
    piece.strides.push_back(step / x.width());
  };
  add(siblings.size, siblings.step[0]);
  add(lesser(piece_, cut_.size - first), cut_.step[0]);
  for (int i = 0; i < inner_.rank; ++i) add(inner_.axes[i].size, inner_.axes[i].step[0]);
  return {piece, View::dense(buffer, x.dtype, piece.shape)};
}

int64_t Bitmask::length_of(int64_t index) const {
  return lesser(piece_, cut_.size - index % pieces_ * piece_) * inner_count_;
}

void Bitmask::allocate(Device& device) {
  words_ = device.scratch<uint64_t>(blocks_ * words_per_block_);
  ranks_ = device.scratch<int64_t>(blocks_ + 1);
}

void Bitmask::read_dense(Device& device, const View& x, int workers) {
  choose_blocks(x, kDenseBlockElements);
  allocate(device);
  parallel_for(blocks_, workers, [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end;) {
      const int64_t stop = lesser(index + kBlocksPerScan, end), first = index * piece_;
      scan(x.data + first * x.width(), lesser(cut_.size, stop * piece_) - first, x.dtype,
           words_ + index * words_per_block_);
      for (; index < stop; ++index) {
        ranks_[index + 1] = count_bits(words_ + index * words_per_block_, length_of(index));
      }
    }
  });
}

void Bitmask::read_strided(Device& device, const View& x, int workers) {
  const int64_t width = x.width(), bytes = x.count() * width;
  const int64_t capacity =
      std::clamp(bytes / workers / kGatheredFraction, kLeastGatheredBytes, kMostGatheredBytes) /
      width;
  const Siblings siblings = siblings_of(walk_over(x), width, capacity);
  choose_blocks(x, capacity / siblings.together);
  allocate(device);
  const int64_t buffer_bytes = siblings.together * piece_ * inner_count_ * width;
  char* const buffers = device.scratch<char>(workers * buffer_bytes);

  const int64_t apart = blocks_ / siblings.outer_count / siblings.axis.size;  // in blocks
  const int64_t groups = ceil_div(siblings.axis.size, siblings.together);
  parallel_for(siblings.outer_count * groups * apart, workers,
               [&](int64_t begin, int64_t end, int worker) {
                 char* const buffer = buffers + worker * buffer_bytes;
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t first = task / apart % groups * siblings.together;
                   const int64_t count = lesser(siblings.together, siblings.axis.size - first);
                   int64_t index =
                       (task / apart / groups * siblings.axis.size + first) * apart + task % apart;
                   const int64_t length = length_of(index);
                   copy(gather(x, index, {count, {siblings.axis.step[0]}}, buffer), 1);
                   for (int64_t i = 0; i < count; ++i, index += apart) {
                     uint64_t* const words = words_ + index * words_per_block_;
                     scan(buffer + i * length * width, length, x.dtype, words);
                     ranks_[index + 1] = count_bits(words, length);
                   }
                 }
               });
}

Bitmask::Bitmask(Device& device, const View& x) {
  require_few_repeats(x);
  const int workers = workers_for(x.count() * x.width());
  x.is_dense() ? read_dense(device, x, workers) : read_strided(device, x, workers);
  ranks_[0] = 0;
  std::partial_sum(ranks_, ranks_ + blocks_ + 1, ranks_);
}

Bitmask::Block Bitmask::block(int64_t index) const {
  const int64_t first = index % pieces_ * piece_;
  return {(index / pieces_ * cut_.size + first) * inner_count_, length_of(index), ranks_[index],
          ranks_[index + 1] - ranks_[index], words_ + index * words_per_block_};
}

}  // namespace safeops::cpu
