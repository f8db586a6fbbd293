#include "launch.h"

#include <chrono>

#include "hooks.h"

namespace sporec::simulator {
namespace {

constexpr std::string_view kHookPrefix = "simulated.";
constexpr size_t kMostSharedBytes = 227 << 10;  // on sm_90
constexpr auto kBetweenPauses = std::chrono::milliseconds(30);

uintptr_t hook_or_provided(std::string_view name) {
  static const Hooks hooks = [] {
    Hooks all = basic_hooks();
    all.merge(tensor_core_hooks());
    all.merge(warpgroup_hooks());
    return all;
  }();
  if (name.substr(0, kHookPrefix.size()) == kHookPrefix)
    if (const auto found = hooks.find(name.substr(kHookPrefix.size())); found != hooks.end())
      return found->second;
  return provided_symbol(name);
}

}  // namespace

SimulatedKernel::SimulatedKernel(const Kernel &kernel, size_t threads,
                                 std::vector<size_t> buffer_bytes, std::vector<TensorMap> maps)
    : code_({kernel}, hook_or_provided),
      blocks_(kernel.items),
      threads_(threads),
      shared_bytes_(kernel.scratch_bytes),
      buffer_bytes_(std::move(buffer_bytes)),
      maps_(std::move(maps)) {
  const auto limit = [&](size_t count, size_t least, size_t most, const char *what) {
    if (count < least || count > most)
      refuse("kernel '", kernel.symbol, "' has ", count, what, ", not ", least, " to ", most);
  };
  limit(threads_, 1, Block::kMostThreads, " threads");
  limit(blocks_, 0, Shadow::kMostActors, " blocks");
  limit(shared_bytes_, 0, kMostSharedBytes, " bytes of shared memory");
  for (const TensorMap &map : maps_) {
    const size_t rank = map.strides.size() + 1;
    if (map.buffer >= buffer_bytes_.size() || map.sizes.size() != rank || map.box.size() != rank ||
        map.box[0] * map.element_bytes != AsyncProxy::kLineBytes)
      refuse("kernel '", kernel.symbol, "' has a tensor map that the simulator lacks");
  }
}

std::array<Banks::Count, 2> SimulatedKernel::run(const std::vector<uintptr_t> &addresses,
                                                 bool counts_conflicts,
                                                 const std::function<void()> &pause) const {
  if (addresses.size() != buffer_bytes_.size())
    refuse("the kernel takes ", buffer_bytes_.size(), " buffers, not ", addresses.size());
  const auto untyped = reinterpret_cast<void (*)()>(code_.function(0));
  const Entry entry = reinterpret_cast<Entry (*)()>(untyped)();
  std::vector<Buffer> buffers;
  for (size_t i = 0; i < addresses.size(); ++i)
    buffers.push_back({reinterpret_cast<uint8_t *>(addresses[i]), buffer_bytes_[i],
                       bool(entry.written >> std::min<size_t>(i, 63) & 1)});

  // Stacks and shadows are kept, to spare their page faults. A pause may launch another kernel.
  static thread_local std::unique_ptr<Block> spare;
  std::unique_ptr<Block> block = spare ? std::move(spare) : std::make_unique<Block>();
  Memory &memory = block->memory;
  const auto arguments = memory.start_launch(buffers, maps_, shared_bytes_, blocks_, threads_);
  memory.banks = counts_conflicts ? std::optional(Banks()) : std::nullopt;
  auto paused = std::chrono::steady_clock::now();
  for (size_t index = 0; index < blocks_; ++index) {
    if (std::chrono::steady_clock::now() > paused + kBetweenPauses) {
      pause();
      paused = std::chrono::steady_clock::now();
    }
    block->run(entry.function, arguments.data(), index, blocks_, threads_);
  }
  spare = std::move(block);
  return memory.banks.value_or(Banks()).counts;
}

}  // namespace sporec::simulator
