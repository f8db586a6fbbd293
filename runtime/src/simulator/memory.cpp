#include "memory.h"

#include <algorithm>
#include <numeric>

#include "../mapping.h"

namespace sporec::simulator {

constexpr size_t kBufferAlignment = 16, kMostRegions = (1 << (64 - kRegionShift)) - 1;

std::vector<Address> Memory::start_launch(const std::vector<Buffer> &buffers,
                                          const std::vector<TensorMap> &maps, size_t shared_bytes,
                                          uint32_t blocks, uint32_t threads) {
  regions_.clear();
  arrays_.clear();
  buffers_ = buffers.size();
  threads_ = threads;
  shared_.resize(shared_bytes);
  shared_uses_.reserve(shared_bytes);
  group_uses_.reserve(shared_bytes);
  std::vector<Address> addresses;
  for (const Buffer &buffer : buffers) {
    // A buffer has no more alignment than is promised, and less if the caller gave it less.
    const size_t excess = reinterpret_cast<uintptr_t>(buffer.data) % kBufferAlignment;
    addresses.push_back(add_region(buffer.data, buffer.bytes, kBufferAlignment + excess));
  }
  maps_ = &maps;
  for (size_t i = 0; i < maps.size(); ++i) addresses.push_back(add_region(nullptr, 0, 0));
  place_shadows(buffers);
  block_uses_.start_period(blocks);
  return addresses;
}

Address Memory::add_region(uint8_t *data, size_t bytes, size_t low_bits) {
  if (regions_.size() == kMostRegions) fail("the kernel has too many buffers and arrays");
  const Address start = (Address{regions_.size() + 1} << kRegionShift) + low_bits;
  regions_.push_back({start, data, bytes, false, std::nullopt});
  return start;
}

// Buffers that overlap share their shadow, so a result that overwrites an argument is checked.
void Memory::place_shadows(const std::vector<Buffer> &buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return buffers[a].data < buffers[b].data; });
  size_t used = 0;
  for (auto first = order.begin(), last = first; first != order.end(); first = last) {
    uint8_t *const begin = buffers[*first].data, *end = begin;
    bool may_be_written = false;
    do {
      end = std::max(end, buffers[*last].data + buffers[*last].bytes);
      may_be_written |= buffers[*last].may_be_written;
    } while (++last != order.end() && buffers[*last].data < end);
    if (!may_be_written) continue;
    for (auto i = first; i != last; ++i) regions_[*i].shadow = used + (buffers[*i].data - begin);
    used += round_up(end - begin, kBufferAlignment);
  }
  thread_uses_.reserve(used);
  block_uses_.reserve(used);
}

void Memory::start_block(uint32_t block) {
  block_ = block;
  std::fill(shared_.begin(), shared_.end(), kPoison);
  shared_uses_.clear(shared_.size());  // of the copies that nobody waited for
  proxy.start_block(shared_.size(), threads_);
  pass_barrier();
}

void Memory::pass_barrier() {
  shared_uses_.start_period(threads_);
  thread_uses_.start_period(threads_);
  has_groups_ = false;
  proxy.share_knowledge(0, threads_);
}

void Memory::pass_group_barrier(uint32_t group) {
  if (!std::exchange(has_groups_, true)) group_uses_.start_period(threads_ / kGroupThreads + 1);
  shared_uses_.hand_over(group_uses_, shared_.size(), kGroupThreads, group);
  proxy.share_knowledge(group * kGroupThreads, kGroupThreads);
}

std::pair<const TensorMap &, Address> Memory::tensor_map(Address address) const {
  const size_t number = region_number(address) - buffers_ - 1;
  if (number >= maps_->size() || address != regions_[buffers_ + number].start)
    fail("a TMA load is given no tensor map");
  const TensorMap &map = (*maps_)[number];
  return {map, regions_[map.buffer].start + map.offset};
}

Address Memory::address_of(uint8_t *begin, uint8_t *end, bool is_constant) {
  Address &address = arrays_[begin];
  if (!address) address = add_region(begin, 0, reinterpret_cast<uintptr_t>(begin) % 1024);
  Region &region = regions_[region_number(address) - 1];
  region.bytes = end - begin;  // each time, since another array may take a stack's bytes
  region.is_constant = is_constant;
  return address;
}

void Memory::fail_race(Use use, Address address, Site site, const Shadow &shadow,
                       Shadow::State other, const char *actor) const {
  fail_at(use, address, site, "races with ", shadow.describe(other, actor));
}

std::string Memory::describe(Use use, Address address, Site site) const {
  const char *verb = use == Use::Read || use == Use::ReadByWarp ? "a read" : "a write";
  const size_t number = region_number(address);
  if (number > regions_.size()) return join(verb, " through a wild pointer");
  const auto offset = int64_t(address - (number ? regions_[number - 1].start : kSharedStart));
  const std::string region = number == 0          ? "shared memory"
                             : number <= buffers_ ? join("buffer ", number - 1)
                                                  : "a table or local array";
  return join(verb, " of ", site.bytes, " bytes at offset ", offset, " of ", region);
}

}  // namespace sporec::simulator
