#include "engine.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "thread_pool.h"

namespace sporec {
namespace {

// Nothing here is freed at exit, when a daemon thread may still be in a run.
std::mutex next_in_line, turn;
std::vector<Mapping> &idle_arenas = *new std::vector<Mapping>;
size_t arena_count = 0;
ThreadPool *pool = nullptr;
std::atomic<uint64_t> launches{0};

void end_fork() {
  turn.unlock();
  next_in_line.unlock();
}

// A fork waits for its turn, so that the child inherits no half-finished launch.
const int fork_handlers = pthread_atfork([] { next_in_line.lock(), turn.lock(); }, end_fork, [] {
  if (pool) pool->forget_workers();
  end_fork();
});

}  // namespace

// Whoever waits holds `next_in_line`, so a loop that stands aside cannot take the turn right back.
void Engine::take_turn() {
  const std::lock_guard<std::mutex> waiting(next_in_line);
  turn.lock();
}

void Engine::end_turn() { turn.unlock(); }

Engine::Engine(size_t arena_bytes, size_t scratch_bytes) {
  if (!pool) pool = new ThreadPool(thread_count());
  pool->reserve_scratch(scratch_bytes);
  if (idle_arenas.empty()) {
    idle_arenas.reserve(++arena_count);  // so that the destructor never allocates
    idle_arenas.emplace_back();
  }
  idle_arenas.back().reserve(arena_bytes);
  arena_ = std::move(idle_arenas.back());
  idle_arenas.pop_back();
}

Engine::~Engine() { idle_arenas.push_back(std::move(arena_)); }

void Engine::launch(KernelFunction function, void *const *buffers, int64_t items) const {
  if (items == 0) return;
  pool->launch(function, buffers, items);
  launches.store(launch_count() + 1, std::memory_order_relaxed);  // one writer at a time
}

uint64_t launch_count() { return launches.load(std::memory_order_relaxed); }

}  // namespace sporec
