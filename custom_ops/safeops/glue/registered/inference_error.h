// Carries an error from shape or dtype inference to Python, past Paddle, which would abort on it.
#pragma once

#include <optional>
#include <utility>

#include "safeops/base/error.h"

namespace safeops::glue {

// The op and error of this thread's last failed inference, until Python takes it.
inline thread_local std::optional<std::pair<const char*, Error>> inference_error;

}  // namespace safeops::glue
