// The CPU kernels that only the kernel table uses.
#include "safeops/kernels/copy/join_cpu.cc"
#include "safeops/kernels/elementwise/combine_cpu.cc"
#include "safeops/kernels/resample/grid_sample_cpu.cc"
#include "safeops/kernels/resample/nearest_cpu.cc"
#include "safeops/kernels/resample/resize_cpu.cc"
#include "safeops/kernels/sort/sort_cpu.cc"
