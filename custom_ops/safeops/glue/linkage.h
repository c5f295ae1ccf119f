// Calls that Paddle makes to its own exported functions go through slots of its libraries' linkage
// tables. Changing such a slot lets us stand in for a function.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace safeops::glue {

// A function, and the slots through which Paddle's libraries call it.
class Linkage {
 public:
  // Of the functions whose mangled names start so, by those names.
  static std::map<std::string, Linkage> starting_with(std::string_view prefix);

  Linkage() = default;
  explicit Linkage(const char* symbol) : Linkage(starting_with(symbol)[symbol]) {}

  // Null if there is no such function, or it is only called directly, as with -Bsymbolic.
  void* function() const { return function_; }

  // For good. False if the slots cannot be made writable.
  bool redirect(void* stand_in) const;

 private:
  void* function_ = nullptr;
  std::vector<void**> slots_;
};

}  // namespace safeops::glue
