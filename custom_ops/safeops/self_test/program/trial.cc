#include "safeops/self_test/program/trial.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "safeops/base/cast.h"
#include "safeops/cpu/device.h"
#include "safeops/cuda/cub_calls.h"
#include "safeops/ops/indexing/index_text.h"
#include "safeops/ops/op.h"
#include "safeops/self_test/program/sample.h"

namespace safeops::self_test {
namespace {

using cuda::check;

constexpr int64_t kArenaBytes = 16 << 20, kMargin = 256;
constexpr char kGarbage = 0x5a;

// All memory of one call. Each buffer starts out as garbage, and lies between margins that must
// stay so.
class Arena final : public Memory {
 public:
  struct Buffer {
    int64_t start, bytes;
    DType dtype;
    Dims shape;
  };

  // With a null `stream`, the memory is the host's.
  Arena(char* base, cudaStream_t stream) : base_(base), stream_(stream) { spoil(0, kMargin); }

  void* scratch(int64_t bytes) override {
    const int64_t start = top_;
    top_ += ceil_div(bytes, kMargin) * kMargin + kMargin;
    if (top_ > kArenaBytes) fail(ErrorKind::kDevice, "asks for ", bytes, " bytes");
    spoil(start, top_ - start);
    margins_.push_back({start + bytes, top_});
    return base_ + start;
  }

  void* result(DType dtype, const Dims& shape, int64_t bytes) override {
    results.push_back({top_, bytes, dtype, shape});
    return scratch(bytes);
  }

  View place(const Array& array) {
    const auto bytes = static_cast<int64_t>(array.bytes.size());
    inputs.push_back({top_, bytes, DType::kUInt8, {bytes}});
    char* const data = static_cast<char*>(scratch(bytes));
    // The op's own copy and upload are under test, so neither moves the inputs.
    if (bytes && !stream_) std::memcpy(data, array.bytes.data(), bytes);
    if (bytes && stream_) {
      check(cudaMemcpyAsync(data, array.bytes.data(), bytes, cudaMemcpyDefault, stream_), "copy");
      check(cudaStreamSynchronize(stream_), "copy");
    }
    return View{data, array.dtype, {}, {}}.at(array.layout);
  }

  // Waits for the device, and keeps what the memory then holds.
  void download(Device& device) {
    image.resize(top_);
    device.read(base_, image.data(), top_);
  }

  bool has_stray_writes() const {
    return std::any_of(margins_.begin(), margins_.end(), [&](auto margin) {
      return std::count(&image[margin.first], image.data() + margin.second, kGarbage) !=
             margin.second - margin.first;
    });
  }

  std::vector<Buffer> inputs, results;
  std::vector<char> image;

 private:
  void spoil(int64_t start, int64_t bytes) {
    if (!stream_) return void(std::memset(base_ + start, kGarbage, bytes));
    check(cudaMemsetAsync(base_ + start, kGarbage, bytes, stream_), "fill memory");
  }

  char* const base_;
  const cudaStream_t stream_;
  int64_t top_ = kMargin;
  std::vector<std::pair<int64_t, int64_t>> margins_{{0, kMargin}};
};

class SampleCall final : public OpCall {
 public:
  SampleCall(const Sample& sample, Arena& arena, Device& device)
      : sample_(sample), arena_(arena), device_(device) {}

  View tensor(const char* name) override { return tensors(name).at(0); }

  std::vector<View> tensors(const char* name) override {
    std::vector<View> views;
    for (const Array& array : get<std::vector<Array>>(name)) views.push_back(arena_.place(array));
    return views;
  }

  std::vector<Counts> counts(const char* name, bool) override {
    return get<std::vector<Counts>>(name);
  }
  bool has(const char* name) override { return sample_.arguments.count(name); }
  int64_t integer(const char* name) override { return get<int64_t>(name); }
  float real(const char* name) override { return get<float>(name); }
  bool flag(const char* name) override { return get<bool>(name); }
  std::string text(const char* name) override { return get<std::string>(name); }
  Dims integers(const char* name) override { return get<Dims>(name); }
  Device& device() override { return device_; }

  Index index(const char* name) override {
    return parse_index(text(name), has("indices") ? tensors("indices") : std::vector<View>(),
                       &device_);
  }

 private:
  template <class T>
  const T& get(const char* name) const {
    return std::get<T>(sample_.arguments.at(name));
  }

  const Sample& sample_;
  Arena& arena_;
  Device& device_;
};

bool is_close(DType dtype, const char* expected, const char* given, bool rounds) {
  if (std::memcmp(expected, given, width_of(dtype)) == 0) return true;
  if (!is_float(dtype)) return false;
  double a, b;
  cast_element(dtype, expected, DType::kFloat64, &a);
  cast_element(dtype, given, DType::kFloat64, &b);
  return std::abs(a - b) <= (!rounds ? 0 : width_of(dtype) == 2 ? 1e-2 : 1e-4) * (1 + std::abs(a));
}

std::string difference(const Arena& cpu, const Arena& gpu, bool rounds) {
  if (gpu.has_stray_writes()) return "writes out of bounds";
  for (size_t i = 0; i < cpu.inputs.size() && i < gpu.inputs.size(); ++i) {
    const Arena::Buffer &a = cpu.inputs[i], &b = gpu.inputs[i];
    if (std::memcmp(&cpu.image[a.start], &gpu.image[b.start], a.bytes)) return "changes an input";
  }
  for (size_t i = 0; i < cpu.results.size(); ++i) {
    const Arena::Buffer &a = cpu.results[i], &b = gpu.results.at(i);
    if (a.shape != b.shape) return "gives shape " + to_text(b.shape) + ", not " + to_text(a.shape);
    for (int64_t at = 0, width = width_of(a.dtype); at < a.bytes; at += width) {
      if (is_close(a.dtype, &cpu.image[a.start + at], &gpu.image[b.start + at], rounds)) continue;
      return "differs from the CPU at element " + to_text(at / width) + " of result " + to_text(i);
    }
  }
  return "";
}

// The memory and the stream of both sides, which last as long as the process.
class Bench {
 public:
  Bench() {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
    check(cudaMalloc(&gpu_memory_, kArenaBytes), "allocate memory");
  }

  // Runs the op, and then each of its derivatives on small integers.
  std::string try_sample(const Sample& sample) {
    const Op& op = find_op(sample.op);
    Arena::Buffer result{};
    // Each device adds up fractions in an order of its own.
    const bool rounds = sample.op == std::string_view("roi_align");
    std::string fault = compare(sample, rounds, [&](SampleCall& call, Arena& arena) {
      op.run(call);
      result = arena.results.at(0);
    });
    if (!fault.empty()) return sample.description() + " " + fault;
    for (const Derivative& by : op.derivatives) {
      if (sample.is_bad || !by.gradient || !is_float(result.dtype)) continue;
      const Array& input = std::get<std::vector<Array>>(sample.arguments.at(by.input))[0];
      const std::pair<Derivative::Map, Array> maps[] = {
          {by.gradient, Array::mixed(result.dtype, result.shape)},
          {by.tangent, Array::mixed(input.dtype, input.layout.shape)}};
      for (const auto& each : maps) {
        if (!each.first) continue;
        fault = compare(sample, /*rounds=*/true, [&](SampleCall& call, Arena& arena) {
          call.device().follow_checked_call();
          each.first(call, arena.place(each.second));
        });
        if (!fault.empty()) return "a derivative of " + sample.description() + " " + fault;
      }
    }
    return "";
  }

  // No sample is long enough to reach CUB's scan.
  std::string try_long_scan() {
    constexpr int64_t kCount = 20011;
    Arena arena(static_cast<char*>(gpu_memory_), stream_);
    cuda::CudaDevice gpu(arena, stream_, "nonzero");
    const Array given = Array::mixed(DType::kInt64, {kCount});
    std::vector<int64_t> expected(kCount), sums(kCount);
    std::memcpy(expected.data(), given.bytes.data(), given.bytes.size());
    std::partial_sum(expected.begin(), expected.end(), expected.begin());
    auto* const values = reinterpret_cast<int64_t*>(arena.place(given).data);
    cuda::inclusive_sum(gpu, values, kCount);
    gpu.read(values, sums.data(), given.bytes.size());
    return sums == expected ? "" : "a long prefix sum differs from the CPU's";
  }

  // No op of ours reaches the check of ids, which is for the guards.
  std::string try_ids(DType dtype) {
    const Array given = Array::mixed(dtype, {3001}, -3, 40);
    const IdRange range{"ids", 0, 38, -2};
    Arena arena(static_cast<char*>(gpu_memory_), stream_);
    cuda::CudaDevice gpu(arena, stream_, "embedding");
    const View ids = arena.place(given);
    gpu.check_ids(ids, range, gpu.result(dtype, ids.shape));
    arena.download(gpu);
    try {
      gpu.raise_deferred_error();
      return "takes an id out of range";
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kEarlierIndex) throw;
    }
    for (int64_t at = 0; at < arena.results[0].bytes; at += ids.width()) {
      int64_t before, after;
      cast_element(dtype, &given.bytes[at], DType::kInt64, &before);
      cast_element(dtype, &arena.image[arena.results[0].start + at], DType::kInt64, &after);
      if (after != (range.allows(before) ? before : range.spare)) return "miscopies checked ids";
    }
    return arena.has_stray_writes() ? "writes out of bounds" : "";
  }

 private:
  template <class Step>
  std::string compare(const Sample& sample, bool rounds, const Step& step) {
    Arena on_cpu(host_memory_, nullptr), on_gpu(static_cast<char*>(gpu_memory_), stream_);
    cpu::CpuDevice cpu(on_cpu);
    cuda::CudaDevice gpu(on_gpu, stream_, sample.op);
    const auto refuses = [&](Arena& arena, Device& device) {
      SampleCall call(sample, arena, device);
      try {
        step(call, arena);
        arena.download(device);
        device.raise_deferred_error();
        return false;
      } catch (const Error& error) {
        const bool is_index =
            error.kind() == ErrorKind::kIndex || error.kind() == ErrorKind::kEarlierIndex;
        if (!sample.is_bad || !is_index) throw;
        return true;
      }
    };
    try {
      // The CPU comes last, so that it is the one whose result a step remembers.
      const bool gpu_refuses = refuses(on_gpu, gpu), cpu_refuses = refuses(on_cpu, cpu);
      if (sample.is_bad) return gpu_refuses && cpu_refuses ? "" : "takes a position out of range";
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kMemory) throw;
      return "fails: " + std::string(error.what());
    }
    return difference(on_cpu, on_gpu, rounds);
  }

  cudaStream_t stream_;
  void* gpu_memory_;
  char* const host_memory_ = static_cast<char*>(std::aligned_alloc(kMargin, kArenaBytes));
};

}  // namespace

std::string try_kernel(Kernel kernel) {
  static Bench bench;
  static bool must_repeat;
  wants_repeatable_sums = &must_repeat;
  const std::vector<Sample> samples = samples_of(kernel);
  // Deferred checks and repeatable sums take routes of their own through these.
  const bool has_other_routes = kernel == Kernel::kElementwise ||
                                kernel == Kernel::kGatherScatter || kernel >= Kernel::kRoiAlign;
  for (int pass = 0; pass <= has_other_routes; ++pass) {
    defers_index_checks = must_repeat = pass == 1;
    for (const Sample& sample : samples) {
      if (std::string fault = bench.try_sample(sample); !fault.empty()) return fault;
    }
  }
  if (kernel == Kernel::kGatherScatter) {
    const std::string fault = bench.try_ids(DType::kInt32);
    return fault.empty() ? bench.try_ids(DType::kInt64) : fault;
  }
  return kernel == Kernel::kNonzero ? bench.try_long_scan() : "";
}

}  // namespace safeops::self_test
