// Each warp runs as far as it can before the next starts, and each lane as far as it can within
// its warp. That is the schedule under which a missing barrier does the most damage.
#include "scheduler.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

#ifndef __x86_64__
#error "The emulator's context switch is written for x86-64."
#endif

// Saves the callee-saved registers on the stack, and resumes the stack `to`. Unlike swapcontext it
// makes no system call.
extern "C" void emulator_switch(void** from, void* to);
asm(R"(
  .pushsection .text
  .type emulator_switch, @function
emulator_switch:
  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
  ret
  .popsection
)");

namespace emulator {
namespace {

constexpr int kMaxThreads = 1024, kLanes = 32;
constexpr size_t kStackWords = 16 << 10;

enum class State { kReady, kAtWarp, kAtBarrier, kDone };

struct Fiber {
  void* stack_pointer = nullptr;
  State state;
  dim3 index;
  uint64_t offer;
};

Fiber fibers[kMaxThreads];
Fiber* current;
void* scheduler_stack;
const Body* running_kernel;
uint64_t met_values[kLanes];
void (*before_each_kernel)();

void wait(State state) {
  current->state = state;
  emulator_switch(&current->stack_pointer, scheduler_stack);
}

[[noreturn]] void fiber_main() {
  for (;;) {
    (*running_kernel)();
    wait(State::kDone);
  }
}

void resume(Fiber& fiber) {
  if (!fiber.stack_pointer) {
    // Six registers to pop and an address to return to, leaving the stack aligned as after a call.
    void** const frame = static_cast<void**>(calloc(kStackWords, sizeof(void*))) + kStackWords - 8;
    frame[6] = reinterpret_cast<void*>(fiber_main);
    fiber.stack_pointer = frame;
  }
  current = &fiber;
  threadIdx = fiber.index;
  emulator_switch(&scheduler_stack, fiber.stack_pointer);
}

std::vector<int> sequence(int count, Order order) {
  static std::minstd_rand random;
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (order == Order::kBackward) std::reverse(numbers.begin(), numbers.end());
  if (order == Order::kShuffled) std::shuffle(numbers.begin(), numbers.end(), random);
  return numbers;
}

// Until every lane has finished or waits at the block's barrier.
void run_warp(Fiber* warp, const std::vector<int>& lanes) {
  for (;;) {
    int meeting = 0;
    for (int lane : lanes) {
      if (warp[lane].state == State::kReady) resume(warp[lane]);
      meeting += warp[lane].state == State::kAtWarp;
    }
    if (meeting == 0) return;
    if (meeting != kLanes) die("only part of a warp reached a shuffle, a vote or __syncwarp");
    for (int lane = 0; lane < kLanes; ++lane) {
      met_values[lane] = warp[lane].offer;
      warp[lane].state = State::kReady;
    }
  }
}

int64_t run_block(int threads, Order order) {
  const std::vector<int> lanes = sequence(kLanes, order), warps = sequence(threads / kLanes, order);
  int64_t barriers = -1;
  for (int waiting = threads; waiting > 0; ++barriers) {
    if (waiting != threads) die("only part of a block reached __syncthreads");
    for (int i = 0; i < threads; ++i) fibers[i].state = State::kReady;
    for (int warp : warps) run_warp(fibers + warp * kLanes, lanes);
    waiting = 0;
    for (int i = 0; i < threads; ++i) waiting += fibers[i].state == State::kAtBarrier;
  }
  return barriers;
}

}  // namespace

void die(const char* reason) {
  fprintf(stderr, "emulator: %s\n", reason);
  abort();
}

// Lets a test stand in for another stream that writes to an op's input. Null ends that.
extern "C" void safeops_before_each_kernel(void (*action)()) { before_each_kernel = action; }

int64_t run_grid(dim3 grid, dim3 block, Order order, Body kernel) {
  const int threads = static_cast<int>(block.x * block.y);
  if (threads % kLanes != 0 || block.z * grid.y * grid.z != 1)
    die("this launch shape is not emulated");
  if (before_each_kernel) before_each_kernel();
  gridDim = grid;
  blockDim = block;
  running_kernel = &kernel;
  for (int i = 0; i < threads; ++i) fibers[i].index = {i % block.x, i / block.x, 0};
  int64_t barriers = 0;
  for (int index : sequence(static_cast<int>(grid.x), order)) {
    blockIdx = {static_cast<unsigned>(index), 0, 0};
    barriers += run_block(threads, order);
  }
  return barriers;
}

int lane() { return static_cast<int>(current - fibers) % kLanes; }

const uint64_t* meet_warp(unsigned mask, uint64_t value) {
  if (mask != ~0u) die("partial warp masks are not emulated");
  current->offer = value;
  wait(State::kAtWarp);
  return met_values;
}

}  // namespace emulator

void __syncthreads() { emulator::wait(emulator::State::kAtBarrier); }

// The same for every lane, and run very often, so spared the sanitizers.
__attribute__((no_sanitize("address", "undefined"))) unsigned __ballot_sync(unsigned mask,
                                                                            bool vote) {
  const uint64_t* votes = emulator::meet_warp(mask, vote);
  unsigned word = 0;
  for (int lane = 0; lane < emulator::kLanes; ++lane)
    word |= static_cast<unsigned>(votes[lane]) << lane;
  return word;
}
