// The glue for eager mode.
#include "safeops/glue/autograd/grad_node.cc"
#include "safeops/glue/autograd/saved_call.cc"
#include "safeops/glue/eager/eager_call.cc"
#include "safeops/glue/eager/module.cc"
#include "safeops/glue/eager/python.cc"
#include "safeops/glue/eager/tracked_write.cc"
#include "safeops/glue/eager/view_group.cc"
#include "safeops/glue/eager/view_history.cc"
