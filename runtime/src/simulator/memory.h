// The memory that a kernel sees, and the checks of each access.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "async_proxy.h"
#include "banks.h"
#include "shadow.h"

namespace sporec::simulator {

// A kernel's pointers are not the host's. Their high bits number a region, so a pointer that
// strays from its buffer does not reach another. Region 0 is shared memory.
using Address = uint64_t;
constexpr int kRegionShift = 48;
constexpr Address kSharedStart = 1024;

struct Buffer {
  uint8_t *data;
  size_t bytes;
  bool may_be_written;
};

// As in plan.py, with the swizzle of 128 bytes.
struct TensorMap {
  size_t buffer, offset, element_bytes;
  std::vector<size_t> sizes, strides, box;
};

class Memory {
 public:
  // Returns the addresses of the buffers, and then of the maps.
  std::vector<Address> start_launch(const std::vector<Buffer> &buffers,
                                    const std::vector<TensorMap> &maps, size_t shared_bytes,
                                    uint32_t blocks, uint32_t threads);
  void start_block(uint32_t block);
  void pass_barrier();
  void pass_group_barrier(uint32_t group);

  // The map at an address, and where its tensor starts.
  std::pair<const TensorMap &, Address> tensor_map(Address address) const;

  // The address of a constant table or of a thread's own array.
  Address address_of(uint8_t *begin, uint8_t *end, bool is_constant);

  // These check an access, and return where it lies on the host.
  template <Use kUse>
  uint8_t *shared(Address address, Site site, uint32_t thread) {
    const size_t offset = address - kSharedStart;
    check_place(kUse, address, offset, shared_.size(), site);
    check_order<kUse>(shared_uses_, offset, address, site, "thread", thread);
    if (has_groups_)
      check_order<kUse == Use::Read || kUse == Use::ReadByWarp ? Use::Read : Use::Write>(
          group_uses_, offset, address, site, "warpgroup", thread / kGroupThreads);
    if (proxy.is_used())
      if (auto problem = proxy.access(offset, kUse != Use::Read && kUse != Use::ReadByWarp, thread))
        fail_at(kUse, address, site, problem);
    if (kUse != Use::EndCopy && banks) banks->note(site, thread % kLanes, offset);
    return shared_.data() + offset;
  }

  template <Use kUse>
  uint8_t *global(Address address, Site site, uint32_t thread) {
    const size_t number = region_number(address);
    if (number == 0 || number > regions_.size()) fail_at(kUse, address, site, "is not global");
    const Region &region = regions_[number - 1];
    const size_t offset = address - region.start;
    check_place(kUse, address, offset, region.bytes, site);
    if (kUse == Use::Write && region.is_constant) fail_at(kUse, address, site, "is not allowed");
    if (region.shadow) {
      check_order<kUse>(thread_uses_, *region.shadow + offset, address, site, "thread", thread);
      check_order<kUse>(block_uses_, *region.shadow + offset, address, site, "block", block_);
    }
    return region.data + offset;
  }

  template <Use kUse>
  uint8_t *generic(Address address, Site site, uint32_t thread) {
    return region_number(address) == 0 ? shared<kUse>(address, site, thread)
                                       : global<kUse>(address, site, thread);
  }

  // A line of shared memory for TMA or wgmma, unless `check(offset)` gives a problem.
  template <typename Check>
  uint8_t *line(Use use, Address address, Check check) {
    const Site site{AsyncProxy::kLineBytes, AsyncProxy::kLineBytes, 0};
    check_place(use, address, address - kSharedStart, shared_.size(), site);
    if (const char *problem = check(address - kSharedStart)) fail_at(use, address, site, problem);
    return shared_.data() + (address - kSharedStart);
  }

  AsyncProxy proxy;
  std::optional<Banks> banks;

 private:
  struct Region {
    Address start;
    uint8_t *data;
    size_t bytes;
    bool is_constant;
    std::optional<size_t> shadow;  // its offset there, if the kernel may write any of it
  };

  // The nearest, since an offset may be negative.
  static size_t region_number(Address address) {
    return (address + (Address{1} << (kRegionShift - 1))) >> kRegionShift;
  }

  void check_place(Use use, Address address, size_t offset, size_t bytes, Site site) const {
    if (offset > bytes || site.bytes > bytes - offset)
      fail_at(use, address, site, "is outside its ", bytes, " bytes");
    if (address & (site.alignment - 1))
      fail_at(use, address, site, "is not aligned to ", site.alignment, " bytes");
  }

  Address add_region(uint8_t *data, size_t bytes, size_t low_bits);
  void place_shadows(const std::vector<Buffer> &buffers);
  std::string describe(Use use, Address address, Site site) const;

  template <typename... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void fail_at(Use use, Address address, Site site,
                                                      Parts... problem) const {
    fail(describe(use, address, site), " ", problem...);
  }

  template <Use kUse>
  void check_order(Shadow &shadow, size_t offset, Address address, Site site, const char *actor,
                   uint32_t number) {
    if (const auto other = shadow.note<kUse>(offset, site.bytes, number))
      fail_race(kUse, address, site, shadow, other, actor);
  }

  [[noreturn, gnu::cold, gnu::noinline]] void fail_race(Use use, Address address, Site site,
                                                        const Shadow &shadow, Shadow::State other,
                                                        const char *actor) const;

  std::vector<uint8_t> shared_;
  std::vector<Region> regions_;  // the buffers, the maps, and then the arrays
  const std::vector<TensorMap> *maps_;
  std::unordered_map<uint8_t *, Address> arrays_;
  size_t buffers_ = 0;
  uint32_t block_ = 0, threads_ = 0;
  Shadow shared_uses_, thread_uses_, block_uses_;

  // A warpgroup's barrier orders its own threads, so their uses become the warpgroup's.
  Shadow group_uses_;
  bool has_groups_ = false;
};

}  // namespace sporec::simulator
