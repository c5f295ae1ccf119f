// The C interface of the library for servers without Python, which
// `python -m paddle_safeops build --server` makes. Preloading that library with LD_PRELOAD has the
// effect of calling safeops_patch first thing in main.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// Makes stock ops run on our kernels, and registers the safeops_* ops. Call it before the first
// Predictor is created. Returns null, or a message that says why nothing was changed. The message
// stays valid until the thread's next call.
__attribute__((visibility("default"))) const char* safeops_patch(void);

// Gives stock ops their own kernels back, also in Predictors that exist already.
__attribute__((visibility("default"))) void safeops_unpatch(void);

// A line for each kernel that has run, with the number of runs, and one for each that had to be
// left to stock, with the reason. The text stays valid until the thread's next call.
__attribute__((visibility("default"))) const char* safeops_report(void);

#ifdef __cplusplus
}
#endif
