// Which Paddle this library is built for. Its headers do not say, so the recipe does.
#pragma once

#ifndef SAFEOPS_PADDLE_RELEASE
#error "compile with the flags of paddle_safeops.load_options()"
#endif

namespace safeops::glue {

struct Release {
  int major, minor;
};

// Builds from source call themselves 0.0, and count as newer than any release.
constexpr bool paddle_is_before(Release other) {
  constexpr int kOwn = SAFEOPS_PADDLE_RELEASE;
  return 0 < kOwn && kOwn < other.major * 100 + other.minor;
}

}  // namespace safeops::glue
