// Makes Paddle's Predictor give the eager answer. Its passes take a graph's values to be constant
// and unshared, which in-place ops and oneDNN's aliases make untrue, and they send oneDNN calls
// that it cannot take. passes.h is for .json models, and pdmodel.h for the older format.
#pragma once

namespace safeops::glue::predictor {

// Holds for the Predictors that are created from now on. The first call with `true` changes
// Paddle's kernel table, as kernel_table::apply does.
void guard(bool on);

}  // namespace safeops::glue::predictor
