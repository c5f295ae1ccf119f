#include "safeops/glue/paddle_errors.h"

#undef PADDLE_WITH_CUDA  // for the reason that tensors.h gives
#include "paddle/phi/core/enforce.h"
#include "safeops/base/error.h"

// EnforceNotMet, the class of Paddle's errors, is in one of these, depending on the version.
namespace common::enforce {}
using namespace common::enforce;
using namespace phi::enforce;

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
      case ErrorKind::kNeedsCopy:
        PADDLE_THROW(phi::errors::InvalidArgument("%s: %s", op, error.what()));
      case ErrorKind::kIndex:
      case ErrorKind::kEarlierIndex:
        PADDLE_THROW(phi::errors::OutOfRange("%s: %s", op, error.what()));
      case ErrorKind::kMemory:
        PADDLE_THROW(phi::errors::ResourceExhausted("%s: %s", op, error.what()));
      default:
        PADDLE_THROW(phi::errors::PreconditionNotMet("%s: %s", op, error.what()));
    }
  } catch (const EnforceNotMet&) {
    throw;
  } catch (const std::bad_alloc&) {
    PADDLE_THROW(phi::errors::ResourceExhausted("%s: out of memory", op));
  } catch (const std::exception& error) {
    PADDLE_THROW(phi::errors::PreconditionNotMet("%s: %s", op, error.what()));
  }
}

void fail_without_kernel(const char* op, const char* dtype) {
  PADDLE_THROW(phi::errors::NotFound("kernel `%s` is not registered for %s", op, dtype));
}

}  // namespace safeops::glue
