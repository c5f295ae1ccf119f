// A Predictor has copied its Config by the time that it reads the graph. So once the graph turns
// out to be unfit, its creation is abandoned, before any parameter is loaded, and begun again.
#include "safeops/glue/predictor/pdmodel.h"

#include <dlfcn.h>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "safeops/glue/linkage.h"

namespace safeops::glue::predictor {
namespace {

// Returned as Paddle's unique_ptr is, and only ever passed on.
using Created = std::unique_ptr<char>;

Created (*stock_create)(void* config);
bool (*stock_load_graph)(void* predictor);
std::string (*serialised_graph)(const void* predictor);
void (*copy_config)(void* copy, const void* config);
void (*destroy_config)(void* config);
void (*disable_onednn)(void* config);
const std::atomic<bool>* is_wanted;

thread_local bool inspects_graph = false;
struct UnfitForOneDnn {};

bool mentions_channels_last(const std::string& graph) {
  // In the protocol buffer, an attribute's name is followed by its type, 2, and by its text.
  for (const char* name : {"data_format", "data_layout"}) {
    for (const char* axes : {"\3NLC", "\4NHWC", "\5NDHWC"}) {
      if (graph.find(std::string(name) + "\x10\2\x2a" + axes) != std::string::npos) return true;
    }
  }
  return false;
}

bool load_graph(void* predictor) {
  const bool inspects = std::exchange(inspects_graph, false), loaded = stock_load_graph(predictor);
  if (inspects && loaded && mentions_channels_last(serialised_graph(predictor))) {
    throw UnfitForOneDnn{};
  }
  return loaded;
}

Created create(void* config) {
  try {
    inspects_graph = *is_wanted;
    return stock_create(config);
  } catch (const UnfitForOneDnn&) {
    // A Config serves one attempt. It takes a few kilobytes, though no header says how many.
    std::vector<std::max_align_t> room(4096);
    copy_config(room.data(), config);
    const std::unique_ptr<void, void (*)(void*)> copy(room.data(), destroy_config);
    disable_onednn(copy.get());
    return stock_create(copy.get());
  }
}

template <class Function>
bool assign(Function*& function, void* address) {
  return (function = reinterpret_cast<Function*>(address));
}

template <class Function>
bool find(Function*& function, const char* symbol) {
  return assign(function, dlsym(RTLD_DEFAULT, symbol));
}

}  // namespace

bool keep_channels_last_off_onednn(const std::atomic<bool>& is_on) {
  const Linkage creating(
      "_ZN6paddle21CreatePaddlePredictorINS_14AnalysisConfigELNS_16PaddleEngineKindE2EEESt10unique_"
      "ptrINS_15PaddlePredictorESt14default_deleteIS4_EERKT_");
  const Linkage loading("_ZN6paddle17AnalysisPredictor15LoadProgramDescEv");
  is_wanted = &is_on;
  return assign(stock_create, creating.function()) &&
         assign(stock_load_graph, loading.function()) &&
         find(serialised_graph, "_ZNK6paddle17AnalysisPredictor20GetSerializedProgramB5cxx11Ev") &&
         find(copy_config, "_ZN6paddle14AnalysisConfigC1ERKS0_") &&
         find(destroy_config, "_ZN6paddle14AnalysisConfigD1Ev") &&
         (find(disable_onednn, "_ZN6paddle14AnalysisConfig13DisableONEDNNEv") ||
          find(disable_onednn, "_ZN6paddle14AnalysisConfig13DisableMKLDNNEv")) &&
         loading.redirect(reinterpret_cast<void*>(load_graph)) &&
         creating.redirect(reinterpret_cast<void*>(create));
}

}  // namespace safeops::glue::predictor
