// Builds a Bitmask. Threads take blocks of elements, test 64 at a time with SIMD and count the set
// bits; a prefix sum over the blocks follows. A dense view is scanned in place, and so is a
// transposed one, whose bits are transposed afterwards. Any other is first copied, block by block,
// into a small dense buffer.
#include "safeops/kernels/bitmask/bitmask_cpu.h"

#include <numeric>

#include "safeops/cpu/cursor.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/bitmask/bit_loops_cpu.h"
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
// A transposed view is read in place if its dense runs fill a word and kSiblingBytes, and the
// blocks that result are this long.
constexpr int64_t kLeastTransposedBlock = 256;

// The axis that is dense in memory, if it is not the last and read_transposed suits it. Else -1.
int transposed_axis(const Walk<1>& walk, int64_t width) {
  int64_t inner_count = 1;
  for (int i = walk.rank - 1; i >= 0; inner_count *= walk.axes[i--].size) {
    if (walk.axes[i].step[0] != width) continue;
    const bool is_long = walk.axes[i].size >= max_of<int64_t>(64, kSiblingBytes / width);
    return is_long && inner_count >= kLeastTransposedBlock ? i : -1;
  }
  return -1;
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
  piece_ = min_of(cut_.size, capacity / inner_count_);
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
  add(min_of(piece_, cut_.size - first), cut_.step[0]);
  for (int i = 0; i < inner_.rank; ++i) add(inner_.axes[i].size, inner_.axes[i].step[0]);
  return {piece, View::dense(buffer, x.dtype, piece.shape)};
}

int64_t Bitmask::position_of(int64_t index) const {
  return (index / pieces_ * cut_.size + index % pieces_ * piece_) * inner_count_;
}

int64_t Bitmask::length_of(int64_t index) const {
  return min_of(piece_, cut_.size - index % pieces_ * piece_) * inner_count_;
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
      const int64_t stop = min_of(index + kBlocksPerScan, end), first = index * piece_;
      scan(x.data + first * x.width(), min_of(cut_.size, stop * piece_) - first, x.dtype,
           words_ + index * words_per_block_);
      for (; index < stop; ++index) {
        ranks_[index + 1] = count_bits(words_ + index * words_per_block_, length_of(index));
      }
    }
  });
}

// Each position of the dense `axis` has blocks of its own. A tile is a piece of each of 64 runs
// along that axis, and gives one word to each of those blocks.
void Bitmask::read_transposed(Device& device, const View& x, int axis, int workers) {
  const Walk<1> walk = walk_over(x);
  Walk<1> before, after;
  for (int i = 0; i < walk.rank; ++i) {
    if (i != axis) (i < axis ? before : after).append(walk.axes[i]);
  }
  choose_blocks(x, min_of(after.count(), kDenseBlockElements));
  allocate(device);
  const int64_t run = walk.axes[axis].size, apart = blocks_ / before.count() / run;  // in blocks
  const int64_t pieces = ceil_div(run, 64 * kTransposedWords);
  const int64_t piece = 64 * ceil_div(run, 64 * pieces), tiles = apart * words_per_block_;

  parallel_for(before.count() * pieces * tiles, workers, [&](int64_t begin, int64_t end, int) {
    alignas(kLineBytes) uint64_t bits[64][kTransposedWords] = {};
    for (int64_t task = begin; task < end; ++task) {
      const int64_t outer = task / tiles / pieces, first = task / tiles % pieces * piece;
      const int64_t index = task % tiles / words_per_block_, word = task % words_per_block_;
      const int64_t runs = length_of(index) - 64 * word, length = min_of(piece, run - first);
      if (runs <= 0) continue;
      const char* const origin = x.data + Cursor<1>(before, outer).offset() + first * x.width();
      Cursor<1> cursor(after, position_of(index) + 64 * word);
      // A stream takes neighbouring runs, which often follow each other in memory.
      constexpr int kPerStream = 64 / kReadStreams;
      Scans turns[kPerStream] = {};
      for (int i = 0; i < 64; ++i, cursor.advance()) {
        if (i >= runs) {
          memset(bits[i], 0, sizeof bits[i]);
          continue;
        }
        Scans& turn = turns[i % kPerStream];
        turn.elements[turn.count] = origin + cursor.offset();
        turn.words[turn.count++] = bits[i];
        turn.length = length;
      }
      for (const Scans& turn : turns) scan(turn, x.dtype);
      transpose_bits(bits, ceil_div(length, 64));
      uint64_t* const words = words_ + (outer * run + first) * tiles + task % tiles;
      for (int64_t i = 0; i < length; ++i) words[i * tiles] = bits[i % 64][i / 64];
    }
  });
  parallel_for(blocks_, workers_for(x.count() / 8), [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      ranks_[index + 1] = count_bits(words_ + index * words_per_block_, length_of(index));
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
                   const int64_t count = min_of(siblings.together, siblings.axis.size - first);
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
  if (x.is_dense()) {
    read_dense(device, x, workers);
  } else if (const int axis = transposed_axis(walk_over(x), x.width()); axis >= 0) {
    read_transposed(device, x, axis, workers);
  } else {
    read_strided(device, x, workers);
  }
  ranks_[0] = 0;
  std::partial_sum(ranks_, ranks_ + blocks_ + 1, ranks_);
}

Bitmask::Block Bitmask::block(int64_t index) const {
  return {position_of(index), length_of(index), ranks_[index], ranks_[index + 1] - ranks_[index],
          words_ + index * words_per_block_};
}

}  // namespace safeops::cpu
