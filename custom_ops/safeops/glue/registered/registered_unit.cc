// Compiles this folder's sources together, so that Paddle's headers are read once and not for each.
#include "safeops/glue/registered/register_detection.cc"
#include "safeops/glue/registered/register_gather_scatter.cc"
#include "safeops/glue/registered/register_indexing.cc"
#include "safeops/glue/registered/register_nonzero.cc"
#include "safeops/glue/registered/register_strided.cc"
#include "safeops/glue/registered/registration.cc"
