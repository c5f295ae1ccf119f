// The parts of replacement.h that look inside Paddle's KernelContext and its optional tensors.
#include "safeops/glue/kernel_table/replacement.h"

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/kernel_context.h"

namespace safeops::glue::kernel_table {

OptionalInput InStock<OptionalInput>::to_ours(Type value) { return value.get_ptr(); }

template <class T>
T ContextReader::next() {
  using phi::DenseTensor;
  using Plain = std::decay_t<T>;
  if constexpr (position_of<T>() <= position_of<OptionalInputs>()) {
    const auto [first, end] = context_.InputRangeAt(inputs_++);
    if constexpr (std::is_same_v<T, Input>) {
      return context_.InputAt<DenseTensor>(first);
    } else {
      Inputs tensors = context_.InputsBetween<DenseTensor>(first, end);
      tensors.erase(std::remove(tensors.begin(), tensors.end(), nullptr), tensors.end());
      if constexpr (std::is_same_v<T, OptionalInput>) {
        return tensors.empty() ? nullptr : tensors[0];
      } else {
        return T{std::move(tensors)};
      }
    }
  } else if constexpr (std::is_same_v<T, Output>) {
    return context_.MutableOutputAt<DenseTensor>(context_.OutputRangeAt(outputs_++).first);
  } else if constexpr (std::is_same_v<T, Outputs>) {
    const auto [first, end] = context_.OutputRangeAt(outputs_++);
    return context_.MutableOutputBetween<DenseTensor>(first, end);
  } else {
    // A graph may give a Scalar or an IntArray as tensors.
    const phi::Attribute& attribute = context_.AttrAt(attributes_++);
    if constexpr (std::is_same_v<T, phi::Scalar> || std::is_same_v<T, phi::IntArray>) {
      if (const auto* tensor = paddle::get_if<phi::TensorRef>(&attribute)) return T(*tensor->Get());
    }
    if constexpr (std::is_same_v<T, phi::IntArray>) {
      if (const auto* list = paddle::get_if<std::vector<phi::TensorRef>>(&attribute))
        return T(*list);
    }
    return paddle::get<Plain>(attribute);
  }
}

template Input ContextReader::next();
template OptionalInput ContextReader::next();
template Inputs ContextReader::next();
template OptionalInputs ContextReader::next();
template Output ContextReader::next();
template Outputs ContextReader::next();
template bool ContextReader::next();
template int ContextReader::next();
template int64_t ContextReader::next();
template Floats ContextReader::next();
template Doubles ContextReader::next();
template float ContextReader::next();
template const Int32s& ContextReader::next();
template const Int64s& ContextReader::next();
template const Scalars& ContextReader::next();
template phi::Scalar ContextReader::next();
template phi::IntArray ContextReader::next();
template std::string ContextReader::next();

}  // namespace safeops::glue::kernel_table
