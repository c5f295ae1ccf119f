#include "safeops/glue/stock_hooks.h"

#include <atomic>

#include "safeops/glue/call.h"
#include "safeops/glue/gpu.h"
#include "safeops/glue/linkage.h"
#include "safeops/glue/paddle_errors.h"

#include "paddle/phi/core/allocator.h"
#include "paddle/phi/core/device_context.h"

namespace safeops::glue {
namespace {

std::atomic<bool> follows_strides;
void (*stock_int_array)(void* self, const Tensor& integers);

bool needs_dense_copy(const Tensor& tensor) {
  if (!tensor.initialized() || !tensor.is_dense_tensor() || paddle_calls_contiguous(tensor))
    return false;
  const phi::Place place = compute_place(tensor);
  return place.GetType() == phi::AllocationType::CPU ||
         (place.GetType() == phi::AllocationType::GPU && !gpu_refusal(place.GetDeviceId()));
}

void construct_int_array(void* self, const Tensor& integers) {
  if (!follows_strides || !needs_dense_copy(integers)) return stock_int_array(self, integers);
  stock_int_array(self, guarded("a list of integers", [&] {
                    return copy_of(integers, from_paddle(integers.dtype(), "it"), phi::CPUPlace());
                  }));
}

thread_local int backward_passes = 0;

class AddressedEmpties final : public phi::Allocator {
 public:
  explicit AddressedEmpties(phi::DeviceContext& context)
      : stock_(const_cast<phi::Allocator&>(context.GetZeroAllocator())) {
    context.SetZeroAllocator(this);
  }

  AllocationPtr Allocate(size_t bytes) override {
    if (bytes > 0 || backward_passes == 0) return stock_.Allocate(bytes);
    alignas(64) static char nothing[64];
    return {new phi::Allocation(nothing, 0, phi::CPUPlace()),
            [](phi::Allocation* made) { delete made; }};
  }

  bool IsAllocThreadSafe() const override { return stock_.IsAllocThreadSafe(); }

 private:
  phi::Allocator& stock_;
};

}  // namespace

void follow_strides_of_integers(bool on) {
  follows_strides = on;
  if (!on || stock_int_array) return;
  const Linkage linkage("_ZN6paddle12experimental12IntArrayBaseINS_6TensorEEC1ERKS2_");
  stock_int_array = reinterpret_cast<decltype(stock_int_array)>(linkage.function());
  if (stock_int_array) linkage.redirect(reinterpret_cast<void*>(construct_int_array));
}

EmptyGradients::EmptyGradients() {
  // Never freed, since the context keeps it.
  [[maybe_unused]] static const auto* const allocator =
      new AddressedEmpties(const_cast<phi::DeviceContext&>(context_of(phi::CPUPlace())));
  ++backward_passes;
}

EmptyGradients::~EmptyGradients() { --backward_passes; }

}  // namespace safeops::glue
