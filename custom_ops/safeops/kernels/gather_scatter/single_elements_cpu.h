// Gather and scatter of single elements by one array of positions, as in take_along_axis. There a
// batch of offsets costs as much as the moves, so one loop reads each position and moves its
// element. gather_scatter_cpu.cc chooses between this and its general loops.
#pragma once

#include "safeops/device/gather_scatter_plan.h"

namespace safeops::cpu {

class SingleElements {
 public:
  // For an index of these arrays, and a plan for it.
  SingleElements(const std::vector<IndexArray>& arrays, const GatherScatterPlan& plan);

  bool applies() const { return kernel_ != nullptr; }

  // Skips the positions that are out of range, and returns whether there were none.
  bool run();

  // The last two axes of the walk, from these origins.
  struct Tile {
    const char* positions;
    char* indexed;
    char* values;
    Axis<3> rows, columns;
    IndexedAxis along;
  };

 private:
  using Kernel = bool (*)(Tile);

  bool run(Kernel kernel, const Walk<3>& walk, char* values) const;

  Walk<3> walk_;
  Tile whole_;
  bool is_divisible_;  // whether threads may share out the walk's first axis
  Kernel kernel_ = nullptr;
  // If the places take no part in a reduction, this first writes its identity to them.
  Kernel reset_ = nullptr;
  char identity_[8];
};

}  // namespace safeops::cpu
