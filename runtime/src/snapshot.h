// A file's bytes as they were, whatever becomes of the file.
#pragma once

#include <string_view>

#include "descriptor.h"
#include "mapping.h"

namespace sporec {

// A mapping alone would show later writes, and kill the process with SIGBUS after a truncation. So
// the file is mapped only under a read lease: the kernel holds back whoever opens it for writing,
// and signals a thread of ours, which puts a private copy at the same address and then lets go.
// A file that is small, or on which no lease can be had, is copied at once.
class Snapshot {
 public:
  explicit Snapshot(Descriptor file);
  Snapshot(const Snapshot &) = delete;
  ~Snapshot();

  // They start on a page, and never move.
  std::string_view bytes() const { return {reinterpret_cast<char *>(memory_.data()), size_}; }

  // Whether the pages are still the file's.
  bool is_mapped() const;

  // Throws if no copy could be made, for lack of memory or because the process was stopped for
  // longer than the kernel holds a writer back.
  void require_intact();

 private:
  friend class LeaseWatcher;

  bool try_to_map(Descriptor &file);
  Mapping copy_of(const Descriptor &file) const;
  void leave_file_if_asked() noexcept;
  void leave_file() noexcept;

  size_t size_ = 0;
  Mapping memory_;
  // These change only under the watcher's lock.
  Descriptor leased_, leased_for_child_;
  bool is_lost_ = false;
};

}  // namespace sporec
