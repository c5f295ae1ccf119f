// Bitmask, the first pass of nonzero and of indexing by a mask on the CPU: one bit for each element
// of a view, set where it is non-zero, with counts that give each set bit its place in the result.
// bitmask_cuda.cuh is the GPU's version.
#pragma once

#include <array>

#include "safeops/cpu/simd.h"
#include "safeops/device/device.h"

namespace safeops::cpu {

// Reads its view once, in blocks of consecutive row-major positions. Later passes use only the
// bits, so they stay in bounds even if another thread changes the view meanwhile.
class Bitmask {
 public:
  struct Block {
    int64_t position, length;  // of its elements
    int64_t rank, count;       // how many bits are set before it, and in it
    const uint64_t* words;
  };

  Bitmask(Device& device, const View& x);

  int64_t blocks() const { return blocks_; }
  int64_t count() const { return ranks_[blocks_]; }
  Block block(int64_t index) const;

 private:
  // Cuts the shape into blocks of at most `capacity` elements. A block holds all of the `inner_`
  // axes and `piece_` positions of the axis `cut_`, so each position of the `outer_` axes gives
  // `pieces_` blocks.
  void choose_blocks(const View& x, int64_t capacity);
  int64_t position_of(int64_t index) const;
  int64_t length_of(int64_t index) const;
  void allocate(Device& device);
  void read_dense(Device& device, const View& x, int workers);
  void read_transposed(Device& device, const View& x, int axis, int workers);
  void read_strided(Device& device, const View& x, int workers);
  CopyPlan gather(const View& x, int64_t index, Axis<1> siblings, char* buffer) const;

  Walk<1> outer_, inner_;
  Axis<1> cut_;
  int64_t inner_count_, piece_, pieces_, blocks_, words_per_block_;
  uint64_t* words_;
  int64_t* ranks_;
};

// The positions of the set bits in each byte value.
inline constexpr auto kBitsOfByte = [] {
  std::array<std::array<uint16_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, found = 0; bit < 8; ++bit) {
      if (byte >> bit & 1) table[byte][found++] = static_cast<uint16_t>(bit);
    }
  }
  return table;
}();

// Appends base + i for each set bit i, and returns the new end. It may write up to 8 entries past
// that end. A word with up to `steps` set bits, 4 or 8, is taken bit by bit, and any other a byte
// at a time through kBitsOfByte.
inline uint16_t* append_set_bits(uint64_t word, int base, uint16_t* out, int steps = 4) {
  const int count = __builtin_popcountll(word);
  if (count <= steps) {
    // A fixed number of steps, because a loop's exit would be mispredicted at nearly every word.
    for (int i = 0; i < steps; i += 4) {
      for (int k = 0; k < 4; ++k, word &= word - 1) {
        out[i + k] = static_cast<uint16_t>(base + __builtin_ctzll(word | uint64_t{1} << 63));
      }
    }
    return out + count;
  }
  using Eight = Vector<uint16_t, 16>;
  Eight bases = Eight{} + static_cast<uint16_t>(base);
  for (int i = 0; i < 8; ++i, word >>= 8, bases += 8) {
    store(out, load<Eight>(&kBitsOfByte[word & 0xff]) + bases);
    out += __builtin_popcountll(word & 0xff);
  }
  return out;
}

// Calls body(position, offsets, count, rank) for batches of a block's set bits, in order, until
// `limit` set bits of the whole mask are reached. Bit i of a batch is at position + offsets[i].
template <class Body>
void for_each_batch(const Bitmask::Block& block, int64_t limit, const Body& body) {
  constexpr int64_t kBatchWords = 64;
  uint16_t offsets[kBatchWords * 64 + 8];
  const int64_t words = ceil_div(block.length, 64);
  const int64_t end_rank = min_of(limit, block.rank + block.count);
  // Enough steps for most words, so that the branch in append_set_bits is predictable.
  const int steps = block.count < 3 * words ? 4 : 8;
  for (int64_t first = 0, rank = block.rank; rank < end_rank; first += kBatchWords) {
    const uint64_t* batch = block.words + first;
    uint64_t occupied = test_bits<Portable>(min_of(kBatchWords, words - first),
                                            [=](int i) { return batch[i] != 0; });
    uint16_t* end = offsets;
    for (; occupied != 0; occupied &= occupied - 1) {
      const int i = __builtin_ctzll(occupied);
      end = append_set_bits(batch[i], 64 * i, end, steps);
    }
    const int64_t count = min_of<int64_t>(end - offsets, end_rank - rank);
    if (count > 0) body(block.position + 64 * first, offsets, count, rank);
    rank += count;
  }
}

}  // namespace safeops::cpu
