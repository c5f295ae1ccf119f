// Compiles this folder's sources together, so that Paddle's headers are read once and not for each.
#include "safeops/glue/eager/eager_call.cc"
#include "safeops/glue/eager/module.cc"
#include "safeops/glue/eager/python.cc"
#include "safeops/glue/eager/tracked_write.cc"
#include "safeops/glue/eager/view_family.cc"
