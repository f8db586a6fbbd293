#include "program.h"

#include <algorithm>
#include <cstring>

#include "aliasing.h"

namespace sporec {
namespace {

const Plan &validated(const Plan &plan) {
  validate(plan);
  return plan;
}

}  // namespace

Program::Program(const Plan &plan)
    : code_(validated(plan).kernels),
      argument_bytes_(plan.argument_bytes),
      updated_(plan.updated),
      arena_bytes_(plan.arena_bytes),
      prepared_bytes_(plan.prepared_bytes) {
  for (const Kernel &kernel : plan.kernels)
    scratch_bytes_ = std::max(scratch_bytes_, kernel.scratch_bytes);
  store_constants(plan.constants);
  setup_ = make_steps(plan, plan.setup);
  tasks_ = make_steps(plan, plan.tasks);
  addresses_.resize(buffers_.size());
}

void Program::store_constants(const std::vector<std::string_view> &constants) {
  size_t total = 0;
  for (std::string_view constant : constants) total += round_up(constant.size(), kAlignment);
  constant_memory_ = Mapping(total);
  uint8_t *next = constant_memory_.data();
  for (std::string_view constant : constants) {
    constants_.push_back(next);
    if (!constant.empty()) std::memcpy(next, constant.data(), constant.size());
    next += round_up(constant.size(), kAlignment);
  }
}

std::vector<Program::Step> Program::make_steps(const Plan &plan, const std::vector<Task> &tasks) {
  std::vector<Step> steps;
  for (const Task &task : tasks) {
    if (const auto *launch = std::get_if<Launch>(&task)) {
      const auto items = static_cast<int64_t>(plan.kernels[launch->kernel].items);
      steps.push_back(LaunchStep{buffers_.size(), code_.function(launch->kernel), items});
      buffers_.insert(buffers_.end(), launch->buffers.begin(), launch->buffers.end());
    } else if (const auto &copy = std::get<Copy>(task); copy.size > 0) {
      steps.push_back(CopyStep{buffers_.size(), copy.size});
      buffers_.insert(buffers_.end(), {copy.destination, copy.source});
    }
  }
  return steps;
}

void Program::run(std::vector<void *> arguments, const std::vector<void *> &results,
                  uint64_t weights_version) {
  const Engine engine(arena_bytes_, scratch_bytes_);
  const std::vector<Mapping> copies = separate_arguments(arguments, argument_bytes_, updated_);
  prepared_.reserve(prepared_bytes_);
  resolve_addresses(arguments.data(), results.data(), engine.arena());
  if (prepared_version_ != weights_version) {
    prepared_version_.reset();
    execute(engine, setup_);
    prepared_version_ = weights_version;
  }
  execute(engine, tasks_);
}

void Program::resolve_addresses(void *const *arguments, void *const *results, uint8_t *arena) {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const auto [space, at] = buffers_[i];
    void *address = nullptr;
    switch (space) {
      case Space::Argument: address = arguments[at]; break;
      case Space::Result: address = results[at]; break;
      case Space::Constant: address = constants_[at]; break;
      case Space::Arena: address = arena + at; break;
      case Space::Prepared: address = prepared_.data() + at; break;
    }
    // Most addresses repeat from run to run. Left unwritten, they stay in the workers' caches.
    if (addresses_[i] != address) addresses_[i] = address;
  }
}

void Program::execute(const Engine &engine, const std::vector<Step> &steps) const {
  for (const Step &step : steps) {
    if (const auto *launch = std::get_if<LaunchStep>(&step)) {
      engine.launch(launch->function, addresses_.data() + launch->first, launch->items);
    } else {
      const auto &copy = std::get<CopyStep>(step);
      std::memmove(addresses_[copy.first], addresses_[copy.first + 1], copy.size);
    }
  }
}

}  // namespace sporec
