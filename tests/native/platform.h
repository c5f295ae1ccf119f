// What the test interface needs from the machine: the host, the emulator or a GPU.
#pragma once

#include <memory>

#include "safeops/device/device.h"

namespace safeops::testing {

std::unique_ptr<Device> open_device(Memory& memory, const char* op);

// Exactly `bytes`, filled with garbage unless it is huge. Returns null if there is no room.
void* allocate(int64_t bytes);
void release(void* data);

// Between the host and the device, in either direction.
void transfer(void* to, const void* from, int64_t bytes);

// Waits for the device, and throws if its work failed.
void finish();

}  // namespace safeops::testing
