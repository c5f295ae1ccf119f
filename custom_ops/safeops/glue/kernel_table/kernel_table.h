// Our kernels in Paddle's own kernel table, where every executor looks up the kernels of stock ops.
// That reaches static graphs, models that were exported long ago, and servers without Python.
//
// An executor copies the kernels that it finds, so an entry can never be taken back. Instead each
// one keeps stock's kernel, and calls that while it is switched off.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "safeops/ops/families.h"

namespace safeops::glue::kernel_table {

struct Settings {
  int families;  // those that are switched on
  bool on_gpus;
};

// The settings that PADDLE_SAFEOPS_KERNEL_TABLE asks for. Throws if it has an unknown value.
Settings settings_from_environment(int families);

// Switches on those families and no others. The first time that a kernel is wanted, this changes
// Paddle's table, which no other thread should be reading just then.
void apply(const Settings& settings);

struct Status {
  std::string name;
  std::string obstacle;  // why stock's kernel is left alone, or empty
  int64_t served, passed;
  int families;
};

// One for each kernel that we have. This changes nothing in Paddle.
std::vector<Status> statuses(bool resets_counts);

}  // namespace safeops::glue::kernel_table
