// Stands in for the compiler's header, so that the AVX-512 source runs on any x86-64 processor.
// SIMDe supplies the intrinsics, and the compiler splits the wide vectors.
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx2.h>
#include <simde/x86/avx512/setzero.h>  // which insert.h needs and forgets

#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/f16c.h>

#define SAFEOPS_TARGET(features)
