// Our errors as Paddle's. A registered op or a grad node runs inside Paddle, which aborts the
// process on most exceptions that are not its own.
#pragma once

#include <exception>

namespace safeops::glue {

// Call from a catch block.
[[noreturn]] void rethrow_for_paddle(const char* op);

// Throws the class of error that Paddle does when its kernel table has no such entry.
[[noreturn]] void fail_without_kernel(const char* op, const char* dtype);

template <class Body>
auto guarded(const char* op, const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_for_paddle(op);
  }
}

}  // namespace safeops::glue
