// The library that a server links or preloads. It depends on no Paddle of its own, so it is
// harmless in the shells and tools that inherit LD_PRELOAD, and it refuses a Paddle of another
// version before any code that assumes an ABI has run.
//
// The build defines SAFEOPS_PADDLE_VERSION and SAFEOPS_PADDLE_COMMIT.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "safeops/base/environment.h"
#include "safeops/glue/server/entry_points.h"
#include "safeops/server.h"

namespace safeops::glue::server {
namespace {

std::mutex mutex;
const EntryPoints* kernels = nullptr;  // never unloaded, since executors hold on to them

// paddle_infer::GetVersion, which gives a few lines with the version and the commit.
using GetVersion = std::string();
GetVersion* find_paddle() {
  return reinterpret_cast<GetVersion*>(
      dlsym(RTLD_DEFAULT, "_ZN12paddle_infer10GetVersionB5cxx11Ev"));
}

std::string own_path() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(own_path), &self);
  return self.dli_fname;
}

// Returns why it cannot, or nothing.
std::string open_kernels() {
  GetVersion* const get_version = find_paddle();
  if (!get_version) return "Paddle's inference library is not among this program's libraries";
  const std::string version = get_version();
  if (version.find(SAFEOPS_PADDLE_COMMIT) == version.npos) {
    return "it was built for Paddle " SAFEOPS_PADDLE_VERSION ", commit " SAFEOPS_PADDLE_COMMIT
           ", and this program has another:\n" +
           version;
  }
  const std::string path = own_path();
  void* const library =
      dlopen((path.substr(0, path.rfind('/') + 1) + kKernelsLibrary).c_str(), RTLD_NOW);
  if (library) kernels = static_cast<const EntryPoints*>(dlsym(library, kEntryPointsSymbol));
  return kernels ? "" : dlerror();
}

bool is_preloaded() {
  const char* const preloaded = std::getenv("LD_PRELOAD");
  const std::string path = own_path();
  return preloaded && std::strstr(preloaded, path.substr(path.rfind('/') + 1).c_str());
}

// A preloaded library is initialised after all that the program links, so Paddle's table is full.
__attribute__((constructor)) void patch_if_preloaded() {
  if (!is_preloaded() || !find_paddle()) return;
  if (const char* const problem = safeops_patch()) {
    std::fprintf(stderr, "paddle-safeops is not in use, because %s\n", problem);
  } else if (environment_setting("PADDLE_SAFEOPS_REPORT", "0") != "0") {
    std::atexit([] { std::fputs(kernels->report().c_str(), stderr); });
  }
}

}  // namespace
}  // namespace safeops::glue::server

using namespace safeops::glue::server;

const char* safeops_patch() {
  thread_local std::string problem;
  const std::lock_guard lock(mutex);
  problem = kernels ? "" : open_kernels();
  if (kernels) problem = kernels->switch_kernels(true);
  return problem.empty() ? nullptr : problem.c_str();
}

void safeops_unpatch() {
  const std::lock_guard lock(mutex);
  if (kernels) kernels->switch_kernels(false);
}

const char* safeops_report() {
  thread_local std::string text;
  const std::lock_guard lock(mutex);
  text = kernels ? kernels->report() : "";
  return text.c_str();
}
