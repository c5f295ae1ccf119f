// The thread pool behind parallel_for. It is a small pool of our own rather than OpenMP, because
// Paddle loads two OpenMP runtimes and pins them to one thread, and because a process forked after
// an OpenMP parallel region, such as a DataLoader worker, hangs in its next one.
#include "safeops/cpu/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "safeops/base/error.h"
#include "safeops/base/portable.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kMaxThreads = 1024;
// Measured: below twice this, waking a second thread costs more than it saves. Inside a model the
// threads are usually asleep.
constexpr int64_t kBytesPerWorker = 384 << 10;
// Several pieces per worker even out late starts and uneven work.
constexpr int kPiecesPerWorker = 16;
// How long an idle thread spins before it sleeps: long enough to bridge the passes of one op
// without a sleep and a wake-up.
constexpr std::chrono::microseconds kSpinTime{100};

// One call of parallel_for. Each worker starts on a share of the range of its own, and then steals
// from the others. That keeps its reads sequential and its cache warm from op to op, and two
// threads seldom fault in the same huge page.
class Job {
 public:
  using Body = FunctionRef<void(int64_t, int64_t, int)>;

  Job(Body body, int64_t count, int workers)
      : helpers_wanted(workers - 1),
        body_(body),
        piece_(ceil_div(count, workers * kPiecesPerWorker)),
        share_count_(min_of(workers, kMaxShares)) {
    const int64_t share = ceil_div(count, share_count_);
    for (int i = 0; i < share_count_; ++i) {
      shares_[i].next.store(i * share, std::memory_order_relaxed);
      shares_[i].end = min_of((i + 1) * share, count);
    }
  }

  void work(int worker) {
    for (int i = 0; i < share_count_; ++i) {
      auto& [next, end] = shares_[(worker + i) % share_count_];
      while (next.load(std::memory_order_relaxed) < end) {
        const int64_t begin = next.fetch_add(piece_, std::memory_order_relaxed);
        if (begin < end) body_(begin, min_of(begin + piece_, end), worker);
      }
    }
  }

  int helpers_wanted;  // guarded by the pool's mutex
  std::atomic<int> helpers{0};

 private:
  static constexpr int kMaxShares = 64;

  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  Body body_;
  int64_t piece_;
  int share_count_;
  Share shares_[kMaxShares];
};

class Pool {
 public:
  void run(Job& job) {
    if (busy_.exchange(true, std::memory_order_acquire)) return job.work(0);
    const int wanted = job.helpers_wanted;
    grow(wanted);
    post(&job);
    for (int i = 0; i < wanted; ++i) posted_.notify_one();
    job.work(0);
    // A helper that has not joined by now is not waited for.
    post(nullptr);
    while (job.helpers.load(std::memory_order_acquire) > 0) std::this_thread::yield();
    busy_.store(false, std::memory_order_release);
  }

 private:
  void grow(int wanted) {
    try {
      for (; threads_ < wanted; ++threads_) std::thread([this] { help(); }).detach();
    } catch (const std::exception&) {
      // At the system's thread limit the threads that exist do the work.
    }
  }

  void post(Job* job) {
    const std::lock_guard lock(mutex_);
    job_ = job;
    if (job) generation_.fetch_add(1, std::memory_order_relaxed);
  }

  [[noreturn]] void help() {
    using Clock = std::chrono::steady_clock;
    uint64_t seen = 0;
    const auto has_news = [&] { return generation_.load(std::memory_order_relaxed) != seen; };
    for (;;) {
      for (const auto end = Clock::now() + kSpinTime; !has_news() && Clock::now() < end;) {
        std::this_thread::yield();
      }
      std::unique_lock lock(mutex_);
      // A timed wait, because libstdc++ 12 gave the plain one a symbol that older copies lack.
      while (!posted_.wait_for(lock, std::chrono::hours(1), has_news)) continue;
      seen = generation_.load(std::memory_order_relaxed);
      Job* const job = job_;
      if (!job || job->helpers_wanted == 0) continue;
      const int worker = job->helpers_wanted--;
      job->helpers.fetch_add(1, std::memory_order_relaxed);
      lock.unlock();
      job->work(worker);
      job->helpers.fetch_sub(1, std::memory_order_release);
    }
  }

  std::atomic<bool> busy_{false};
  int threads_ = 0;  // guarded by busy_
  std::mutex mutex_;
  std::condition_variable posted_;
  Job* job_ = nullptr;
  std::atomic<uint64_t> generation_{0};
};

// The pool is never destroyed, because its threads outlive static destructors. A forked child has
// none of those threads and may inherit a locked mutex, so it starts with a new pool.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { new (pool) Pool; });
  return new Pool;
}();

std::atomic<int> thread_limit{static_cast<int>(std::max(1u, std::thread::hardware_concurrency()))};

}  // namespace

int num_threads() { return thread_limit.load(std::memory_order_relaxed); }

void set_num_threads(int64_t count) {
  require(count >= 1 && count <= kMaxThreads, "count must lie in [1, ", kMaxThreads, "], got ",
          count);
  thread_limit.store(static_cast<int>(count), std::memory_order_relaxed);
}

int workers_for(int64_t bytes) {
  return static_cast<int>(std::clamp<int64_t>(bytes / kBytesPerWorker, 1, num_threads()));
}

void parallel_for(int64_t count, int workers, FunctionRef<void(int64_t, int64_t, int)> body) {
  if (count == 0) return;
  if (count == 1 || workers == 1) return body(0, count, 0);
  workers = static_cast<int>(min_of<int64_t>(workers, count));
  Job job(body, count, workers);
  pool->run(job);
}

}  // namespace safeops::cpu
