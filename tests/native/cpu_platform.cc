#include "native/host_memory.h"
#include "native/platform.h"
#include "safeops/cpu/device.h"
#include "safeops/cpu/isa.h"
#include "safeops/cpu/parallel.h"

namespace safeops::testing {
namespace {

HostMemory host_memory;

}  // namespace

std::unique_ptr<Device> open_device(Memory& memory, const char*) {
  return std::make_unique<cpu::CpuDevice>(memory);
}

void* allocate(int64_t bytes) { return host_memory.allocate(bytes); }
void release(void* data) { host_memory.release(data); }
void transfer(void* to, const void* from, int64_t bytes) { memcpy(to, from, bytes); }
void finish() {}

extern "C" void safeops_select(const char* variant) {
  cpu::set_isa(variant);
  cpu::set_num_threads(3);
}

}  // namespace safeops::testing
