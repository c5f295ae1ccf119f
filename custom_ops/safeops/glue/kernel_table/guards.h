// Guards: checks that stand before stock's kernels in Paddle's kernel table, where every executor
// meets them. A guard refuses a bad call, answers one that has no elements to compute on, or lets
// stock's kernel run. guard_rows.cc has one row for each kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace safeops::glue::guards {

// Puts the guards into the table, once. They do nothing until they are switched on.
void install(bool on_gpus);

void switch_on(bool on_cpu, bool on_gpus);

struct Record {
  std::string kernel;
  std::string rule;      // what the guard does, for the manual
  std::string scope;     // where it is needed
  std::string obstacle;  // why stock's kernel is left alone, or empty
  int64_t steps_in;      // the calls that it has refused, answered or changed
};

// This changes nothing in Paddle.
std::vector<Record> records();

}  // namespace safeops::glue::guards
