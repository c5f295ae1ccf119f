#include "safeops/glue/predictor/predictor.h"

#include <cstdio>
#include <mutex>

#include "safeops/glue/predictor/passes.h"
#include "safeops/glue/predictor/pdmodel.h"

namespace safeops::glue::predictor {
namespace {

std::atomic<bool> is_guarding;

void install() {
  const bool has_passes = guard_passes(is_guarding);
  if (keep_channels_last_off_onednn(is_guarding) && has_passes) return;
  std::fputs(
      "paddle-safeops: this build of Paddle gives no way into the Predictor. Disable oneDNN in its "
      "Config, and for a model that writes in place delete constant_folding_pass and "
      "inplace_pass\n",
      stderr);
}

}  // namespace

void guard(bool on) {
  static std::once_flag installed;
  if (on) std::call_once(installed, install);
  is_guarding = on;
}

}  // namespace safeops::glue::predictor
