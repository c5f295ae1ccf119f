// Plays a Paddle whose nms kernel has another signature, by giving it that of gather.
#include "paddle/phi/core/kernel_factory.h"

extern "C" void swap_kernels() {
  phi::KernelNameMap& table = phi::KernelFactory::Instance().kernels();
  table.at("nms") = table.at("gather");
}
