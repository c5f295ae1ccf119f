// Public header: the CUDA tile primitives of cuda/tile_io.cuh, for other people's kernels; see
// docs/writing-ops.md. These names, in namespace safeops::cuda, are kept stable:
//
//   Striped, Blocked                 how a block's threads share a tile
//   read_tile, write_tile            dense memory
//   read_broadcast, write_strided    through an offset calculator
//   read_reduce                      through an offset calculator and a functor
#pragma once

#include "safeops/cuda/tile_io.cuh"
#include "safeops/offsets.h"
