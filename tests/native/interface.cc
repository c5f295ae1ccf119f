#include "native/interface.h"

#include <cstdio>

#include "native/platform.h"
#include "safeops/ops/detection/fpn.h"
#include "safeops/ops/indexing/index_text.h"
#include "safeops/tensor/broadcast.h"

namespace safeops::testing {
namespace {

struct Array {
  char* data;
  int32_t dtype, rank;
  int64_t shape[kMaxRank], strides[kMaxRank];
  bool is_on_host;  // and then dense, but for broadcast axes
};

void run_upload(OpCall& call) {
  std::string bytes = call.text("bytes");
  const Dims shape{static_cast<int64_t>(bytes.size())};
  call.result_from(call.device().upload(View::dense(bytes.data(), DType::kUInt8, shape)));
}

std::vector<Op>& test_ops() {
  static std::vector<Op> ops{{"upload", kNoFamily, {}, run_upload}};
  return ops;
}

// One allocation per request, so that an overrun of any one array is seen.
class TestMemory final : public Memory {
 public:
  ~TestMemory() {
    for (void* data : scratch_) release(data);
    for (const Array& array : results) release(array.data);
  }

  void* scratch(int64_t bytes) override { return scratch_.emplace_back(checked_allocate(bytes)); }

  void* result(DType dtype, const Dims& shape, int64_t bytes) override {
    Array array{checked_allocate(bytes), static_cast<int32_t>(dtype), shape.size(), {}, {}, false};
    std::copy(shape.begin(), shape.end(), array.shape);
    return results.emplace_back(array).data;
  }

  std::vector<Array> results;

 private:
  static char* checked_allocate(int64_t bytes) {
    void* const data = allocate(bytes);
    if (!data && bytes > 0) fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes");
    return static_cast<char*>(data);
  }

  std::vector<void*> scratch_;
};

// Tensors come from one array, and all else from a stream of 64-bit words. A list or text is its
// length and then its entries, a list of tensors is its length, an optional argument starts with
// whether it is given, and a real number is the bits of a double. An index is its text and then the
// number of its tensors.
class TestCall final : public OpCall {
 public:
  TestCall(Device& device, const Array* tensors, const int64_t* words)
      : device_(device), tensors_(tensors), words_(words) {}

  View tensor(const char*) override {
    const Array& a = *tensors_++;
    const View view{a.data,
                    static_cast<DType>(a.dtype),
                    {a.shape, a.shape + a.rank},
                    {a.strides, a.strides + a.rank}};
    return a.is_on_host ? broadcast(device_.upload(without_repeats(view)), view.shape) : view;
  }

  View target(const char* name) override { return tensor(name); }

  // Of the last tensor, which must be dense and count as all of its storage.
  Placement placement(const char*) override {
    const Array& a = tensors_[-1];
    return {0, element_count({a.shape, a.shape + a.rank}) * width_of(static_cast<DType>(a.dtype))};
  }

  std::vector<View> tensors(const char* name) override {
    std::vector<View> views(integer(name));
    for (View& view : views) view = tensor(name);
    return views;
  }

  std::vector<Counts> counts(const char* name, bool is_list) override {
    return read_counts(device_, is_list ? tensors(name) : std::vector{tensor(name)}, name);
  }

  bool has(const char* name) override { return flag(name); }
  int64_t integer(const char*) override { return *words_++; }
  float real(const char* name) override { return float(bit_cast<double>(integer(name))); }
  bool flag(const char* name) override { return integer(name) != 0; }
  std::string text(const char*) override { return sequence<std::string>(); }
  Dims integers(const char*) override { return sequence<Dims>(); }
  std::vector<int64_t> labels(const char*) override { return sequence<std::vector<int64_t>>(); }

  Index index(const char* name) override {
    const std::string entries = text(name);
    return parse_index(entries, tensors(name), &device_);
  }

  Device& device() override { return device_; }

 private:
  template <class Sequence>
  Sequence sequence() {
    const int64_t length = *words_++;
    words_ += length;
    return Sequence(words_ - length, words_);
  }

  Device& device_;
  const Array* tensors_;
  const int64_t* words_;
};

// `name` is an op's, or for a derivative like "setitem.value.gradient" or "reduce_read.x.tangent".
// A derivative's first tensor is the one that it maps.
void run(const std::string& name, Memory& memory, const Array* tensors, const int64_t* words) {
  const std::string stem = name.substr(0, name.find('.'));
  const auto has_stem = [&](const Op& op) { return op.name == stem; };
  const auto for_tests = std::find_if(test_ops().begin(), test_ops().end(), has_stem);
  const Op& op = for_tests != test_ops().end() ? *for_tests : find_op(stem);
  const std::unique_ptr<Device> device = open_device(memory, op.name);
  device->raise_deferred_error();
  TestCall call(*device, tensors, words);
  if (name == stem) return op.run(call);
  device->follow_checked_call();
  for (const Derivative& by : op.derivatives) {
    if (name == stem + "." + by.input + ".gradient") return by.gradient(call, call.tensor(""));
    if (name == stem + "." + by.input + ".tangent") return by.tangent(call, call.tensor(""));
  }
  fail(ErrorKind::kValue, "there is no derivative named ", name);
}

}  // namespace

Registration::Registration(std::vector<Op> ops) {
  test_ops().insert(test_ops().end(), ops.begin(), ops.end());
}

extern "C" {

void* safeops_allocate(int64_t bytes) { return allocate(bytes); }
void safeops_defer_index_checks(int defers) { defers_index_checks = defers != 0; }
void safeops_want_repeatable_sums(int wants) {
  static const bool kYes = true;
  wants_repeatable_sums = wants ? &kYes : nullptr;
}
void safeops_release(void* data) { release(data); }
void safeops_transfer(void* to, const void* from, int64_t bytes) { transfer(to, from, bytes); }

// Returns the number of results, which the caller releases, or -1 - ErrorKind and a message.
int safeops_run(const char* op, const Array* tensors, const int64_t* words, Array* results,
                char* message, int capacity) {
  try {
    TestMemory memory;
    run(op, memory, tensors, words);
    finish();
    const int count = static_cast<int>(memory.results.size());
    std::copy_n(memory.results.begin(), count, results);
    memory.results.clear();
    return count;
  } catch (const Error& error) {
    snprintf(message, capacity, "%s", error.what());
    return -1 - static_cast<int>(error.kind());
  }
}

}  // extern "C"

}  // namespace safeops::testing
