#include "safeops/glue/predictor/passes.h"

#include "safeops/glue/linkage.h"
#include "safeops/glue/onednn.h"
#include "safeops/glue/predictor/onednn_routes.h"
#include "safeops/glue/predictor/writes.h"

#include "paddle/pir/include/core/program.h"
#include "paddle/pir/include/pass/pass_instrumentation.h"
#include "paddle/pir/include/pass/pass_manager.h"

namespace safeops::glue::predictor {
namespace {

const std::atomic<bool>* guards_passes;

// Lives while its thread prepares a Predictor. Training has pass managers too.
struct Preparation {
  static inline thread_local Preparation* current = nullptr;

  Preparation() { current = this; }
  Preparation(const Preparation&) = delete;
  ~Preparation() { current = nullptr; }

  bool has_begun = false;
};

bool uses_onednn(const pir::PassManager& manager) {
  const auto places = [](const auto& pass) { return pass->name() == "onednn_placement_pass"; };
  return std::any_of(manager.passes().begin(), manager.passes().end(), places);
}

// Leaves the passes of a Predictor without oneDNN.
void drop_onednn_passes(pir::PassManager& manager) {
  constexpr const char* kMarks[] = {"onednn", "_fuse_", "shuffle_channel", "bfloat16", "bf16"};
  auto& passes = const_cast<std::vector<std::unique_ptr<pir::Pass>>&>(manager.passes());
  const auto is_theirs = [&](const auto& pass) {
    return std::any_of(std::begin(kMarks), std::end(kMarks), [&](const char* mark) {
      return pass->name().find(mark) != std::string::npos;
    });
  };
  passes.erase(std::remove_if(passes.begin(), passes.end(), is_theirs), passes.end());
}

class Guard : public pir::PassInstrumentation {
 public:
  explicit Guard(bool uses_onednn) : uses_onednn_(uses_onednn) {}

 private:
  void RunBeforePass(pir::Pass* pass, Op* op) override {
    Op* const module = module_of(op);
    if (pass->name() == "constant_folding_pass") screen_written_values(module);
    if (pass->name() == "replace_fetch_with_shadow_output_pass") separate_outputs(module);
    if (pass->name() == "inplace_pass") note_writes(module);
    if (pass->name() == "onednn_placement_pass") {
      for (const Op* const op : ops_in(module)) before_placement_.insert(op->id());
    } else if (uses_onednn_ && fuses(pass)) {
      screen_high_ranks(module);
      if (fuses_shapes(pass)) screen_unfusable_reshapes(module);
      if (makes_fc(pass)) screen_changing_weights(module);
    }
  }

  void RunAfterPass(pir::Pass* pass, Op* op) override {
    Op* const module = module_of(op);
    remove_screens(module);
    if (pass->name() == "inplace_pass") settle_writes(module);
    if (pass->name() == "onednn_placement_pass") {
      take_back_unfit_ops(module, before_placement_);
      convert_at_control_flow(module);
    }
  }

  // Each pass runs on the whole graph, and later again on each branch and loop.
  static Op* module_of(Op* op) { return op->GetParentOp() ? module_of(op->GetParentOp()) : op; }
  static bool fuses(pir::Pass* pass) { return pass->name().find("_fuse_") != std::string::npos; }
  static bool makes_fc(pir::Pass* pass) {
    return pass->name() == "matmul_add_act_fuse_pass" ||
           pass->name() == "matmul_reshape_add_fuse_pass";
  }
  static bool fuses_shapes(pir::Pass* pass) {
    return pass->name() == "operator_reshape_onednn_fuse_pass" ||
           pass->name() == "operator_unsqueeze_onednn_fuse_pass" ||
           pass->name() == "squeeze_transpose_onednn_fuse_pass";
  }

  const bool uses_onednn_;
  std::unordered_set<uint64_t> before_placement_;
};

void (*stock_optimise)(void* predictor);
bool (*stock_run)(pir::PassManager* passes, pir::Program* program);

void optimise(void* predictor) {
  std::optional<Preparation> preparation;
  if (*guards_passes) preparation.emplace();
  stock_optimise(predictor);
}

bool run(pir::PassManager* passes, pir::Program* program) {
  if (Preparation* const preparation = Preparation::current) {
    if (!std::exchange(preparation->has_begun, true)) separate_writes(program->module_op());
    if (uses_onednn(*passes) && !suits_onednn(program->module_op())) drop_onednn_passes(*passes);
    if (uses_onednn(*passes)) keep_order_of_axes();
    passes->AddInstrumentation(std::make_unique<Guard>(uses_onednn(*passes)));
  }
  return stock_run(passes, program);
}

}  // namespace

bool guard_passes(const std::atomic<bool>& is_on) {
  guards_passes = &is_on;
  route_empty_calls(is_on);
  add_claim_kernel();
  const Linkage optimising("_ZN6paddle17AnalysisPredictor27OptimizeInferencePirProgramEv");
  const Linkage running("_ZN3pir11PassManager3RunEPNS_7ProgramE");
  stock_optimise = reinterpret_cast<decltype(stock_optimise)>(optimising.function());
  stock_run = reinterpret_cast<decltype(stock_run)>(running.function());
  return stock_optimise && stock_run && running.redirect(reinterpret_cast<void*>(run)) &&
         optimising.redirect(reinterpret_cast<void*>(optimise));
}

}  // namespace safeops::glue::predictor
