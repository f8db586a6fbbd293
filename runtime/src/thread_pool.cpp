#include "thread_pool.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <string_view>
#include <system_error>
#include <thread>

#include "error.h"
#include "host.h"

namespace sporec {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kSlicesPerThread = 63;
static_assert(kMaxThreads * kSlicesPerThread <= UINT16_MAX);

// Ranks share the machine. One that the launcher has bound to its share already has no more.
int cores_of_this_rank() {
  int ranks = 1;
  for (const char *name : {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"})
    if (const char *count = std::getenv(name)) ranks = std::max(std::atoi(count), ranks);
  const int usable = usable_cores();
  const bool is_bound = usable * ranks <= sysconf(_SC_NPROCESSORS_ONLN);
  const double cores = std::min<double>(is_bound ? usable : usable / ranks, cpu_quota() / ranks);
  return std::max<int>(std::ceil(cores), 1);
}

int configured_threads() {
  const char *variable = std::getenv("SPOREC_NUM_THREADS");
  if (!variable || !*variable) return std::min(cores_of_this_rank(), kMaxThreads);
  const std::string_view text = variable;
  int count = 0;
  const char *end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > kMaxThreads)
    refuse("SPOREC_NUM_THREADS must be a whole number from 1 to ", kMaxThreads, ", not '", text,
           "'");
  return count;
}

// Leaves the process's signals to its own threads, but not the faults of this one.
void block_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPROF}) sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

int thread_count() {
  static const int count = configured_threads();
  return count;
}

ThreadPool::ThreadPool(int threads)
    : threads_(threads), patience_{threads <= usable_cores(), threads <= cpu_quota()} {}

void ThreadPool::reserve_scratch(size_t bytes) {
  if (bytes <= scratch_bytes_) return;
  for (Thread &thread : threads_) thread.scratch.reserve(bytes);
  scratch_bytes_ = bytes;
}

void ThreadPool::launch(KernelFunction function, void *const *buffers, int64_t items) {
  const int threads = threads_.size();
  if (items == 1 || threads == 1) return function(buffers, 0, items, threads_[0].scratch.data());
  if (started_ < threads) start_workers();

  const int slices = std::min<int64_t>(items, threads * kSlicesPerThread);
  const int sharers = std::min(slices, threads);
  job_ = {function, buffers, items, slices};
  unfinished_slices_.store(slices, std::memory_order_relaxed);
  for (int i = sharers - 1; i >= 0; --i) {
    const auto bound = [&](int thread) { return static_cast<uint16_t>(slices * thread / sharers); };
    threads_[i].share = Slices{bound(i), bound(i + 1)};
    threads_[i].waiter.wake();
  }
  work(0);
  caller_.wait_until([this] { return unfinished_slices_ == 0; }, patience_);
}

// items * slice / slices, without overflow.
int64_t ThreadPool::Job::first_item(int64_t slice) const {
  return items / slices * slice + items % slices * slice / slices;
}

void ThreadPool::start_workers() {
  try {
    for (; started_ < static_cast<int>(threads_.size()); ++started_)
      std::thread(&ThreadPool::serve, this, started_).detach();
  } catch (const std::system_error &error) {
    throw std::system_error(
        error.code(), join("cannot start ", threads_.size(), " threads (see SPOREC_NUM_THREADS)"));
  }
}

void ThreadPool::serve(int self) {
  block_signals();
  pthread_setname_np(pthread_self(), "sporec-worker");
  Thread &thread = threads_[self];
  for (;;) {
    thread.waiter.wait_until([&] { return thread.share.load().size() > 0; }, patience_);
    work(self);
  }
}

void ThreadPool::work(int self) {
  const int threads = threads_.size();
  drain(self, self);
  // If its own share fills again, a new launch has begun, and that share comes first.
  for (int step = 1; step < threads && threads_[self].share.load().size() == 0; ++step)
    drain(self, (self + step) % threads);
}

// Takes half of what is left each time: few calls, and yet an even finish.
void ThreadPool::drain(int self, int owner) {
  std::atomic<Slices> &share = threads_[owner].share;
  int done = 0;
  for (Slices left = share; left.size() > 0;) {
    const int half = (left.size() + 1) / 2;
    const uint16_t cut = self == owner ? left.begin + half : left.end - half;
    const Slices front{left.begin, cut}, back{cut, left.end};
    const Slices taken = self == owner ? front : back, rest = self == owner ? back : front;
    if (!share.compare_exchange_weak(left, rest)) continue;
    job_.function(job_.buffers, job_.first_item(taken.begin), job_.first_item(taken.end),
                  threads_[self].scratch.data());
    done += half;
    left = share;
  }
  if (done > 0 && (unfinished_slices_ -= done) == 0) caller_.wake();
}

}  // namespace sporec
