// The tile primitives and the divider as ops of the test interface.
#include "native/interface.h"
#include "safeops/cuda/device.h"
#include "safeops/cuda/tile_io.cuh"

namespace safeops::testing {
namespace {

using cuda::Blocked;
using cuda::Striped;

enum Form { kPlain, kBroadcast, kReduce };

// Registers are float and memory is int16, so every access converts. Register [y][x] of thread t
// is shown as [t, y, x].
template <int NX, int NY, class Arrangement>
__global__ void read_registers(int form, const int16_t* source, OffsetCalculator<uint64_t> strides,
                               uint64_t first, Arrangement tile, float* shown) {
  constexpr float kFill = -0.5f;
  float registers[NY][NX];
  if (form == kPlain) {
    cuda::read_tile(registers, source, tile, kFill);
  } else if (form == kBroadcast) {
    cuda::read_broadcast(registers, source, strides, first, tile, kFill);
  } else {
    const auto halve = [](int16_t element) { return element / 2.0f; };
    cuda::read_reduce(registers, source, strides, first, tile, halve, kFill);
  }
  cuda::for_each_register<NX, NY>(
      [&](int x, int y) { shown[(threadIdx.x * NY + y) * NX + x] = registers[y][x]; });
}

// Writes each register's number, counted as above from 1.
template <int NX, int NY, class Arrangement>
__global__ void write_registers(int form, int16_t* target, OffsetCalculator<uint64_t> strides,
                                uint64_t first, Arrangement tile) {
  float registers[NY][NX];
  cuda::for_each_register<NX, NY>([&](int x, int y) {
    registers[y][x] = static_cast<float>((threadIdx.x * NY + y) * NX + x + 1);
  });
  if (form == kPlain) {
    cuda::write_tile(target, registers, tile);
  } else {
    cuda::write_strided(target, registers, strides, first, tile);
  }
}

// Arguments: whether to write, the form, threads, the first position, NX, NY, and the arrangement:
// [count] or [stride_x, stride_y, columns, rows].
void run_tile(OpCall& call) {
  const View x = call.tensor("x");
  const bool writes = call.flag("writes");
  const int form = static_cast<int>(call.integer("form"));
  const int threads = static_cast<int>(call.integer("threads"));
  const int64_t first = call.integer("first"), nx = call.integer("nx"), ny = call.integer("ny");
  const Dims a = call.integers("arrangement");
  Device& device = call.device();
  const cuda::Stream& stream = static_cast<cuda::CudaDevice&>(device).stream();
  auto* const data = reinterpret_cast<int16_t*>(x.data);
  const OffsetCalculator<uint64_t> strides(walk_over(x));

  const auto launch = [&](auto nx_tag, auto ny_tag, auto tile) {
    constexpr int NX = decltype(nx_tag)::value, NY = decltype(ny_tag)::value;
    if (writes) {
      stream.launch(write_registers<NX, NY, decltype(tile)>, 1, threads, form, data, strides, first,
                    tile);
      return device.copy(x, device.result(x.dtype, x.shape));
    }
    const View shown = device.result(DType::kFloat32, {threads, NY, NX});
    stream.launch(read_registers<NX, NY, decltype(tile)>, 1, threads, form, data, strides, first,
                  tile, reinterpret_cast<float*>(shown.data));
  };
  const auto with_nx = [&](auto nx_tag) {
    if (nx != decltype(nx_tag)::value) return;
    if (a.size() == 1) return launch(nx_tag, Constant<1>{}, Blocked<decltype(nx_tag)::value>{a[0]});
    const Striped tile{static_cast<int>(a[0]), a[1], static_cast<int>(a[2]),
                       static_cast<int>(a[3])};
    if (ny == 1) launch(nx_tag, Constant<1>{}, tile);
    if (ny == 2) launch(nx_tag, Constant<2>{}, tile);
  };
  with_nx(Constant<1>{});
  with_nx(Constant<3>{});
  with_nx(Constant<8>{});
}

template <class Unsigned>
__global__ void divide_each(const Unsigned* numerators, int64_t count, Divider<Unsigned> divider,
                            Unsigned* results) {
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
    results[2 * i] = divider.divide(numerators[i]).quotient;
    results[2 * i + 1] = divider.divide(numerators[i]).remainder;
  }
}

template <class Unsigned>
void divide(Device& device, const View& x, int64_t divisor) {
  const View results = device.result(x.dtype, {x.count(), 2});
  static_cast<cuda::CudaDevice&>(device).stream().launch(
      divide_each<Unsigned>, 1, 32, reinterpret_cast<const Unsigned*>(x.data), x.count(),
      Divider<Unsigned>(static_cast<Unsigned>(divisor)), reinterpret_cast<Unsigned*>(results.data));
}

void run_divide(OpCall& call) {
  const View x = call.tensor("x");
  (x.width() == 4 ? divide<uint32_t> : divide<uint64_t>)(call.device(), x, call.integer("divisor"));
}

void run_check_indices(OpCall& call) {
  const cudaStream_t stream = static_cast<cuda::CudaDevice&>(call.device()).stream().handle();
  cuda::IndexLog::wait_and_raise([stream](int) { return stream; });
}

const Registration kOps{{{"tile", kNoFamily, {}, run_tile},
                         {"divide", kNoFamily, {}, run_divide},
                         {"check_indices", kNoFamily, {}, run_check_indices}}};

}  // namespace
}  // namespace safeops::testing
