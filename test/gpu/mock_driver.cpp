// A libcuda.so.1 with no card behind it. It checks each call against the rules of NVIDIA's manual,
// and aborts on a breach. Device addresses are unreadable, and a stream's work is done only when
// something waits for it, so a missing wait gives wrong values. It knows check_driver.py's kernels.
//
// MOCK_INIT, MOCK_VERSION, MOCK_CARDS, MOCK_CAPABILITY, MOCK_MEGABYTES and MOCK_LAUNCH set what it
// reports. `mock_calls` tells how often a function that needs a context has been called.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#define REQUIRE(x) ((x) ? (void)0 : (fprintf(stderr, "mock: %s: %s\n", __func__, #x), abort()))
#define IN_CONTEXT                        \
  std::lock_guard<std::mutex> held(lock); \
  ++calls[__func__];                      \
  REQUIRE(depth > 0);                     \
  if (fault) return fault

namespace mock {

using Address = uint64_t;
struct Function {
  std::string text, name;
  unsigned shared = 48 << 10;
};
struct Node {
  Function *function;
  unsigned grid[3], block[3], shared;
  void **parameters, **extra, *kernel, *context;
};
struct Launch {
  Function *function;
  size_t threads;
  std::vector<Address> buffers;
};
using Graph = std::vector<Launch>;
struct Event {
  size_t position = 0;  // in the stream
};

void *const kContext = reinterpret_cast<void *>(0xC0), *const kStream =
                                                           reinterpret_cast<void *>(0x50);
std::mutex lock;
thread_local int depth = 0;
int fault = 0;
size_t done = 0, allocated = 0;
Address next_address = 0x1000;
std::map<std::string, int> calls;
std::map<Address, std::vector<char>> memory;
std::map<char *, size_t> pinned;
std::set<void *> alive;
std::deque<std::function<void()>> stream;

int setting(const char *name, int otherwise) {
  return getenv(name) ? atoi(getenv(name)) : otherwise;
}

char *find(Address address, size_t size) {
  auto block = memory.upper_bound(address);
  if (block == memory.begin()) return nullptr;
  const size_t offset = address - (--block)->first;
  return offset + size <= block->second.size() ? block->second.data() + offset : nullptr;
}

bool is_pinned(char *address, size_t size) {
  for (auto [start, length] : pinned)
    if (start <= address && address + size <= start + length) return true;
  return false;
}

int run_until(size_t position) {
  for (; done < position && !fault; ++done) {
    stream.front()();
    stream.pop_front();
  }
  return fault;
}

size_t end_of_stream() { return done + stream.size(); }

template <class T>
int created(T **handle, T value) {
  alive.insert(*handle = new T(value));
  return 0;
}

int destroyed(void *handle) {
  REQUIRE(alive.erase(handle));
  return 0;
}

Launch checked(const Node &node) {
  REQUIRE(alive.count(node.function) && node.shared <= node.function->shared);
  REQUIRE(node.grid[0] > 0 && node.block[0] > 0 && node.block[0] <= 1024);
  REQUIRE(node.grid[1] * node.grid[2] * node.block[1] * node.block[2] == 1);
  REQUIRE(!node.extra && !node.kernel);
  Launch launch{node.function, size_t(node.grid[0]) * node.block[0], {}};
  for (int i = 0; i < 2; ++i) {
    launch.buffers.push_back(*static_cast<Address *>(node.parameters[i]));
    REQUIRE(launch.buffers[i] % 16 == 0);
  }
  if (node.function->name == "through_tma")  // it reads through its map
    launch.buffers[0] = *static_cast<Address *>(node.parameters[2]);
  return launch;
}

void submit(const Launch &launch) {
  stream.push_back([launch] {
    REQUIRE(alive.count(launch.function));
    auto *from = reinterpret_cast<float *>(find(launch.buffers[0], 4 * launch.threads));
    auto *to = reinterpret_cast<float *>(find(launch.buffers[1], 4 * launch.threads));
    REQUIRE(from && to);
    for (size_t i = 0; i < launch.threads; ++i) {
      if (launch.function->name == "fail_if_negative" && from[i] < 0) fault = 700;
      to[i] = from[i] + 1;
    }
  });
}

extern "C" {

int cuInit(unsigned flags) { return flags ? 1 : setting("MOCK_INIT", 0); }
int cuDriverGetVersion(int *version) { return *version = setting("MOCK_VERSION", 13000), 0; }
int cuDeviceGetCount(int *count) { return *count = setting("MOCK_CARDS", 1), 0; }
int cuDeviceGet(int *device, int at) {
  return *device = at, at < setting("MOCK_CARDS", 1) ? 0 : 101;
}
int cuDeviceGetName(char *name, int size, int) { return snprintf(name, size, "Mock Card"), 0; }
int cuDeviceGetAttribute(int *value, int attribute, int) {
  const int capability = setting("MOCK_CAPABILITY", 90);
  const int shared = capability == 90 || capability == 100 ? 227 : 99;
  *value =
      std::map<int, int>{
          {13, 1500000}, {16, 100}, {75, capability / 10}, {76, capability % 10}, {97, shared << 10},
      }
          .at(attribute);
  return 0;
}
int cuDevicePrimaryCtxRetain(void **context, int) { return *context = kContext, 0; }
int cuCtxPushCurrent_v2(void *context) { return REQUIRE(context == kContext), ++depth, 0; }
int cuCtxPopCurrent_v2(void **context) { return REQUIRE(depth-- > 0), *context = kContext, 0; }
int cuCtxSynchronize() {
  IN_CONTEXT;
  return run_until(end_of_stream());
}

int cuStreamCreate(void **made, unsigned flags) {
  IN_CONTEXT;
  return REQUIRE(flags == 1), *made = kStream, 0;
}
int cuStreamSynchronize(void *given) {
  IN_CONTEXT;
  return REQUIRE(given == kStream), run_until(end_of_stream());
}
int cuStreamWaitEvent(void *given, Event *event, unsigned flags) {
  IN_CONTEXT;
  REQUIRE(given && given != kStream && alive.count(event) && event->position == end_of_stream() &&
          !flags);
  return 0;
}
int cuEventCreate(Event **event, unsigned flags) {
  IN_CONTEXT;
  return REQUIRE(!flags), created(event, {});
}
int cuEventDestroy_v2(Event *event) {
  IN_CONTEXT;
  return destroyed(event);
}
int cuEventRecord(Event *event, void *given) {
  IN_CONTEXT;
  REQUIRE(alive.count(event) && given == kStream);
  return event->position = end_of_stream(), 0;
}
int cuEventSynchronize(Event *event) {
  IN_CONTEXT;
  return REQUIRE(alive.count(event)), run_until(event->position);
}
int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
  IN_CONTEXT;
  REQUIRE(alive.count(start) && alive.count(end));
  return *milliseconds = (end->position - start->position) * 0.25f, end->position > done ? 600 : 0;
}

int cuMemAlloc_v2(Address *address, size_t size) {
  IN_CONTEXT;
  REQUIRE(size > 0);
  if (allocated + size > size_t(setting("MOCK_MEGABYTES", 1024)) << 20) return 2;
  memory[ *address = next_address + (1ull << 62)].assign(size, char(0xFF));
  return allocated += size, next_address += (size + 511) / 256 * 256, 0;
}
int cuMemFree_v2(Address address) {
  IN_CONTEXT;
  allocated -= memory.at(address).size();
  return memory.erase(address), 0;
}
int cuMemHostAlloc(char **address, size_t size, unsigned) {
  IN_CONTEXT;
  return pinned[*address = static_cast<char *>(malloc(size))] = size, 0;
}
int copied(std::function<char *()> to, std::function<char *()> from, size_t size, void *given) {
  REQUIRE(given == kStream && size > 0 && to() && from());
  stream.push_back([=] { REQUIRE(to() && from()), memcpy(to(), from(), size); });
  return 0;
}
int cuMemcpyHtoDAsync_v2(Address to, char *from, size_t size, void *given) {
  IN_CONTEXT;
  REQUIRE(is_pinned(from, size));
  return copied([=] { return find(to, size); }, [=] { return from; }, size, given);
}
int cuMemcpyDtoHAsync_v2(char *to, Address from, size_t size, void *given) {
  IN_CONTEXT;
  REQUIRE(is_pinned(to, size));
  return copied([=] { return to; }, [=] { return find(from, size); }, size, given);
}
int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t size, void *given) {
  IN_CONTEXT;
  REQUIRE(to + size <= from || from + size <= to);
  return copied([=] { return find(to, size); }, [=] { return find(from, size); }, size, given);
}

int cuModuleLoadDataEx(Function **module, const char *text, unsigned count, int *options,
                       void **values) {
  IN_CONTEXT;
  REQUIRE(count == 2 && options[0] == 5 && options[1] == 6);
  if (strstr(text, ".entry")) return created(module, {text, ""});
  snprintf(static_cast<char *>(values[0]), unsigned(uintptr_t(values[1])), "ptxas fatal: no entry");
  return 218;
}
int cuModuleGetFunction(Function **function, Function *module, const char *name) {
  IN_CONTEXT;
  REQUIRE(alive.count(module));
  (*function = module)->name = name;
  return module->text.find(".entry " + module->name + "(") == std::string::npos ? 500 : 0;
}
int cuModuleUnload(Function *module) {
  IN_CONTEXT;
  return destroyed(module);
}
int cuFuncSetAttribute(Function *function, int attribute, int value) {
  IN_CONTEXT;
  REQUIRE(alive.count(function) && attribute == 8 && value <= 99 << 10);
  return function->shared = value, 0;
}
int cuLaunchKernel(Function *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                   unsigned by, unsigned bz, unsigned shared, void *given, void **parameters,
                   void **extra) {
  IN_CONTEXT;
  REQUIRE(given == kStream);
  if (const int refusal = setting("MOCK_LAUNCH", 0)) return refusal;
  return submit(checked({function, {gx, gy, gz}, {bx, by, bz}, shared, parameters, extra, {}, {}})),
         0;
}

// A map starts with its tensor's address.
int cuTensorMapEncodeTiled(Address *map, int type, unsigned rank, Address address,
                           const uint64_t *sizes, const uint64_t *strides, const unsigned *box,
                           const unsigned *steps, int interleave, int swizzle, int promotion,
                           int fill) {
  IN_CONTEXT;
  REQUIRE(type == 6 && rank == 2 && !interleave && swizzle == 3 && promotion <= 3 && !fill);
  REQUIRE(address % 16 == 0 && strides[0] % 16 == 0 && steps[0] == 1 && steps[1] == 1);
  REQUIRE(box[0] * 2 == 128 && box[1] > 0 && box[1] <= 256);
  REQUIRE(find(address, sizes[0] * 2 + (sizes[1] - 1) * strides[0]));
  return *map = address, 0;
}

// A node is its graph's address plus its position, and must follow just the node before it.
std::map<Graph *, Graph *> sources;
int cuGraphCreate(Graph **graph, unsigned flags) {
  IN_CONTEXT;
  return REQUIRE(!flags), created(graph, {});
}
int cuGraphDestroy(Graph *graph) {
  IN_CONTEXT;
  return destroyed(graph);
}
int cuGraphExecDestroy(Graph *ready) {
  IN_CONTEXT;
  return destroyed(ready);
}
int cuGraphAddKernelNode_v2(uintptr_t *node, Graph *graph, uintptr_t *before, size_t count,
                            Node *given) {
  IN_CONTEXT;
  REQUIRE(alive.count(graph));
  *node = uintptr_t(graph) + graph->size();
  REQUIRE(graph->empty() ? count == 0 : count == 1 && *before == *node - 1);
  return graph->push_back(checked(*given)), 0;
}
int cuGraphInstantiateWithFlags(Graph **ready, Graph *graph, unsigned long long flags) {
  IN_CONTEXT;
  REQUIRE(alive.count(graph) && !flags);
  return created(ready, *graph), sources[*ready] = graph, 0;
}
int cuGraphExecKernelNodeSetParams_v2(Graph *ready, uintptr_t node, Node *given) {
  IN_CONTEXT;
  REQUIRE(alive.count(ready) && alive.count(sources[ready]));
  return ready->at(node - uintptr_t(sources[ready])) = checked(*given), 0;
}
int cuGraphLaunch(Graph *ready, void *given) {
  IN_CONTEXT;
  REQUIRE(alive.count(ready) && given == kStream);
  for (const Launch &launch : *ready) submit(launch);
  return 0;
}

int cuGetProcAddress_v2(const char *name, void **function, int, uint64_t, int *) {
  void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = dlsym(self, (name + std::string("_v2")).c_str());
  if (!*function) *function = dlsym(self, name);
  return 0;
}

int mock_calls(const char *name) { return calls[name]; }

}  // extern "C"
}  // namespace mock
