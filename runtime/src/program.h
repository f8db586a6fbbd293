// A loaded plan, ready to run.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "engine.h"
#include "loader.h"
#include "mapping.h"
#include "plan.h"

namespace sporec {

class Program {
 public:
  explicit Program(const Plan &plan);

  // Runs `setup` unless it last ran for this `weights_version`, then `tasks`. The caller vouches
  // for the number and sizes of the buffers. Any thread may call this.
  void run(std::vector<void *> arguments, const std::vector<void *> &results,
           uint64_t weights_version);

 private:
  // A step's buffers start at `first` in `buffers_` and `addresses_`.
  struct LaunchStep {
    size_t first;
    KernelFunction function;
    int64_t items;
  };
  struct CopyStep {
    size_t first, size;
  };
  using Step = std::variant<LaunchStep, CopyStep>;

  void store_constants(const std::vector<std::string_view> &constants);
  std::vector<Step> make_steps(const Plan &plan, const std::vector<Task> &tasks);
  void resolve_addresses(void *const *arguments, void *const *results, uint8_t *arena);
  void execute(const Engine &engine, const std::vector<Step> &steps) const;

  CodeImage code_;
  std::vector<size_t> argument_bytes_, updated_;
  size_t arena_bytes_, prepared_bytes_, scratch_bytes_ = 0;
  Mapping constant_memory_;
  std::vector<void *> constants_;
  std::vector<Buffer> buffers_;
  std::vector<Step> setup_, tasks_;

  // These change in a run, which holds the Engine.
  std::vector<void *> addresses_;
  Mapping prepared_;
  std::optional<uint64_t> prepared_version_;
};

}  // namespace sporec
