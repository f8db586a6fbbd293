#include "engine.h"

#include <pthread.h>

#include <atomic>

#include "mapping.h"
#include "thread_pool.h"

namespace sporec {
namespace {

// Nothing here is freed at exit, when a daemon thread may still be in a run.
std::mutex turn;
Mapping &shared_arena = *new Mapping;
ThreadPool *pool = nullptr;
std::atomic<uint64_t> launches{0};

// A fork waits for its turn, so that the child inherits no half-finished launch.
const int fork_handlers = pthread_atfork([] { turn.lock(); }, [] { turn.unlock(); }, [] {
  if (pool) pool->forget_workers();
  turn.unlock();
});

}  // namespace

Engine::Engine(size_t arena_bytes, size_t scratch_bytes) : turn_(turn) {
  if (!pool) pool = new ThreadPool(thread_count());
  shared_arena.reserve(arena_bytes);
  pool->reserve_scratch(scratch_bytes);
}

uint8_t *Engine::arena() const { return shared_arena.data(); }

void Engine::launch(KernelFunction function, void *const *buffers, int64_t items) const {
  if (items == 0) return;
  pool->launch(function, buffers, items);
  launches.store(launch_count() + 1, std::memory_order_relaxed);  // one writer at a time
}

uint64_t launch_count() { return launches.load(std::memory_order_relaxed); }

}  // namespace sporec
