#include "safeops/tensor/slice_rules.h"

namespace safeops {

Range resolve_slice(int64_t size, int64_t start, int64_t end, int64_t step) {
  step = max_of(step, -INT64_MAX);  // so that it can be negated
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto place = [&](int64_t bound) {
    return std::clamp(bound < 0 ? bound + size : bound, lowest, lowest + size);
  };
  const int64_t first = place(start);
  const int64_t distance = step > 0 ? place(end) - first : first - place(end);
  if (distance <= 0) return {0, 0, 1};
  const int64_t count = ceil_div(distance, magnitude(step));
  return {first, count, count > 1 ? step : 1};
}

void narrow(Layout& layout, int axis, const Range& range) {
  layout.offset += range.first * layout.strides[axis];
  layout.shape[axis] = range.count;
  layout.strides[axis] *= range.step;
}

Layout slice_layout(const Layout& input, const Slices& slices) {
  const Dims axes = normalize_axes(slices.axes, input.rank(), "axes");
  const auto require_one_per_axis = [&](const char* argument, const Dims& values) {
    require(values.size() == axes.size(), argument, " must have one entry for each of axes ",
            slices.axes, ", got ", values.size());
  };
  require_one_per_axis("starts", slices.starts);
  require_one_per_axis("ends", slices.ends);
  require_one_per_axis("strides", slices.steps);
  require(!slices.steps.contains(0), "strides must not be zero, got ", slices.steps);

  Layout output = input;
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = static_cast<int>(axes[i]);
    narrow(output, axis,
           resolve_slice(input.shape[axis], slices.starts[i], slices.ends[i], slices.steps[i]));
  }
  if (output.shape.contains(0)) output.offset = input.offset;
  return output;
}

}  // namespace safeops
