// Mends a graph of Paddle 3's IR between the Predictor's passes, all of which stay on.
#pragma once

#include <atomic>

namespace safeops::glue::predictor {

// For the Predictors that are created while `is_on`. Returns false if Paddle gives no way in.
bool guard_passes(const std::atomic<bool>& is_on);

}  // namespace safeops::glue::predictor
