// Public: the CUDA tile primitives, in namespace safeops::cuda. These names are kept stable:
//
//   Striped, Blocked                 how a block's threads share a tile
//   read_tile, write_tile            dense memory
//   read_broadcast, write_strided    through an offset calculator
//   read_reduce                      through an offset calculator and a functor
#pragma once

#include "safeops/cuda/tile_io.cuh"
#include "safeops/offsets.h"
