// The PADDLE_SAFEOPS_* variables, as _environment.py reads them. A server has no Python to ask.
#pragma once

#include <cctype>
#include <cstdlib>
#include <string>

namespace safeops {

// Without the spaces around it. Empty if it is not set.
inline std::string environment_variable(const char* name) {
  const char* const given = std::getenv(name);
  const std::string text = given ? given : "";
  constexpr const char* kSpaces = " \t\n\r\f\v";
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == text.npos) return "";
  return text.substr(first, text.find_last_not_of(kSpaces) + 1 - first);
}

// In lower case.
inline std::string environment_setting(const char* name, const char* if_unset) {
  std::string text = environment_variable(name);
  for (char& letter : text) letter = std::tolower(static_cast<unsigned char>(letter));
  return text.empty() ? if_unset : text;
}

}  // namespace safeops
