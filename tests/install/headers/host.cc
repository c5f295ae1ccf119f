// Uses each stable name of offsets.h and tile.cuh. No kernel here has a barrier, so their threads
// can simply run in turn.
#include <cassert>
#include <numeric>

#include "frames_kernel.cu"

using safeops::element_at;
using safeops::make_offsets;

template <class Body>
void run_grid(unsigned blocks, unsigned threads, Body body) {
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) body();
  }
}

template <class Index>
void check_layouts() {
  int16_t data[24];
  const auto offsets = *make_offsets<int16_t, Index>({2, 1, 5, 3}, {-12, INT64_MIN, 0, 4});
  for (int i = 0; i < 30; ++i) {
    assert(&element_at(data + 12, offsets, i) == data + 12 - i / 15 * 12 + i % 3 * 4);
  }
  assert(&element_at(data, *make_offsets<int16_t, Index>({}, {}), 0) == data);
  assert((make_offsets<int16_t, Index>({INT64_MAX, 0}, {INT64_MAX, 1})));
}

void check_limits() {
  assert(!make_offsets<char>({2}, {1, 1}));
  assert(!make_offsets<char>({0, -1}, {1, 1}));
  assert(!make_offsets<char>(std::vector<int64_t>(10, 2), std::vector<int64_t>(10, 1)));
  assert(!make_offsets<char>({INT64_MAX, INT64_MAX}, {0, 0}));
  assert(!make_offsets<double>({2}, {INT64_MIN}));
  assert((make_offsets<float, uint32_t>({1 << 29}, {1})));
  assert((!make_offsets<float, uint32_t>({(1 << 29) + 1}, {1})));  // the bytes do not fit
  assert((*make_offsets<float>({5, 2}, {1 << 28, 1}))(9).of[0] == (int64_t{1} << 32) + 4);
}

void check_example_kernel() {
  constexpr int kFrames = 301, kLength = 7, kHop = 3;
  std::vector<float> signal((kFrames - 1) * kHop + kLength), window(kLength);
  std::vector<float> out(kFrames * kLength);
  std::iota(signal.begin(), signal.end(), 1);
  std::iota(window.begin(), window.end(), 2);
  run_grid(2, kThreads, [&] {
    frames_kernel(signal.data(), *make_offsets<float>({kFrames, kLength}, {kHop, 1}), window.data(),
                  *make_offsets<float>({kFrames, kLength}, {0, 1}), out.data(), out.size());
  });
  for (int i = 0; i < kFrames * kLength; ++i) {
    assert(out[i] == signal[i / kLength * kHop + i % kLength] * window[i % kLength]);
  }
}

void check_other_tiles() {
  using namespace safeops::cuda;
  const std::vector<int> source = {1, 2, 3, 4, 5, 6};
  std::vector<int> target(6);
  const auto transposed = *make_offsets<int, uint32_t>({3, 2}, {1, 3});
  const auto reversed = *make_offsets<int, uint32_t>({6}, {-1});
  run_grid(1, 2, [&] {
    const auto tenfold = [](int element) { return 10 * element; };
    int a[1][4], b[1][4];
    read_tile(a, source.data(), Blocked<4>{6}, 0);
    read_reduce(b, source.data(), transposed, 0u, Blocked<4>{6}, tenfold, 0);
    for (int x = 0; x < 4; ++x) a[0][x] += b[0][x];
    write_strided(target.data() + 5, a, reversed, 0u, Blocked<4>{6});
  });
  assert((target == std::vector<int>{66, 35, 54, 23, 42, 11}));
}

int main() {
  check_layouts<uint32_t>();
  check_layouts<uint64_t>();
  check_limits();
  check_example_kernel();
  check_other_tiles();
}
