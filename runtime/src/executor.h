// Runs steps.
#pragma once

#include <array>
#include <vector>

#include "engine.h"
#include "mapping.h"
#include "steps.h"

namespace sporec {

// Whoever started a run. Both functions may throw, which ends the run, and may start other runs.
class Caller {
 public:
  // Does the plan's call of that number, on its operands and then its results.
  virtual void call(size_t number, void *const *buffers) = 0;
  // Loops call this every few tens of milliseconds.
  virtual void poll() = 0;

 protected:
  ~Caller() = default;
};

// A launch's number, and the nanoseconds at which it began and ended.
using Span = std::array<int64_t, 3>;

// `addresses` has an entry for each buffer of the steps. Each launch adds to `spans`, if given.
void execute(const Steps &steps, void *const *addresses, std::vector<Mapping> &sequences,
             const Engine &engine, Caller &caller, std::vector<Span> *spans = nullptr);

}  // namespace sporec
