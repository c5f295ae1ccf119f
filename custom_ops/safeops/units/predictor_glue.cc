// The guard on the Predictor. Paddle 2.6 serves no model through the IR whose headers most of it
// needs.
#if __has_include("paddle/pir/include/pass/pass_instrumentation.h")
#include "safeops/glue/tensors.h"  // first, for what it undefines

#include "safeops/glue/predictor/graph.cc"
#include "safeops/glue/predictor/onednn_routes.cc"
#include "safeops/glue/predictor/passes.cc"
#include "safeops/glue/predictor/writes.cc"
#else
#include "safeops/glue/predictor/passes.h"

bool safeops::glue::predictor::guard_passes(const std::atomic<bool>&) { return true; }
#endif

#include "safeops/glue/predictor/pdmodel.cc"
#include "safeops/glue/predictor/predictor.cc"
