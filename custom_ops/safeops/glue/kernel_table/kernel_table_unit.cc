// Compiles this folder's sources together, so that Paddle's headers are read once and not for each.
#include "safeops/glue/kernel_table/context_reader.cc"
#include "safeops/glue/kernel_table/kernel_call.cc"
#include "safeops/glue/kernel_table/kernel_table.cc"
#include "safeops/glue/kernel_table/replace_detection.cc"
#include "safeops/glue/kernel_table/replace_gather_scatter.cc"
#include "safeops/glue/kernel_table/replace_indexing.cc"
#include "safeops/glue/kernel_table/replace_slices.cc"
