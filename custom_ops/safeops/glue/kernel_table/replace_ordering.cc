// argsort, which is also sort, topk, and the gradients of topk, max and min, for speed.
#include <cmath>

#include "safeops/base/cast.h"
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/kernels/reduce/extreme_grad_cpu.h"
#include "safeops/kernels/sort/sort_cpu.h"
#include "safeops/ops/gather_scatter/gather_scatter.h"

namespace safeops::glue::kernel_table {
namespace {

// The axis along which we order `x`.
int ordered_axis(const View& x, int axis) {
  const int along = axis < 0 ? axis + x.rank() : axis;
  if (x.empty() || along < 0 || along >= x.rank() || x.shape[along] > INT32_MAX) {
    throw LeaveToStock{};
  }
  return along;
}

// Produces `kept` values and positions along an axis, with a kernel that takes dense rows.
void order_along(Device& device, const View& x, int along, int64_t kept,
                 FunctionRef<void(const View&, const View&, const View&)> kernel) {
  const int last = x.rank() - 1;
  const auto turned = [&](View view) {
    std::swap(view.shape[along], view.shape[last]);
    std::swap(view.strides[along], view.strides[last]);
    return view;
  };
  Dims shape = x.shape;
  shape[along] = kept;
  const View values = turned(device.result(x.dtype, shape));
  const View positions = turned(device.result(DType::kInt64, shape));
  const auto room_for = [&](const View& result) {
    return result.is_dense() ? result : device.scratch(result.dtype, result.shape);
  };
  const View sorted = room_for(values), origins = room_for(positions);
  const View rows = may_share_memory(x, values) ? device.scratch_copy(turned(x)) : turned(x);
  const Layout matrix = Layout::dense({x.count() / x.shape[along], x.shape[along]});
  kernel(device.dense(rows).at(matrix), sorted, origins);
  if (sorted.data == values.data) return;
  device.copy(sorted, values);
  device.copy(origins, positions);
}

void argsort(KernelCall& call, Input x, int axis, bool descending, bool stable, Output out,
             Output indices) {
  const View given = call.input(x, "x");
  const int along = ordered_axis(given, axis);
  Device& device = call.into(Outputs{out, indices});
  order_along(device, given, along, given.shape[along],
              [&](const View& rows, const View& values, const View& positions) {
                cpu::sort_rows(device, rows, {descending, stable}, values, positions);
              });
}

void unstable_argsort(KernelCall& call, Input x, int axis, bool descending, Output out,
                      Output indices) {
  argsort(call, x, axis, descending, false, out, indices);
}

// A tensor with which to ask stock's kernel something. Element i is 1 + 7 * i % `period`.
Tensor sample_tensor(DType dtype, const Dims& shape, int period = 1) {
  Tensor tensor = allocate(dtype, shape, phi::CPUPlace());
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    const double value = 1 + 7 * i % period;
    cast_element(DType::kFloat64, &value, dtype,
                 static_cast<char*>(tensor.data()) + i * width_of(dtype));
  }
  return tensor;
}

Output inside(const Tensor& tensor) { return reinterpret_cast<Output>(tensor.impl().get()); }

// Where stock puts ties follows from its algorithms, and from the k at which it changes them.
bool stock_selects_as_we_do(KernelCall& call, DType dtype) {
  const Tensor x = sample_tensor(dtype, {1, 20 * 64}, 191);
  for (int choice = 0; choice < 8; ++choice) {
    const cpu::TopOrder order{(choice & 1) != 0, (choice & 2) != 0};
    const Dims shape{1, 19 + choice / 4};
    const Tensor values = sample_tensor(dtype, shape), stocks = sample_tensor(DType::kInt64, shape);
    using Stock =
        void(const phi::DeviceContext&, Input, const phi::Scalar&, int, bool, bool, Output, Output);
    reinterpret_cast<Stock*>(call.stock_function)(call.context, *inside(x), shape[1], 1,
                                                  order.largest, order.is_sorted, inside(values),
                                                  inside(stocks));
    const View ours = call.device().scratch(DType::kInt64, shape);
    cpu::top_of_rows(call.device(), view_of(x, "x"), order, view_of(values, "out"), ours);
    if (memcmp(ours.data, stocks.data(), ours.count() * ours.width()) != 0) return false;
  }
  return true;
}

void topk(KernelCall& call, Input x, const phi::Scalar& count, int axis, bool largest,
          bool is_sorted, Output out, Output indices) {
  const View given = call.input(x, "x");
  const int along = ordered_axis(given, axis);
  const int64_t k = count.to<int64_t>();
  if (k < 1 || k > given.shape[along]) throw LeaveToStock{};
  static const bool agrees = stock_selects_as_we_do(call, given.dtype);
  if (!agrees) return call.pass();
  Device& device = call.into(Outputs{out, indices});
  order_along(device, given, along, k,
              [&](const View& rows, const View& values, const View& positions) {
                cpu::top_of_rows(device, rows, {largest, is_sorted}, values, positions);
              });
}

// It assigns, as stock's does, since adding to zero would lose the sign of a zero.
void topk_grad(KernelCall& call, Input x, Input indices, Input out_grad, const phi::Scalar&,
               int axis, bool, bool, Output x_grad) {
  const View positions = call.input(indices, "indices");
  const View grad = call.input(out_grad, "the gradient");
  const int along = ordered_axis(positions, axis);
  if (grad.shape != positions.shape) throw LeaveToStock{};
  // On a few rows that it need not transpose, stock spends its time on the zeros, as we would.
  constexpr int64_t kFewestRows = 32;
  if (along == grad.rank() - 1 && grad.count() / grad.shape[along] < kFewestRows)
    return call.pass();
  Scatter scatter{Addressing::elements(positions, along, Addressing::Fit::kPrefix),
                  {ScatterOp::kAssign}};
  scatter.is_disposable = true;
  Device& device = call.into(x_grad);
  scatter.run(device, device.zeroed(device.result(grad.dtype, shape_of(x))), grad);
}

// Elements that tie each get the whole gradient in some versions of Paddle, and a part in others.
bool stock_shares_among_ties(const KernelCall& call, DType dtype) {
  const Tensor x = sample_tensor(dtype, {1, 2}), one = sample_tensor(dtype, {1, 1});
  const Tensor x_grad = sample_tensor(dtype, {1, 2});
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
      speed_up<topk>("topk", kFloats),
      speed_up<topk_grad>("topk_grad", kFloats),
      speed_up<extreme_grad<ReduceOp::kMax>>("max_grad", kFloats),
      speed_up<extreme_grad<ReduceOp::kMin>>("min_grad", kFloats),
  };
}

}  // namespace safeops::glue::kernel_table
