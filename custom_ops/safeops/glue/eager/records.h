// The records of the ops and of the registered ops, as the tuples that _native/records.py names.
#pragma once

#include "safeops/glue/eager/python.h"
#include "safeops/glue/registered/registered_op.h"

namespace safeops::glue {

template <size_t kCount>
py::list names_of(int bits, const char* const (&names)[kCount]) {
  py::list list;
  for (size_t i = 0; i < kCount; ++i) {
    if (bits >> i & 1) list.append(names[i]);
  }
  return list;
}

template <size_t kCount>
int bits_of(const py::list& chosen, const char* const (&names)[kCount]) {
  int bits = 0;
  for (size_t i = 0; i < kCount; ++i) bits |= chosen.contains(names[i]) << i;
  return bits;
}

inline py::list op_records() {
  py::list records;
  for (const Op& op : all_ops()) {
    py::list arguments;
    for (const Argument& each : op.arguments) {
      arguments.append(
          py::make_tuple(each.name, each.role, Argument::kKindNames[static_cast<int>(each.kind)],
                         names_of(each.traits, arg::kTraitNames), op.has_derivative(each)));
    }
    const py::list family = names_of(op.family, kFamilyNames);
    records.append(py::make_tuple(op.name, family.empty() ? py::none() : py::object(family[0]),
                                  arguments, names_of(op.traits, Op::kTraitNames),
                                  op.registered ? op.registered : op.name, op.runs_on));
  }
  return records;
}

inline py::list registered_op_records() {
  py::list records;
  for (const RegisteredOp& op : registered_ops()) {
    py::list signatures;
    for (const Signature& each : op.signatures()) {
      signatures.append(py::make_tuple(to_list(each.inputs), to_list(each.attributes),
                                       to_list(each.outputs), to_list(each.input_roles),
                                       to_list(each.attribute_roles)));
    }
    records.append(py::make_tuple(op.name, signatures));
  }
  return records;
}

}  // namespace safeops::glue
