// Tasks in the form in which they run.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "loader.h"
#include "plan.h"

namespace sporec {

struct Step;
using Steps = std::vector<Step>;

struct LaunchStep {
  KernelFunction function;
  int64_t items;
  size_t number;  // among the launches of its steps, in the plan's order
};
struct CopyStep {  // buffers: the destination, the source
  size_t size;
};
struct BranchStep {  // buffers: the condition
  Steps then, otherwise;
};
struct LoopStep {  // buffers: the condition
  Steps body;
};
struct RepeatStep {  // buffers: the count
  Steps body;
  bool backward;
};
struct ReserveStep {  // buffers: the count
  size_t sequence, size;
};
struct ElementStep {  // buffers: the element, the sequence
  bool is_write;
  size_t size;
  Buffer sequence;
  size_t room;  // the bytes behind a sequence that does not grow
};
struct CallStep {  // buffers: the operands, the results
  size_t number;
};

struct Step {
  size_t first;  // where its buffers start among the program's
  std::variant<LaunchStep, CopyStep, BranchStep, LoopStep, RepeatStep, ReserveStep, ElementStep,
               CallStep>
      action;
};

// The steps for tasks of a valid plan. Appends their buffers to `buffers`.
Steps make_steps(const Plan &plan, const Tasks &tasks, const CodeImage &code,
                 std::vector<Buffer> &buffers);

}  // namespace sporec
