#include "safeops/glue/paddle_errors.h"

#undef PADDLE_WITH_CUDA  // for the reason that tensors.h gives
#include "paddle/phi/core/enforce.h"
#include "safeops/base/error.h"

namespace safeops::glue {

void rethrow_for_paddle(const char* op) {
  try {
    throw;
  } catch (const Error& error) {
    switch (error.kind()) {
      case ErrorKind::kType:
        // Paddle 2.6 cannot raise TypeError. The Python side does when it sees this prefix.
        PADDLE_THROW(phi::errors::InvalidArgument("TypeError: %s: %s", op, error.what()));
      case ErrorKind::kValue:
      case ErrorKind::kForeignDevice:
      case ErrorKind::kMixedDevices:
      case ErrorKind::kLeafView:
        PADDLE_THROW(phi::errors::InvalidArgument("%s: %s", op, error.what()));
      case ErrorKind::kIndex:
        PADDLE_THROW(phi::errors::OutOfRange("%s: %s", op, error.what()));
      case ErrorKind::kMemory:
        PADDLE_THROW(phi::errors::ResourceExhausted("%s: %s", op, error.what()));
      default:
        PADDLE_THROW(phi::errors::PreconditionNotMet("%s: %s", op, error.what()));
    }
  } catch (const std::bad_alloc&) {
    PADDLE_THROW(phi::errors::ResourceExhausted("%s: out of memory", op));
  } catch (const std::exception& error) {
    PADDLE_THROW(phi::errors::PreconditionNotMet("%s: %s", op, error.what()));
  }
}

}  // namespace safeops::glue
