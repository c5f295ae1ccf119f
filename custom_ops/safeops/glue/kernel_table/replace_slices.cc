// The kernels of slice, strided_slice and set_value, which graphs use for basic indexing, and those
// of their gradients.
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/glue/onednn.h"
#include "safeops/glue/paddle_release.h"
#include "safeops/ops/indexing/subscript_grad.h"
#include "safeops/tensor/slice_rules.h"

namespace safeops::glue::kernel_table {
namespace {

using phi::IntArray;

template <class List>
Dims to_dims(const List& list) {
  return {list.begin(), list.end()};
}

// A basic index as Paddle's ops spell it. An integer is a slice of length 1 on one of the `dropped`
// axes. `new_axes` has the place of each None among all entries of the index.
struct BasicIndex {
  Slices slices;
  Dims dropped, new_axes;

  template <class Axes>
  BasicIndex(const KernelCall& call, const Axes& axes, const IntArray& starts, const IntArray& ends,
             const IntArray* steps, const Axes& dropped_axes = {}, const Axes& none_axes = {})
      : slices{to_dims(axes), to_dims(starts.GetData()), to_dims(ends.GetData()),
               steps ? to_dims(steps->GetData()) : Dims::filled(axes.size(), 1)},
        dropped(to_dims(dropped_axes)),
        new_axes(to_dims(none_axes)) {
    const int count = std::min({slices.axes.size(), slices.starts.size(), slices.ends.size(),
                                slices.steps.size()});  // slice_layout refuses unequal ones
    for (int i = 0; i < count; ++i) {
      int64_t& end = slices.ends[i];
      // A graph that learns i at run time spells x[i] as i:i + 1, even for -1.
      if (slices.starts[i] == -1 && end == 0 && dropped.contains(slices.axes[i])) end = INT64_MAX;
      // In Paddle 2, going backwards to -1 runs through element 0.
      if (paddle_is_before({3, 0}) && end == -1 && slices.steps[i] < 0) end = INT64_MIN;
    }
  }

  Layout applied_to(const Layout& x) const {
    const Layout sliced = slice_layout(x, slices);
    const Dims integers = normalize_axes(dropped, x.rank(), "decrease_axis");
    Layout result{{}, {}, sliced.offset};
    const auto keep = [&](int64_t size, int64_t stride) {
      result.shape.push_back(size);
      result.strides.push_back(stride);
    };
    int place = 0;
    for (int axis = 0;; ++axis, ++place) {
      for (; new_axes.contains(place); ++place) keep(1, 1);
      if (axis == x.rank()) break;
      if (!integers.contains(axis)) {
        keep(sliced.shape[axis], sliced.strides[axis]);
      } else if (sliced.shape[axis] != 1) {
        fail_out_of_range(start_on(axis, x.rank()), axis, x.shape[axis]);
      }
    }
    return result;
  }

 private:
  int64_t start_on(int axis, int rank) const {
    const Dims axes = normalize_axes(slices.axes, rank, "axes");
    const auto found = std::find(axes.begin(), axes.end(), axis);
    require(found != axes.end(), "decrease_axis must be among axes ", axes, ", got ", dropped);
    return slices.starts[static_cast<int>(found - axes.begin())];
  }
};

void read(KernelCall& call, Input x, const BasicIndex& index, Output out) {
  const View whole = call.input(x, "x");
  call.select_into(out, x, whole, index.applied_to(whole.layout()));
}

void read_gradient(KernelCall& call, Input out_grad, const BasicIndex& index, Output x_grad) {
  const Dims shape = shape_of(*x_grad);
  const Layout region = index.applied_to(Layout::dense(shape));
  const View grad = call.gradient(out_grad, region.shape);
  Device& device = call.into(x_grad);
  device.copy(grad, device.zeroed(device.result(grad.dtype, shape)).at(region));
}

void slice(KernelCall& call, Input x, const Int64s& axes, const IntArray& starts,
           const IntArray& ends, const Int64s& /* infer_flags */, const Int64s& dropped,
           Output out) {
  read(call, x, {call, axes, starts, ends, nullptr, dropped}, out);
}

// oneDNN's kernel slices a convolution's result as it lies, where ours would first reorder all of
// it. But it mishandles bounds out of range, results that are empty or 0-D, and NHWC models, and
// is the slower one on a row-major tensor. So it gets clean bounds, and only the other calls.
void onednn_slice(KernelCall& call, Input x, const Int64s& axes, const IntArray& starts,
                  const IntArray& ends, const Int64s& infer_flags, const Int64s& dropped,
                  Output out) {
  const BasicIndex index(call, axes, starts, ends, nullptr, dropped);
  const Dims shape = shape_of(x);
  const auto suits_onednn = [](const Dims& result) { return result.size() && !result.contains(0); };
  if ((shape.size() >= 3 && onednn_reorders_axes()) || is_row_major(borrowed(x)) ||
      !suits_onednn(index.applied_to(Layout::dense(shape)).shape)) {
    return read(call, x, index, out);
  }
  const Dims clean_axes = normalize_axes(index.slices.axes, shape.size(), "axes");
  Int64s firsts, lasts;
  for (int i = 0; i < clean_axes.size(); ++i) {
    const Range range = resolve_slice(shape[static_cast<int>(clean_axes[i])],
                                      index.slices.starts[i], index.slices.ends[i], 1);
    firsts.push_back(range.first);
    lasts.push_back(range.first + range.count);
  }
  using Stock = void(const phi::DeviceContext&, Input, const Int64s&, const IntArray&,
                     const IntArray&, const Int64s&, const Int64s&, Output);
  reinterpret_cast<Stock*>(call.stock_function)(call.context, x,
                                                {clean_axes.begin(), clean_axes.end()}, firsts,
                                                lasts, infer_flags, dropped, out);
}

void slice_grad(KernelCall& call, Input, Input out_grad, const Int64s& axes, const IntArray& starts,
                const IntArray& ends, const Int64s& /* infer_flags */, const Int64s& dropped,
                Output x_grad) {
  read_gradient(call, out_grad, {call, axes, starts, ends, nullptr, dropped}, x_grad);
}

void strided_slice(KernelCall& call, Input x, const Int32s& axes, const IntArray& starts,
                   const IntArray& ends, const IntArray& steps, Output out) {
  read(call, x, {call, axes, starts, ends, &steps}, out);
}

void strided_slice_grad(KernelCall& call, Input, Input out_grad, const Int32s& axes,
                        const IntArray& starts, const IntArray& ends, const IntArray& steps,
                        Output x_grad) {
  read_gradient(call, out_grad, {call, axes, starts, ends, &steps}, x_grad);
}

void strided_slice_raw(KernelCall& call, Input x, const Int32s& axes, const IntArray& starts,
                       const IntArray& ends, const IntArray& steps, const Int32s& /* infer_flags */,
                       const Int32s& dropped, Output out) {
  read(call, x, {call, axes, starts, ends, &steps, dropped}, out);
}

void strided_slice_raw_grad(KernelCall& call, Input, Input out_grad, const Int32s& axes,
                            const IntArray& starts, const IntArray& ends, const IntArray& steps,
                            const Int32s& /* infer_flags */, const Int32s& dropped, Output x_grad) {
  read_gradient(call, out_grad, {call, axes, starts, ends, &steps, dropped}, x_grad);
}

// As in stock, a value need not fit a region that is empty.
void write(KernelCall& call, const View& x, const BasicIndex& index, const View& value,
           Output out) {
  const Layout region = x.empty() ? x.layout() : index.applied_to(x.layout());
  const View target = call.copy_into(out, x).at(region);
  if (!target.empty()) setitem(call.device(), target, Index(), value);
}

void set_value_with_tensor(KernelCall& call, Input x, Input value, const IntArray& starts,
                           const IntArray& ends, const IntArray& steps, const Int64s& axes,
                           const Int64s& dropped, const Int64s& new_axes, Output out) {
  const View whole = call.input(x, "x");
  write(call, whole, {call, axes, starts, ends, &steps, dropped, new_axes},
        call.input(value, "value"), out);
}

void set_value(KernelCall& call, Input x, const IntArray& starts, const IntArray& ends,
               const IntArray& steps, const Int64s& axes, const Int64s& dropped,
               const Int64s& new_axes, const Int64s& shape, const Scalars& values, Output out) {
  const View whole = call.input(x, "x");
  require(element_count(to_dims(shape)) == static_cast<int64_t>(values.size()), "values must fill ",
          "shape ", to_dims(shape), ", got ", values.size());
  // Each value is taken in the widest dtype of its kind, which setitem then casts.
  const auto write_as = [&](DType dtype, auto zero) {
    std::vector<decltype(zero)> numbers;
    for (const phi::Scalar& value : values) numbers.push_back(value.to<decltype(zero)>());
    write(call, whole, {call, axes, starts, ends, &steps, dropped, new_axes},
          call.upload(View::dense(numbers.data(), dtype, to_dims(shape))), out);
  };
  if (is_integer(whole.dtype)) return write_as(DType::kInt64, int64_t{});
  if (is_complex(whole.dtype)) return write_as(DType::kComplex128, phi::dtype::complex<double>{});
  write_as(DType::kFloat64, double{});
}

void set_value_grad(KernelCall& call, Input out_grad, const IntArray& starts, const IntArray& ends,
                    const IntArray& steps, const Int64s& axes, const Int64s& dropped,
                    const Int64s& new_axes, Output x_grad, Output value_grad) {
  const BasicIndex index(call, axes, starts, ends, &steps, dropped, new_axes);
  const View grad = call.input(out_grad, "the gradient");
  // The value's comes first, since that of x may take the place of `grad`.
  if (value_grad) {
    const Dims shape = shape_of(*value_grad);
    const View reached = grad.empty() ? grad : grad.at(index.applied_to(grad.layout()));
    Device& device = call.into(value_grad);
    if (reached.empty()) {
      device.zeroed(device.result(grad.dtype, shape));
    } else {
      setitem_value_grad(device, reached, Index(), grad.dtype, shape);
    }
  }
  if (x_grad) write(call, grad, index, call.zero(grad.dtype), x_grad);
}

void set_value_with_scalar_grad(KernelCall& call, Input out_grad, const IntArray& starts,
                                const IntArray& ends, const IntArray& steps, const Int64s& axes,
                                const Int64s& dropped, const Int64s& new_axes, Output x_grad) {
  set_value_grad(call, out_grad, starts, ends, steps, axes, dropped, new_axes, x_grad, nullptr);
}

template <Form kForm>
std::vector<Replacement*> reads() {
  constexpr int kBoth = kSlices | kIndexing;
  constexpr DTypes kFloats = DTypes::kWithGradients;
  return {
      replace<slice, kForm>("slice", kBoth),
      replace<slice_grad, kForm>("slice_grad", kBoth, kFloats),
      replace<strided_slice, kForm>("strided_slice", kBoth),
      replace<strided_slice_grad, kForm>("strided_slice_grad", kBoth, kFloats),
      replace<strided_slice_raw, kForm>("strided_slice_raw", kBoth),
      replace<strided_slice_raw_grad, kForm>("strided_slice_raw_grad", kBoth, kFloats),
  };
}

}  // namespace

std::vector<Replacement*> slice_replacements() {
  constexpr DTypes kFloats = DTypes::kWithGradients;
  std::vector<Replacement*> all{
      replace<onednn_slice, Form::kOneDnn>("slice", kSlices | kIndexing),
      replace<set_value>("set_value", kIndexing),
      replace<set_value_with_tensor>("set_value_with_tensor", kIndexing),
      replace<set_value_grad>("set_value_grad", kIndexing, kFloats),
      replace<set_value_with_scalar_grad>("set_value_with_scalar_grad", kIndexing, kFloats),
  };
  for (const auto& form : {reads<Form::kRowMajor>(), reads<Form::kStrided>()}) {
    all.insert(all.end(), form.begin(), form.end());
  }
  return all;
}

}  // namespace safeops::glue::kernel_table
