// Builds a Bitmask. Each block tests one tile and counts its set bits, and a prefix sum over the
// tiles follows. A dense view is read in aligned 16-byte vectors, and a strided one element by
// element through an offset calculator.
#include "safeops/kernels/bitmask/bitmask_cuda.cuh"

#include "safeops/cuda/cub_calls.h"
#include "safeops/cuda/tile_io.cuh"
#include "safeops/tensor/repeats.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = Bitmask::kThreads;
constexpr int kVectorsInFlight = 4;
constexpr int kLoadsInFlight = 8;

__device__ void store_count(const Bitmask& mask, int64_t tile, int thread_count) {
  const int count = block_prefix_sum<kThreads>(thread_count).total;
  if (threadIdx.x == 0) mask.ranks[tile] = count;
}

// The aligned vector that starts at element `first`, with zeros for elements outside [0, count).
template <class Element>
__device__ Bits128 load_vector(const Element* elements, int64_t first, int64_t count) {
  constexpr int kElements = kVectorBytes / sizeof(Element);
  if (first >= 0 && first + kElements <= count) return load<Bits128>(elements + first);
  if (first >= count) return {};
  Element inside[kElements];
  SAFEOPS_UNROLL
  for (int i = 0; i < kElements; ++i) {
    inside[i] = first + i >= 0 && first + i < count ? elements[first + i] : Element{};
  }
  return bit_cast<Bits128>(inside);
}

// Bit i says whether element i of the vector is non-zero.
template <class Element>
__device__ uint32_t test_vector(Bits128 vector, uint64_t value_bits) {
  uint32_t bits = 0;
  if constexpr (sizeof(Element) == 1) {
    // Four bytes at a time: carry any set bit up to each byte's top, and gather the tops.
    uint32_t quads[4];
    memcpy(quads, &vector, sizeof vector);
    SAFEOPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const uint32_t quad = quads[i] & static_cast<uint32_t>(value_bits);
      const uint32_t tops = (((quad & 0x7f7f7f7f) + 0x7f7f7f7f) | quad) & 0x80808080;
      bits |= tops * 0x00204081 >> 28 << 4 * i;
    }
  } else {
    constexpr int kElements = kVectorBytes / sizeof(Element);
    Element elements[kElements];
    memcpy(elements, &vector, sizeof vector);
    SAFEOPS_UNROLL
    for (int i = 0; i < kElements; ++i) bits |= uint32_t{is_nonzero(elements[i], value_bits)} << i;
  }
  return bits;
}

template <class Element>
__global__ void __launch_bounds__(kThreads)
    mark_dense(const Element* elements, int64_t count, uint64_t value_bits, Bitmask mask) {
  constexpr int kElements = kVectorBytes / sizeof(Element);
  constexpr int kLanesPerWord = 32 / kElements;  // and so, vectors per thread
  constexpr int kBatch = min_of(kLanesPerWord, kVectorsInFlight);
  SAFEOPS_FOR_TASKS(tile, mask.tiles) {
    int found = 0;
    for (int batch = 0; batch < kLanesPerWord; batch += kBatch) {
      const auto first_bit = [&](int v) {
        return tile * Bitmask::kTileBits + ((batch + v) * kThreads + threadIdx.x) * kElements;
      };
      Bits128 vectors[kBatch];
      if (tile > 0 && tile < mask.tiles - 1) {  // then no branch comes between the loads
        SAFEOPS_UNROLL
        for (int v = 0; v < kBatch; ++v)
          vectors[v] = load<Bits128>(elements + (first_bit(v) - mask.lead));
      } else {
        SAFEOPS_UNROLL
        for (int v = 0; v < kBatch; ++v) {
          vectors[v] = load_vector(elements, first_bit(v) - mask.lead, count);
        }
      }
      SAFEOPS_UNROLL
      for (int v = 0; v < kBatch; ++v) {
        const uint32_t bits = test_vector<Element>(vectors[v], value_bits);
        const int shift = threadIdx.x % kLanesPerWord * kElements;
        const uint32_t word = sum_lanes(bits << shift, kLanesPerWord);
        if (shift == 0) mask.words[first_bit(v) / 32] = word;
        found += __popc(bits);
      }
    }
    store_count(mask, tile, found);
  }
}

template <class Element, class Index>
__global__ void __launch_bounds__(kThreads)
    mark_strided(const Element* elements,
                 const __grid_constant__ OffsetCalculator<Index> calculator, int64_t count,
                 uint64_t value_bits, Bitmask mask) {
  SAFEOPS_FOR_TASKS(tile, mask.tiles) {
    int found = 0;
    for (int done = 0; done < Bitmask::kTileBits; done += kThreads * kLoadsInFlight) {
      const int64_t first = tile * Bitmask::kTileBits + done;
      const Striped stripes = Striped::row(kThreads, count - first);
      bool flags[1][kLoadsInFlight];
      read_reduce(flags, elements, calculator, static_cast<Index>(first), stripes,
                  [=](Element element) { return is_nonzero(element, value_bits); });
      for_each_register<kLoadsInFlight, 1>([&](int x, int) {
        const uint32_t word = __ballot_sync(kAllLanes, flags[0][x]);
        if (lane_index() == 0) mask.words[(first + stripes.column(x)) / 32] = word;
        found += flags[0][x];
      });
    }
    store_count(mask, tile, found);
  }
}

}  // namespace

Bitmask Bitmask::of(CudaDevice& device, const View& view) {
  require_few_repeats(view);
  const View x = device.aligned(view);
  const int64_t count = x.count();
  Bitmask mask;
  mask.lead = x.is_dense() ? misalignment(x.data) / x.width() : 0;
  mask.tiles = ceil_div(count + mask.lead, kTileBits);
  mask.words = device.scratch<uint32_t>(mask.tiles * kThreads);
  mask.ranks = device.scratch<int64_t>(mask.tiles);

  with_width(x.width(), [&](auto width) {
    using Element = Word<decltype(width)::value>;
    const auto* elements = reinterpret_cast<const Element*>(x.data);
    if (x.is_dense()) {
      return device.stream().launch(mark_dense<Element>, mask.tiles, kThreads, elements, count,
                                    value_bits(x.dtype), mask);
    }
    const Walk<1> walk = walk_over(x);
    with_index(fits_32_bits(walk), [&](auto index) {
      using Index = decltype(index);
      device.stream().launch(mark_strided<Element, Index>, mask.tiles, kThreads, elements,
                             OffsetCalculator<Index>(walk), count, value_bits(x.dtype), mask);
    });
  });
  inclusive_sum(device, mask.ranks, mask.tiles);
  return mask;
}

}  // namespace safeops::cuda
