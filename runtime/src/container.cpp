#include "container.h"

#include <algorithm>
#include <cstring>
#include <future>

#include "error.h"
#include "plan.h"
#include "thread_pool.h"

// From zlib, which every system has, though not always with its header.
extern "C" unsigned long crc32_z(unsigned long start, const void *bytes, size_t size);
extern "C" unsigned long crc32_combine(unsigned long first, unsigned long second, long second_size);

namespace sporec {
namespace {

constexpr std::string_view kMagic = "\x89SPX\r\n\x1a\n";
constexpr uint32_t kNewestVersion = 5;
constexpr size_t kLeastBytesForAThread = 4 << 20;

struct __attribute__((packed)) Header {
  char magic[kMagic.size()];
  uint32_t version;
  uint64_t file_size, metadata_size;
};

// `start` is the beginning of the file, or all of it.
Header checked_header(std::string_view start, size_t file_size) {
  if (start.empty() || kMagic.substr(0, start.size()) != start.substr(0, kMagic.size()))
    refuse("not a .spx file");
  Header header;
  if (start.size() < sizeof header) refuse("the file is truncated within its header");
  std::memcpy(&header, start.data(), sizeof header);
  const uint64_t version = header.version, stated_size = header.file_size;
  if (version > kNewestVersion)
    refuse<Unsupported>("the file has format version ", version, ", but this runtime reads 1 to ",
                        kNewestVersion, "; it needs a newer sporec");
  if (version == 0) refuse("the file is damaged: it has format version 0");
  if (stated_size != file_size)
    refuse("the file is ", file_size < stated_size ? "truncated" : "damaged", ": it has ",
           file_size, " bytes, not ", stated_size);
  return header;
}

// So that a large foreign file is refused without being read.
Descriptor with_good_header(Descriptor file) {
  const size_t size = file.size();
  char start[sizeof(Header)];
  checked_header({start, file.read(start, sizeof start)}, size);
  return file;
}

std::string_view after(std::string_view bytes, size_t offset) {
  return bytes.substr(std::min(offset, bytes.size()));
}

// It is most of a load's time, so threads share it.
unsigned long checksum_of(std::string_view bytes, size_t threads) {
  if (threads < 2 || bytes.size() < 2 * kLeastBytesForAThread)
    return crc32_z(0, bytes.data(), bytes.size());
  const size_t others = threads / 2, cut = bytes.size() / threads * others;
  auto first = std::async(checksum_of, bytes.substr(0, cut), others);
  const unsigned long second = checksum_of(bytes.substr(cut), threads - others);
  return crc32_combine(first.get(), second, bytes.size() - cut);
}

}  // namespace

Container::Container(Descriptor file) : Snapshot(with_good_header(std::move(file))) {
  const std::string_view all = bytes();
  const Header header = checked_header(all, all.size());  // it may have changed meanwhile
  uint32_t checksum;
  const std::string_view body = all.substr(0, all.size() - sizeof checksum);
  std::memcpy(&checksum, body.data() + body.size(), sizeof checksum);
  if (checksum_of(body, thread_count()) != checksum)
    refuse("the file is damaged: its checksum does not match");
  metadata_ = after(body, sizeof header).substr(0, header.metadata_size);
  blobs_ = after(body, round_up(sizeof header + metadata_.size(), kAlignment));
}

}  // namespace sporec
