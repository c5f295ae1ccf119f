#pragma once

#include <optional>
#include <utility>

#include "safeops/base/error.h"

namespace safeops::glue {

// The op and error of this thread's last failed shape or dtype inference, until Python takes it.
inline thread_local std::optional<std::pair<const char*, Error>> inference_error;

}  // namespace safeops::glue
