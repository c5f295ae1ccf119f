// argsort, which is also sort, and the gradients of max and min, for speed.
#include <cmath>

#include "safeops/base/cast.h"
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/kernels/reduce/extreme_grad_cpu.h"
#include "safeops/kernels/sort/sort_cpu.h"

namespace safeops::glue::kernel_table {
namespace {

void argsort(KernelCall& call, Input x, int axis, bool descending, bool stable, Output out,
             Output indices) {
  const View given = call.input(x, "x");
  const int last = given.rank() - 1, along = axis < 0 ? axis + last + 1 : axis;
  if (given.empty() || along < 0 || along > last || given.shape[along] > INT32_MAX) {
    throw LeaveToStock{};
  }
  Device& device = call.into(Outputs{out, indices});
  const auto turned = [&](View view) {
    std::swap(view.shape[along], view.shape[last]);
    std::swap(view.strides[along], view.strides[last]);
    return view;
  };
  const View values = turned(device.result(given.dtype, given.shape));
  const View positions = turned(device.result(DType::kInt64, given.shape));
  const auto room_for = [&](const View& result) {
    return result.is_dense() ? result : device.scratch(result.dtype, result.shape);
  };
  const View sorted = room_for(values), origins = room_for(positions);
  const View rows =
      may_share_memory(given, values) ? device.scratch_copy(turned(given)) : turned(given);
  const Layout matrix = Layout::dense({given.count() / given.shape[along], given.shape[along]});
  cpu::sort_rows(device, device.dense(rows).at(matrix), {descending, stable}, sorted, origins);
  if (sorted.data == values.data) return;
  device.copy(sorted, values);
  device.copy(origins, positions);
}

void unstable_argsort(KernelCall& call, Input x, int axis, bool descending, Output out,
                      Output indices) {
  argsort(call, x, axis, descending, false, out, indices);
}

// Elements that tie each get the whole gradient in some versions of Paddle, and a part in others.
bool stock_shares_among_ties(const KernelCall& call, DType dtype) {
  const auto ones = [&](const Dims& shape) {
    Tensor tensor = allocate(dtype, shape, phi::CPUPlace());
    const double one = 1;
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      cast_element(DType::kFloat64, &one, dtype,
                   static_cast<char*>(tensor.data()) + i * width_of(dtype));
    }
    return tensor;
  };
  const Tensor x = ones({1, 2}), one = ones({1, 1}), x_grad = ones({1, 2});
  const auto inside = [](const Tensor& tensor) {
    return reinterpret_cast<Output>(tensor.impl().get());
  };
  using Stock = void(const phi::DeviceContext&, Input, Input, Input, const phi::IntArray&, bool,
                     bool, Output);
  reinterpret_cast<Stock*>(call.stock_function)(
      call.context, *inside(x), *inside(one), *inside(one), Int64s{1}, true, false, inside(x_grad));
  double part;
  cast_element(dtype, x_grad.data(), DType::kFloat64, &part);
  return part != 1;
}

// The shape as [before, reduced, after], if the reduced axes are neighbours.
Dims around(const Dims& shape, const Dims& axes) {
  const auto [first, last] = std::minmax_element(axes.begin(), axes.end());
  if (*last - *first != axes.size() - 1) throw LeaveToStock{};
  Dims sizes{1, 1, 1};
  for (int axis = 0; axis < shape.size(); ++axis) {
    sizes[(axis >= *first) + (axis > *last)] *= shape[axis];
  }
  return sizes;
}

template <ReduceOp>
void extreme_grad(KernelCall& call, Input x, Input out, Input out_grad, const phi::IntArray& axes,
                  bool /* keepdim */, bool reduces_all, Output x_grad) {
  const View given = call.input(x, "x"), extremes = call.input(out, "out");
  const View grad = call.input(out_grad, "the gradient");
  if (given.empty() || given.rank() == 0 || extremes.dtype != given.dtype ||
      grad.dtype != given.dtype) {
    throw LeaveToStock{};
  }
  const Dims listed{axes.GetData().begin(), axes.GetData().end()};
  const Dims sizes = reduces_all || listed.size() == 0
                         ? Dims{1, given.count(), 1}
                         : around(given.shape, normalize_axes(listed, given.rank(), "axis"));
  const int64_t count = sizes[0] * sizes[2];
  if (extremes.count() != count || grad.count() != count) throw LeaveToStock{};
  static const bool shares = stock_shares_among_ties(call, given.dtype);

  Device& device = call.into(x_grad);
  const auto run = [&](auto zero) {
    using T = decltype(zero);
    const T* const tops = reinterpret_cast<const T*>(device.aligned(extremes).data);
    // The versions also differ in what NaN gives.
    if (std::any_of(tops, tops + count, [](T top) { return std::isnan(top); }))
      throw LeaveToStock{};
    cpu::extreme_grad(device.aligned(given).at(Layout::dense(sizes)), tops,
                      reinterpret_cast<const T*>(device.aligned(grad).data), shares,
                      reinterpret_cast<T*>(device.result(given.dtype, given.shape).data));
  };
  given.dtype == DType::kFloat32 ? run(0.f) : run(0.);
}

}  // namespace

std::vector<Replacement*> ordering_replacements() {
  constexpr DTypes kFloats = DTypes::kSingleAndDouble;
  return {
      speed_up<argsort>("argsort", kFloats),
      speed_up<unstable_argsort>("argsort", kFloats),
      speed_up<extreme_grad<ReduceOp::kMax>>("max_grad", kFloats),
      speed_up<extreme_grad<ReduceOp::kMin>>("min_grad", kFloats),
  };
}

}  // namespace safeops::glue::kernel_table
