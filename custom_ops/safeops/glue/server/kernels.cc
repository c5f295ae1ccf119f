// In the library for servers, this takes the place of the Python module.
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <map>

#include "safeops/base/environment.h"
#include "safeops/base/error.h"
#include "safeops/cpu/parallel.h"
#include "safeops/glue/kernel_table/kernel_table.h"
#include "safeops/glue/server/entry_points.h"

// Weak, since only Paddle 3 has it with this parameter.
namespace paddle::inference {
__attribute__((weak, visibility("default"))) void RegisterAllCustomOperator(bool for_pir);
}

namespace safeops::glue::server {
namespace {

// One by default, since a server usually keeps its cores busy with a Predictor on each.
int64_t threads_from_environment() {
  const std::string text = environment_setting("PADDLE_SAFEOPS_NUM_THREADS", "1");
  int64_t count = 0;
  const char* const end = text.data() + text.size();
  require(std::from_chars(text.data(), end, count).ptr == end,
          "PADDLE_SAFEOPS_NUM_THREADS must be an integer, got '", text, "'");
  return count;
}

std::string switch_kernels(bool on) {
  using namespace kernel_table;
  try {
    Settings settings{0, false};
    if (on) {
      settings = settings_from_environment(kAllFamilies);
      cpu::set_num_threads(threads_from_environment());
      // The first Predictor registers custom ops itself, but only for the older kind of graph
      // unless its Config says otherwise.
      using paddle::inference::RegisterAllCustomOperator;
      if (RegisterAllCustomOperator) RegisterAllCustomOperator(true);
    }
    apply(settings);
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

std::string report() {
  std::map<std::string, int64_t> runs;  // a kernel's forms share its name
  std::string text;
  for (const kernel_table::Status& kernel : kernel_table::statuses(false)) {
    if (kernel.served) runs[kernel.name] += kernel.served;
    if (!kernel.obstacle.empty())
      text += kernel.name + ": left to stock, since " + kernel.obstacle + "\n";
  }
  for (const auto& [name, count] : runs) text += name + ": " + std::to_string(count) + "\n";
  return text;
}

}  // namespace

extern "C" __attribute__((visibility("default")))
const EntryPoints safeops_entry_points{switch_kernels, report};

}  // namespace safeops::glue::server
