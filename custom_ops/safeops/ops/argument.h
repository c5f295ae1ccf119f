// One argument in an op's record.
#pragma once

#include <vector>

namespace safeops {

struct Argument {
  enum class Kind {
    kTensor,
    kTensors,
    kValue,      // a tensor, array, list or number, which is cast to the dtype of x
    kPositions,  // a tensor, array or list of integers
    kMask,       // the same, of bools
    kSubscript,  // what stands between the brackets of x[...]
    kInteger,
    kIntegers,  // up to one for each axis
    kLabels,    // any number of integers
    kReal,
    kFlag,
    kText,
  };
  static constexpr const char* kKindNames[] = {"tensor", "tensors",   "value",   "positions",
                                               "mask",   "subscript", "integer", "integers",
                                               "labels", "real",      "flag",    "text"};

  // The name that users see.
  const char* name;
  // The name under which code reads it, writes of it in errors, and saves it in a graph. Ops that
  // share code share roles: `arr`, `input` and `x` all have the role "x".
  const char* role;
  Kind kind;
  int traits;  // bits of arg::Trait

  constexpr Argument as(const char* other_role) const { return {name, other_role, kind, traits}; }
};

using Arguments = std::vector<Argument>;

// What records write their arguments with.
namespace arg {

enum Trait {
  kOptional = 1,  // may be None
  kDynamic = 2,   // integers that a graph may compute, where others must be constants
  kDerived = 4,   // no parameter of the Python function, which works it out from its others
  // Where two right implementations may decide differently:
  kRanked = 8,        // equal elements may come in any order
  kThresholded = 16,  // rounding may put an element at a threshold on either side
};
inline constexpr const char* kTraitNames[] = {"optional", "dynamic", "derived", "ranked",
                                              "thresholded"};

using Kind = Argument::Kind;

constexpr Argument tensor(const char* name, int traits = 0) {
  return {name, name, Kind::kTensor, traits};
}
constexpr Argument tensors(const char* name, int traits = 0) {
  return {name, name, Kind::kTensors, traits};
}
constexpr Argument integer(const char* name, int traits = 0) {
  return {name, name, Kind::kInteger, traits};
}
constexpr Argument integers(const char* name, int traits = 0) {
  return {name, name, Kind::kIntegers, traits};
}
constexpr Argument labels(const char* name, int traits = 0) {
  return {name, name, Kind::kLabels, traits};
}
constexpr Argument text(const char* name, int traits = 0) {
  return {name, name, Kind::kText, traits};
}
constexpr Argument real(const char* name) { return {name, name, Kind::kReal, 0}; }
constexpr Argument flag(const char* name) { return {name, name, Kind::kFlag, 0}; }

// An op has at most one of each of these roles.
constexpr Argument x(const char* name = "x") { return {name, "x", Kind::kTensor, 0}; }
constexpr Argument value(const char* name) { return {name, "value", Kind::kValue, 0}; }
constexpr Argument positions(const char* name) { return {name, "index", Kind::kPositions, 0}; }
constexpr Argument mask(const char* name) { return {name, "index", Kind::kMask, 0}; }
constexpr Argument subscript(const char* name) { return {name, "index", Kind::kSubscript, 0}; }

}  // namespace arg
}  // namespace safeops
