#include "safeops/glue/gpu.h"

#include <cstdio>
#include <mutex>
#include <set>

namespace safeops::glue {
namespace {

// On stderr, since Python's warnings would reach neither a server nor an executor's threads. All
// cards of one kind share a message. The caller makes sure that no other thread does this
// meanwhile.
void tell_once(const std::string& message) {
  static auto& told = *new std::set<std::string>;
  if (told.insert(message).second) std::fprintf(stderr, "paddle-safeops: %s\n", message.c_str());
}

}  // namespace
}  // namespace safeops::glue

#ifdef PADDLE_WITH_CUDA

#include <dlfcn.h>

#include <cstring>
#include <map>

#include "safeops/cuda/device.h"

// Its header needs those of cuBLAS and cuDNN, which a machine with nvcc need not have. One member
// function is all that is declared, so the linker checks everything that is assumed.
namespace phi {
class __attribute__((visibility("default"))) GPUContext {
 public:
  cudaStream_t stream() const;
};
}  // namespace phi

namespace safeops::glue {
namespace {

cudaStream_t stream_of(const phi::DeviceContext& context) {
  return reinterpret_cast<const phi::GPUContext&>(context).stream();
}

// The variable behind FLAGS_cudnn_deterministic, which Paddle builds with its own flags library or
// with gflags. If it has neither name, the environment decides.
const bool* deterministic_flag() {
  for (const char* name :
       {"_ZN12paddle_flags25FLAGS_cudnn_deterministicE", "_ZN3fLB25FLAGS_cudnn_deterministicE"}) {
    if (void* const flag = dlsym(RTLD_DEFAULT, name)) return static_cast<const bool*>(flag);
  }
  const char* const given = std::getenv("FLAGS_cudnn_deterministic");
  static const bool is_set = given && *given && std::strchr("1tTyY", *given);
  return &is_set;
}

using self_test::Kernel;

struct GpuStatus {
  self_test::Verdict verdict;
  std::optional<Error> refusal;

  explicit GpuStatus(int index) {
    try {
      verdict = self_test::verdict_on(index);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDevice) throw;
      verdict[0] = error.what();  // for an old driver, which the guard below explains
    }
    try {
      const cuda::DeviceGuard attempt(index);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNoMachineCode) throw;
      verdict = {};
      refusal = error;
      tell_once(std::string("leaving a GPU to stock Paddle, because ") + error.what());
      return;
    }
    std::string names;
    for (size_t i = 0; i < self_test::kKernelCount; ++i) {
      if (verdict[i].empty()) continue;
      if (is_basic(static_cast<Kernel>(i))) refusal = distrust(static_cast<Kernel>(i), index);
      names += (names.empty() ? "" : ", ") + std::string(self_test::kKernelNames[i]);
    }
    if (names.empty()) return;
    tell_once("on this kind of GPU, the self-test has not passed for the kernels of " + names +
              ", so the patch leaves " + (refusal ? "all ops" : "what needs them") +
              " to stock Paddle. `python -m paddle_safeops doctor` shows why");
  }

  Error distrust(Kernel kernel, int index) const {
    const auto i = static_cast<size_t>(kernel);
    return {ErrorKind::kUntrusted, "the " + std::string(self_test::kKernelNames[i]) +
                                       " kernel is not used on GPU " + to_text(index) +
                                       ", because " + verdict[i]};
  }

  static const GpuStatus& of(int index) {
    static std::mutex mutex;
    static auto& known = *new std::map<int, GpuStatus>;
    const std::lock_guard lock(mutex);
    return known.try_emplace(index, index).first->second;
  }
};

// A GPU as Paddle's tensors may use it: only the kernels that have passed their self-test run.
class PaddleGpu final : public cuda::GuardedDevice {
 public:
  PaddleGpu(Memory& memory, int index, cudaStream_t stream, const char* op, const GpuStatus& status,
            bool is_visiting)
      : GuardedDevice(memory, index, stream, op), status_(status), is_visiting_(is_visiting) {}

  // Paddle copies to the host, as for numpy(), after the work of the thread's own GPU alone. An
  // error here is sticky, and so is left to the next call.
  ~PaddleGpu() override {
    if (is_visiting_ && !is_capturing()) cudaStreamSynchronize(stream().handle());
  }

  void nonzero(const View& x) override { trusted(Kernel::kNonzero).CudaDevice::nonzero(x); }
  void nonzero_static(const View& x, int64_t fill, const View& rows) override {
    trusted(Kernel::kNonzero).CudaDevice::nonzero_static(x, fill, rows);
  }
  std::unique_ptr<IndexOffsets> index_offsets(std::vector<IndexArray> arrays,
                                              int64_t count) override {
    return trusted(Kernel::kGatherScatter).CudaDevice::index_offsets(std::move(arrays), count);
  }
  std::unique_ptr<IndexOffsets> index_offsets(const View& mask, const Walk<1>& places) override {
    return trusted(Kernel::kGatherScatter).CudaDevice::index_offsets(mask, places);
  }
  void check_ids(const View& ids, const IdRange& range, const View& clean) override {
    trusted(Kernel::kGatherScatter).CudaDevice::check_ids(ids, range, clean);
  }

#define SAFEOPS_IF_TRUSTED(kernel, method, Plan) \
  void method(const Plan& plan) override { trusted(Kernel::kernel).CudaDevice::method(plan); }
  SAFEOPS_IF_TRUSTED(kProposals, generate_proposals, ProposalPlan)
  SAFEOPS_IF_TRUSTED(kDistribute, distribute_proposals, DistributePlan)
  SAFEOPS_IF_TRUSTED(kCollect, collect_proposals, CollectPlan)
  SAFEOPS_IF_TRUSTED(kNms, nms, NmsPlan)
  SAFEOPS_IF_TRUSTED(kMulticlassNms, multiclass_nms, MulticlassPlan)
  SAFEOPS_IF_TRUSTED(kRoiAlign, roi_align, RoiPlan)
  SAFEOPS_IF_TRUSTED(kRoiAlign, roi_align_grad, RoiPlan)
  SAFEOPS_IF_TRUSTED(kRoiPool, roi_pool, RoiPlan)
  SAFEOPS_IF_TRUSTED(kRoiPool, take_at_argmax, RoiPlan)
  SAFEOPS_IF_TRUSTED(kRoiPool, add_at_argmax, RoiPlan)
#undef SAFEOPS_IF_TRUSTED

 private:
  CudaDevice& trusted(Kernel kernel) {
    if (status_.verdict[static_cast<size_t>(kernel)].empty()) return *this;
    throw status_.distrust(kernel, stream().device());
  }

  const GpuStatus& status_;
  const bool is_visiting_;  // whether the thread's own GPU is another
};

}  // namespace

std::unique_ptr<Device> open_gpu(Memory& memory, int index, const phi::DeviceContext& context,
                                 const char* op) {
  const GpuStatus& status = GpuStatus::of(index);
  if (status.refusal) throw *status.refusal;
  static const bool* const flag = deterministic_flag();
  wants_repeatable_sums = flag;
  int own;
  cuda::check(cudaGetDevice(&own), "find the current device");
  return std::make_unique<PaddleGpu>(memory, index, stream_of(context), op, status, own != index);
}

const Error* gpu_refusal(int index) {
  const std::optional<Error>& refusal = GpuStatus::of(index).refusal;
  return refusal ? &*refusal : nullptr;
}

const self_test::Verdict& gpu_verdict(int index) { return GpuStatus::of(index).verdict; }

uintptr_t stream_id(const phi::DeviceContext& context) {
  return reinterpret_cast<uintptr_t>(stream_of(context));
}

bool is_capturing(const phi::DeviceContext& context) {
  cudaStreamCaptureStatus status;
  cuda::check(cudaStreamIsCapturing(stream_of(context), &status), "look at its stream");
  return status != cudaStreamCaptureStatusNone;
}

bool is_built_with_cuda() { return true; }

void check_indices(FunctionRef<const phi::DeviceContext&(int)> context_of_gpu) {
  cuda::IndexLog::wait_and_raise([&](int index) { return stream_of(context_of_gpu(index)); });
}

CudaVersions cuda_versions() {
  CudaVersions versions{CUDART_VERSION, 0};
  cuda::check(cudaDriverGetVersion(&versions.driver), "find its driver's version");
  return versions;
}

}  // namespace safeops::glue

#else

namespace safeops::glue {

std::unique_ptr<Device> open_gpu(Memory&, int index, const phi::DeviceContext&, const char*) {
  throw *gpu_refusal(index);
}

const Error* gpu_refusal(int) {
  static const Error refusal(
      ErrorKind::kNoCuda,
      "paddle-safeops was built without CUDA because nvcc was not found. "
      "Install the CUDA toolkit or set CUDA_HOME, and restart; reinstall the package if it was "
      "compiled ahead of time");
  static std::once_flag once;
  std::call_once(once, tell_once,
                 std::string("leaving the GPUs to stock Paddle, because ") + refusal.what());
  return &refusal;
}

const self_test::Verdict& gpu_verdict(int) {
  static const self_test::Verdict nothing;
  return nothing;
}

uintptr_t stream_id(const phi::DeviceContext&) { return 0; }
bool is_capturing(const phi::DeviceContext&) { return false; }
bool is_built_with_cuda() { return false; }

void check_indices(FunctionRef<const phi::DeviceContext&(int)>) {}

CudaVersions cuda_versions() { return {0, 0}; }

}  // namespace safeops::glue

#endif
