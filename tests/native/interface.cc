#include "native/interface.h"

#include <cstdio>
#include <vector>

#include "native/platform.h"

namespace safeops::testing {
namespace {

OpTable& op_table() {
  static OpTable table;
  return table;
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
    Array array{checked_allocate(bytes), static_cast<int32_t>(dtype), shape.size(), {}, {}};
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

}  // namespace

Registration::Registration(OpTable ops) { op_table().merge(ops); }

extern "C" {

void* safeops_allocate(int64_t bytes) { return allocate(bytes); }
void safeops_defer_index_checks(int defers) { defers_index_checks = defers != 0; }
void safeops_release(void* data) { release(data); }
void safeops_transfer(void* to, const void* from, int64_t bytes) { transfer(to, from, bytes); }

// Returns the number of results, which the caller releases, or -1 - ErrorKind and a message.
int safeops_run(const char* op, const Array* tensors, const int64_t* words, Array* results,
                char* message, int capacity) {
  try {
    TestMemory memory;
    Arguments arguments(tensors, words);
    const auto& [name, run] = *op_table().find(op);
    run(*open_device(memory, name.c_str()), arguments);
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
