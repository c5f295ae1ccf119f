// The thread pool on which all CPU kernels run their loops. A kernel asks workers_for how many
// threads its work repays, and passes that to parallel_for.
#pragma once

#include <cstdint>

#include "safeops/base/function_ref.h"

namespace safeops::cpu {

int num_threads();
void set_num_threads(int64_t count);

// How many threads pay off for work that reads and writes this many bytes.
int workers_for(int64_t bytes);

// Calls body(begin, end, worker) on pieces of [0, count), on up to `workers` threads including
// the caller. Calls that run at once get different `worker` numbers, each below `workers`. The
// body must not throw. If the pool is busy, with another thread's op say, the caller works alone.
void parallel_for(int64_t count, int workers, FunctionRef<void(int64_t, int64_t, int)> body);

}  // namespace safeops::cpu
