// The indexing ops of the test interface. Their words are the index's text and then the number of
// its tensors, which follow the op's own.
#include "native/interface.h"
#include "safeops/ops/indexing/index_text.h"
#include "safeops/ops/indexing/subscript_grad.h"
#include "safeops/ops/strided/reads.h"

namespace safeops::testing {
namespace {

Index next_index(Device& device, Arguments& in, int first_tensor) {
  const std::string text = in.text();
  std::vector<View> tensors(in.integer());
  for (View& tensor : tensors) tensor = in.tensor(first_tensor++);
  return parse_index(text, tensors, &device);
}

const Registration kOps{{
    {"getitem", [](Device& d, Arguments& in) { getitem(d, in.tensor(0), next_index(d, in, 1)); }},
    {"setitem",
     [](Device& d, Arguments& in) {
       setitem(d, in.tensor(0), next_index(d, in, 2), in.tensor(1));
     }},
    {"upload",
     [](Device& d, Arguments& in) {
       const std::string bytes = in.text();
       const Dims shape{static_cast<int64_t>(bytes.size())};
       contiguous(d, d.upload(View::dense(const_cast<char*>(bytes.data()), DType::kUInt8, shape)));
     }},
    {"masked_select",
     [](Device& d, Arguments& in) { masked_select(d, in.tensor(0), in.tensor(1)); }},
    // Derivatives take the input that they lead to, and then the gradient.
    {"getitem_grad",
     [](Device& d, Arguments& in) {
       getitem_grad(d, in.tensor(1), next_index(d, in, 2), in.tensor(0).shape);
     }},
    {"masked_select_grad",
     [](Device& d, Arguments& in) {
       masked_select_grad(d, in.tensor(1), in.tensor(2), in.tensor(0).shape);
     }},
    {"setitem_grads",
     [](Device& d, Arguments& in) {
       const Index index = next_index(d, in, 2);
       setitem_grad(d, in.tensor(1), index);
       setitem_value_grad(d, in.tensor(1), index, in.tensor(0).dtype, in.tensor(0).shape);
     }},
}};

}  // namespace
}  // namespace safeops::testing
