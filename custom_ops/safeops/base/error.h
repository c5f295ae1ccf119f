// The one exception that ops and kernels throw. The glue turns it into a Python exception, or into
// one of Paddle's.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace safeops {

// Each is one class in Python, which glue/eager/python.cc names.
enum class ErrorKind {
  kType,
  kValue,
  kIndex,
  kMemory,
  kDevice,         // CUDA failed, or the op cannot run now
  kNoCuda,         // a tensor is on a GPU, and the library was built without CUDA
  kNoMachineCode,  // the library holds no code that this GPU and its driver can run
  kForeignDevice,  // a tensor is on neither the CPU nor a CUDA GPU
  kMixedDevices,   // the tensors are on different GPUs
  kNeedsCopy,      // a write needs a gradient that only its out-of-place form has
  kUntrusted,      // a kernel has not passed its self-test on this GPU
  kEarlierIndex,   // a deferred check has found a bad index in an earlier call
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

inline std::string to_text(std::string text) { return text; }

template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
std::string to_text(Number number) {
  return std::to_string(number);
}

// Throws the parts joined. The glue puts the op's name in front.
template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail(ErrorKind kind, const Parts&... parts) {
  std::string message;
  ((message += to_text(parts)), ...);
  throw Error(kind, message);
}

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) fail(ErrorKind::kValue, parts...);
}

inline int64_t byte_count(int64_t count, int64_t width) {
  int64_t bytes;
  if (__builtin_mul_overflow(count, width, &bytes)) {
    fail(ErrorKind::kMemory, "cannot allocate ", count, " elements of ", width, " bytes");
  }
  return bytes;
}

}  // namespace safeops
