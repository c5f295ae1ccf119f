// The tile primitives, with which a block of threads moves data between memory and registers. Our
// CUDA kernels use them, and the public tile.cuh exports them.
//
// They are the corrected forms of Paddle's ReadData, ReadDataBc, ReadDataReduce and WriteData.
// Each thread holds NX x NY registers, and `t` below is threadIdx.x.
//
// Every form converts between the register and memory types and checks its boundary. A register
// outside the boundary reads as `fill` and is not written. Pointers need only element alignment.
#pragma once

#include "safeops/base/float_types.h"
#include "safeops/cuda/vectors.cuh"
#include "safeops/tensor/offset_calculator.h"

namespace safeops::cuda {

// The striped arrangement: register [y][x] is element t + x * stride_x + y * stride_y. It starts
// at t, not t * NX, so that neighbouring threads touch neighbouring elements.
struct Striped {
  int stride_x;
  int64_t stride_y;
  int columns, rows;  // what lies inside: t + x * stride_x < columns and y < rows

  // One row, of which `remaining` elements exist, for a team of `threads`.
  __device__ static Striped row(int threads, int64_t remaining) {
    return {threads, 0, static_cast<int>(min_of<int64_t>(remaining, INT32_MAX)), 1};
  }

  __device__ int column(int x) const { return static_cast<int>(threadIdx.x) + x * stride_x; }
  __device__ int64_t element(int x, int y) const { return column(x) + y * stride_y; }
  __device__ bool holds(int x, int y) const { return column(x) < columns && y < rows; }
};

// The blocked arrangement: register [0][x] is element t * NX + x.
template <int NX>
struct Blocked {
  int64_t count;  // how many elements lie inside

  __device__ int64_t element(int x, int = 0) const { return int64_t{threadIdx.x} * NX + x; }
  __device__ bool holds(int x, int = 0) const { return element(x) < count; }
};

template <int NX, int NY, class Body>
__device__ __forceinline__ void for_each_register(const Body& body) {
  SAFEOPS_UNROLL
  for (int y = 0; y < NY; ++y) {
    SAFEOPS_UNROLL
    for (int x = 0; x < NX; ++x) body(x, y);
  }
}

template <class T, int NX, int NY, class Stored>
__device__ __forceinline__ void read_tile(T (&registers)[NY][NX], const Stored* source,
                                          const Striped& tile, T fill = {}) {
  for_each_register<NX, NY>([&](int x, int y) {
    registers[y][x] = tile.holds(x, y) ? convert<T>(source[tile.element(x, y)]) : fill;
  });
}

template <class T, int NX, int NY, class Stored>
__device__ __forceinline__ void write_tile(Stored* target, const T (&registers)[NY][NX],
                                           const Striped& tile) {
  for_each_register<NX, NY>([&](int x, int y) {
    if (tile.holds(x, y)) target[tile.element(x, y)] = convert<Stored>(registers[y][x]);
  });
}

// A thread whose elements all exist takes them in the widest accesses that their address allows.
template <class T, int NX, class Stored>
__device__ __forceinline__ void read_tile(T (&registers)[1][NX], const Stored* source,
                                          const Blocked<NX>& tile, T fill = {}) {
  if (tile.holds(NX - 1)) {
    Stored run[NX];
    load_run(run, source + tile.element(0));
    for_each_register<NX, 1>([&](int x, int) { registers[0][x] = convert<T>(run[x]); });
  } else {
    for_each_register<NX, 1>([&](int x, int) {
      registers[0][x] = tile.holds(x) ? convert<T>(source[tile.element(x)]) : fill;
    });
  }
}

template <class T, int NX, class Stored>
__device__ __forceinline__ void write_tile(Stored* target, const T (&registers)[1][NX],
                                           const Blocked<NX>& tile) {
  Stored run[NX];
  for_each_register<NX, 1>([&](int x, int) { run[x] = convert<Stored>(registers[0][x]); });
  if (tile.holds(NX - 1)) return store_run(target + tile.element(0), run);
  for_each_register<NX, 1>([&](int x, int) {
    if (tile.holds(x)) target[tile.element(x)] = run[x];
  });
}

// Calls body(x, y, byte offset) for each register, whose position is `first` plus its element.
template <int NX, int NY, class Index, class Arrangement, class Body>
__device__ __forceinline__ void for_each_offset(const OffsetCalculator<Index>& calculator,
                                                Index first, const Arrangement& tile,
                                                const Body& body) {
  Index positions[NY * NX];
  typename OffsetCalculator<Index>::Offsets offsets[NY * NX];
  for_each_register<NX, NY>([&](int x, int y) {
    positions[y * NX + x] = first + static_cast<Index>(tile.element(x, y));
  });
  calculator.locate(positions, offsets);
  for_each_register<NX, NY>([&](int x, int y) { body(x, y, offsets[y * NX + x].of[0]); });
}

// Maps each position through a calculator and applies a functor to the element there.
template <class T, int NX, int NY, class Stored, class Index, class Arrangement, class Functor>
__device__ __forceinline__ void read_reduce(T (&registers)[NY][NX], const Stored* source,
                                            const OffsetCalculator<Index>& calculator, Index first,
                                            const Arrangement& tile, const Functor& functor,
                                            T fill = {}) {
  const char* const origin = reinterpret_cast<const char*>(source);
  for_each_offset<NX, NY>(calculator, first, tile, [&](int x, int y, auto offset) {
    registers[y][x] = tile.holds(x, y) ? functor(load<Stored>(origin + offset)) : fill;
  });
}

// Reads by output position from a source with any strides, of which zeros broadcast.
template <class T, int NX, int NY, class Stored, class Index, class Arrangement>
__device__ __forceinline__ void read_broadcast(T (&registers)[NY][NX], const Stored* source,
                                               const OffsetCalculator<Index>& calculator,
                                               Index first, const Arrangement& tile, T fill = {}) {
  const auto converted = [](Stored element) { return convert<T>(element); };
  read_reduce(registers, source, calculator, first, tile, converted, fill);
}

// Writes by position to a target with any strides, which must not overlap itself.
template <class T, int NX, int NY, class Stored, class Index, class Arrangement>
__device__ __forceinline__ void write_strided(Stored* target, const T (&registers)[NY][NX],
                                              const OffsetCalculator<Index>& calculator,
                                              Index first, const Arrangement& tile) {
  char* const origin = reinterpret_cast<char*>(target);
  for_each_offset<NX, NY>(calculator, first, tile, [&](int x, int y, auto offset) {
    if (tile.holds(x, y)) store(origin + offset, convert<Stored>(registers[y][x]));
  });
}

}  // namespace safeops::cuda
