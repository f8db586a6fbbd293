// A loaded plan, ready to run.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "executor.h"
#include "loader.h"
#include "mapping.h"
#include "plan.h"
#include "steps.h"

namespace sporec {

class Program {
 public:
  explicit Program(const Plan &plan);

  // Runs `setup` unless it last ran for this `weights_version`, then `tasks`. The caller vouches
  // for the number and sizes of the buffers. Any thread may call this, even within a run.
  // `spans` receives the launches of `tasks`.
  void run(std::vector<void *> arguments, const std::vector<void *> &results,
           uint64_t weights_version, Caller &caller, std::vector<Span> *spans = nullptr);

  // The memory that a run needs beside its arguments, results and sequences.
  std::array<size_t, 2> working_bytes() const {
    return {arena_bytes_, prepared_ ? 0 : prepared_bytes_};
  }

 private:
  // What a run changes. There is a second only if a run starts while another stands aside.
  struct Frame {
    std::vector<void *> addresses;  // of `buffers_`
    Mapping prepared;
    std::optional<uint64_t> prepared_version;
    std::vector<Mapping> sequences;
    bool is_in_use = false;
  };

  void store_constants(const std::vector<std::string_view> &constants);
  Frame &idle_frame();
  void resolve_addresses(Frame &frame, void *const *arguments, void *const *results,
                         uint8_t *arena) const;

  CodeImage code_;
  std::vector<size_t> argument_bytes_, updated_;
  size_t arena_bytes_, prepared_bytes_, sequences_, scratch_bytes_ = 0;
  Mapping constant_memory_;
  std::vector<void *> constants_;
  void *prepared_ = nullptr;  // the plan's, which then serves every frame
  std::vector<Buffer> buffers_;
  Steps setup_, tasks_;
  std::list<Frame> frames_;  // changes only under the Engine
};

}  // namespace sporec
