// The Predictor of a .pdmodel file, whose graph and passes have no public headers.
#pragma once

#include <atomic>

namespace safeops::glue::predictor {

// While `is_on`, a model with a channels-last op is served without oneDNN, under which the ops
// after it take the wrong axes. Returns false, and changes nothing, if Paddle gives no way in.
bool keep_channels_last_off_onednn(const std::atomic<bool>& is_on);

}  // namespace safeops::glue::predictor
