#include "cpu/bitmask.h"

#include <numeric>

#include "cpu/cursor.h"
#include "cpu/device.h"
#include "cpu/parallel.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kDenseBlockElements = 32 << 10;
// A strided block is gathered first. This fits the second-level cache, and holds enough rows of a
// transposed matrix to use the whole of each cache line.
constexpr int64_t kGatheredBlockBytes = 256 << 10;

template <class Simd, int Width>
int64_t scan(const char* elements, int64_t length, uint64_t value_bits, uint64_t* words) {
  int64_t count = 0;
  for (; length > 0; length -= 64, elements += 64 * Width) {
    *words = test_bits<Simd>(lesser<int64_t>(length, 64), [=](int i) {
      return is_nonzero(load<Word<Width>>(elements + i * Width), value_bits);
    });
    count += __builtin_popcountll(*words++);
  }
  return count;
}

}  // namespace

void Bitmask::choose_blocks(const View& x) {
  const int64_t capacity = x.is_dense() ? kDenseBlockElements : kGatheredBlockBytes / x.width();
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
  choose_blocks(x);
  words_ = device.scratch<uint64_t>(blocks_ * words_per_block_);
  ranks_ = device.scratch<int64_t>(blocks_ + 1);
  const int workers = workers_for(x.count() * x.width());
  const int64_t buffer_bytes = piece_ * inner_count_ * x.width();
  char* const buffers = x.is_dense() ? nullptr : device.scratch<char>(workers * buffer_bytes);
  const uint64_t bits = value_bits(x.dtype);

  parallel_for(blocks_, workers, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t length = lesser(piece_, cut_.size - index % pieces_ * piece_) * inner_count_;
      char* const elements =
          buffers ? buffers + worker * buffer_bytes : x.data + index * piece_ * x.width();
      if (buffers) copy(gather(x, index, elements), 1);
      with_width(x.width(), [&](auto width) {
        dispatch([&](auto simd) {
          ranks_[index + 1] = scan<decltype(simd), decltype(width)::value>(
              elements, length, bits, words_ + index * words_per_block_);
        });
      });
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
