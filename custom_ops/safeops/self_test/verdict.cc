// The library's side of the self-test: it finds a cached verdict, or runs the program for one.
#include "safeops/self_test/verdict.h"

#ifdef PADDLE_WITH_CUDA

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "safeops/base/environment.h"
#include "safeops/self_test/card.h"

// The package's build names itself. A user's own cpp_extension.load does not, and links no program.
#ifndef SAFEOPS_BUILD
#define SAFEOPS_BUILD ""
#endif

namespace safeops::self_test {
namespace {

constexpr const char* kVariable = "PADDLE_SAFEOPS_SELF_TEST";

// Beside this library. Found at once, since its path may be relative to where the process started.
const std::string kProgram = [] {
  const std::string library = library_at(&kProgram);
  return library.substr(0, library.rfind('/') + 1) + "safeops_self_test";
}();

struct File {
  const int descriptor;

  explicit File(int descriptor) : descriptor(descriptor) {}
  File(const File&) = delete;
  ~File() { close(descriptor); }

  std::string read_all() const {
    std::string text;
    char buffer[4096];
    for (ssize_t size; (size = read(descriptor, buffer, sizeof buffer)) != 0;) {
      if (size > 0) text.append(buffer, size);
      if (size < 0 && errno != EINTR) break;
    }
    return text;
  }
};

// As cache_root in _build/store.py. A server has no Python to ask.
std::string cache_root() {
  const std::string chosen = environment_variable("PADDLE_SAFEOPS_CACHE"),
                    base = environment_variable("XDG_CACHE_HOME");
  if (chosen.rfind("~/", 0) == 0) return environment_variable("HOME") + chosen.substr(1);
  if (!chosen.empty()) return chosen;
  return (base.empty() ? environment_variable("HOME") + "/.cache" : base) + "/paddle_safeops";
}

// Opens the card's file in the cache, for writing if that is allowed. It may fail altogether.
int open_record(std::string card) {
  const auto is_awkward = [](unsigned char c) { return !std::isalnum(c) && c != '.' && c != '-'; };
  std::replace_if(card.begin(), card.end(), is_awkward, '_');
  const std::string path = cache_root() + "/self-tests/" SAFEOPS_BUILD "-" + card;
  for (size_t end = 0; (end = path.find('/', end + 1)) != path.npos;) {
    mkdir(path.substr(0, end).c_str(), 0777);
  }
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  return descriptor >= 0 ? descriptor : open(path.c_str(), O_RDONLY | O_CLOEXEC);
}

std::string run_program(int gpu, std::string card) {
  const auto excuse = [](int error) {
    return char{kUndecided} + ("cannot start " + kProgram + ": " + std::strerror(error) + "\n");
  };
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return excuse(errno);
  const File output(ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  std::string program = kProgram, number = to_text(gpu);
  char* const arguments[] = {program.data(), number.data(), card.data(), nullptr};
  pid_t child;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error) return excuse(error);
  // The lines say all. The status may be lost to a process that ignores SIGCHLD.
  std::string lines = output.read_all();
  waitpid(child, nullptr, 0);
  return lines;
}

struct Report {
  Verdict verdict;
  bool is_final = true;  // false too for one that is cut short or damaged

  explicit Report(std::string_view lines) {
    for (size_t i = 0; i < kKernelCount; ++i) {
      const size_t end = lines.find('\n');
      const char mark = end == lines.npos ? 0 : lines[0];
      if (mark == kFailed) {
        verdict[i] = "it fails its self-test: " + std::string(lines.substr(1, end - 1));
      } else if (mark != kPassed) {
        const std::string_view why =
            mark == kUndecided ? lines.substr(1, end - 1) : "it was stopped";
        verdict[i] = "its self-test did not finish: " + std::string(why);
        is_final = false;
      }
      if (mark != kPassed && is_basic(static_cast<Kernel>(i))) return;
      lines.remove_prefix(end == lines.npos ? lines.size() : end + 1);
    }
  }
};

}  // namespace

Verdict verdict_on(int gpu) {
  const std::string setting = environment_setting(kVariable, "on");
  require(setting == "on" || setting == "off", kVariable, " must be 'on' or 'off', got '", setting,
          "'");
  if (setting == "off" || !*SAFEOPS_BUILD) return {};

  const std::string card = describe_card(gpu);
  const File record(open_record(card));
  // Of the ranks of a job, one runs the program and the others wait for its verdict.
  while (flock(record.descriptor, LOCK_EX) != 0 && errno == EINTR) {
  }
  Report report(record.read_all());
  if (!report.is_final) {
    const std::string lines = run_program(gpu, card);
    report = Report(lines);
    if (report.is_final && ftruncate(record.descriptor, 0) == 0) {
      // A short write only makes the next process test again.
      [[maybe_unused]] const ssize_t size =
          pwrite(record.descriptor, lines.data(), lines.size(), 0);
    }
  }
  flock(record.descriptor, LOCK_UN);  // which closing would not do if another thread has forked
  return report.verdict;
}

}  // namespace safeops::self_test

#endif
