#include "cpu/bitmask.h"

#include <numeric>

#include "core/repeats.h"
#include "cpu/cursor.h"
#include "cpu/device.h"
#include "cpu/parallel.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kDenseBlockElements = 32 << 10;
// A strided block is gathered first. At most, it fits the second-level cache and holds enough rows
// of a transposed matrix to use the whole of each cache line.
constexpr int64_t kLeastGatheredBytes = 4 << 10, kMostGatheredBytes = 256 << 10;
// All workers' buffers together take this fraction of the view, where that lies between the two.
constexpr int64_t kGatheredFraction = 16;
// Dense blocks that are scanned in one go: long streams, whose bits are still in cache to count.
constexpr int64_t kBlocksPerScan = 16;

template <class Simd, int Width>
void scan(const char* elements, int64_t length, uint64_t value_bits, uint64_t* words) {
  const auto scan_word = [=](int64_t word, int64_t count) {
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
  dispatch<Isa::kAvx2>([&](auto) {
    const int64_t size = ceil_div(length, 64);
    int64_t sum = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < size; ++i) sum += __builtin_popcountll(words[i]);
    count = sum;
  });
  return count;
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

CopyPlan Bitmask::gather(const View& x, int64_t index, char* buffer) const {
  const int64_t first = index % pieces_ * piece_;
  View piece{x.data + Cursor<1>(outer_, index / pieces_).offset() + first * cut_.step[0],
             x.dtype,
             {lesser(piece_, cut_.size - first)},
             {cut_.step[0] / x.width()}};
  for (int i = 0; i < inner_.rank; ++i) {
    piece.shape.push_back(inner_.axes[i].size);
    piece.strides.push_back(inner_.axes[i].step[0] / x.width());
  }
  return {piece, View::dense(buffer, x.dtype, piece.shape)};
}

Bitmask::Bitmask(Device& device, const View& x) {
  require_few_repeats(x);
  const bool is_dense = x.is_dense();
  const int64_t count = x.count(), width = x.width();
  const int workers = workers_for(count * width);
  const int64_t buffer_bytes = std::clamp(count * width / workers / kGatheredFraction,
                                          kLeastGatheredBytes, kMostGatheredBytes) &
                               -kLineBytes;
  choose_blocks(x, is_dense ? kDenseBlockElements : buffer_bytes / width);
  words_ = device.scratch<uint64_t>(blocks_ * words_per_block_);
  ranks_ = device.scratch<int64_t>(blocks_ + 1);
  char* const buffers =
      is_dense ? nullptr : device.scratch<char>(lesser(workers * buffer_bytes, count * width));

  parallel_for(blocks_, workers, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t length = lesser(piece_, cut_.size - index % pieces_ * piece_) * inner_count_;
      uint64_t* const words = words_ + index * words_per_block_;
      if (!is_dense) {
        char* const buffer = buffers + worker * buffer_bytes;
        copy(gather(x, index, buffer), 1);
        scan(buffer, length, x.dtype, words);
      } else if ((index - begin) % kBlocksPerScan == 0) {
        const int64_t stop = lesser(count, lesser(index + kBlocksPerScan, end) * piece_);
        scan(x.data + index * piece_ * width, stop - index * piece_, x.dtype, words);
      }
      ranks_[index + 1] = count_bits(words, length);
    }
  });
  ranks_[0] = 0;
  std::partial_sum(ranks_, ranks_ + blocks_ + 1, ranks_);
}

Bitmask::Block Bitmask::block(int64_t index) const {
  const int64_t first = index % pieces_ * piece_;
  return {(index / pieces_ * cut_.size + first) * inner_count_,
          lesser(piece_, cut_.size - first) * inner_count_, ranks_[index],
          ranks_[index + 1] - ranks_[index], words_ + index * words_per_block_};
}

}  // namespace safeops::cpu
