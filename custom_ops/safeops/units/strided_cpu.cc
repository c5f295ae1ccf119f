// The CPU's threads and memory, and its kernels that walk whole views.
#include "safeops/cpu/isa.cc"
#include "safeops/cpu/memory.cc"
#include "safeops/cpu/parallel.cc"
#include "safeops/kernels/copy/copy_cpu.cc"
#include "safeops/kernels/elementwise/elementwise_cpu.cc"
#include "safeops/kernels/reduce/reduce_cpu.cc"
