// Reads the JSON of a .spx file, as sporec_runtime/_spx.py does.
#pragma once

#include <string_view>
#include <vector>

#include "container.h"
#include "host_call.h"
#include "plan.h"
#include "tensor.h"

namespace sporec {

// The views lie in the container.
struct Saved {
  Plan plan;
  std::vector<TensorSpec> arguments, results;
  std::vector<std::string_view> weights;  // for each of the plan's parameters
  std::vector<size_t> outputs;            // positions among the results, from left to right
  std::vector<HostCall> calls;
};

// Refuses what is malformed, and what only the Python runtime can run.
Saved read_metadata(const Container &container);

}  // namespace sporec
