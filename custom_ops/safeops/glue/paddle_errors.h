// Our errors as Paddle's. A registered op or a grad node runs inside Paddle, which aborts the
// process on most exceptions that are not its own.
#pragma once

#include <exception>

namespace safeops::glue {

// Call from a catch block.
[[noreturn]] void rethrow_for_paddle(const char* op);

template <class Body>
auto guarded(const char* op, const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_for_paddle(op);
  }
}

}  // namespace safeops::glue
