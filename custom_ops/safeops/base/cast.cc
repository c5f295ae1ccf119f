#include "safeops/base/cast.h"

namespace safeops {

void cast_element(DType from, const void* source, DType to, void* target) {
  cast_run<1>(from, static_cast<const char*>(source), 0, to, static_cast<char*>(target), 0, 1);
}

}  // namespace safeops
