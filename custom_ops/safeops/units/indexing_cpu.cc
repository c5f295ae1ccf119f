// The CPU kernels that find and follow positions.
#include "safeops/kernels/bitmask/bitmask_cpu.cc"
#include "safeops/kernels/gather_scatter/gather_scatter_cpu.cc"
#include "safeops/kernels/gather_scatter/gather_scatter_loops_cpu.cc"
#include "safeops/kernels/gather_scatter/single_elements_cpu.cc"
#include "safeops/kernels/segment_reduce/segment_reduce_cpu.cc"
#include "safeops/ops/nonzero/nonzero_cpu.cc"
