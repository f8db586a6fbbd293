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

// Sets a flag for as long as it lives.
class Raised {
 public:
  explicit Raised(bool &flag) : flag_(flag) { flag_ = true; }
  ~Raised() { flag_ = false; }

 private:
  bool &flag_;
};

}  // namespace

Program::Program(const Plan &plan)
    : code_(validated(plan).kernels),
      argument_bytes_(plan.argument_bytes),
      updated_(plan.updated),
      arena_bytes_(plan.arena_bytes),
      prepared_bytes_(plan.prepared_bytes),
      sequences_(plan.sequences) {
  for (const Kernel &kernel : plan.kernels)
    scratch_bytes_ = std::max(scratch_bytes_, kernel.scratch_bytes);
  store_constants(plan.constants);
  if (plan.prepared) prepared_ = const_cast<char *>(plan.prepared->data());
  setup_ = make_steps(plan, plan.setup, code_, buffers_);
  tasks_ = make_steps(plan, plan.tasks, code_, buffers_);
}

void Program::store_constants(const std::vector<std::string_view> &constants) {
  size_t total = 0;
  for (std::string_view constant : constants)
    if (!is_aligned(constant.data())) total += round_up(constant.size(), kAlignment);
  constant_memory_ = Mapping(total);
  uint8_t *next = constant_memory_.data();
  for (std::string_view constant : constants) {
    if (is_aligned(constant.data())) {
      constants_.push_back(const_cast<char *>(constant.data()));
      continue;
    }
    constants_.push_back(next);
    if (!constant.empty()) std::memcpy(next, constant.data(), constant.size());
    next += round_up(constant.size(), kAlignment);
  }
}

Program::Frame &Program::idle_frame() {
  for (Frame &frame : frames_)
    if (!frame.is_in_use) return frame;
  Frame frame;
  frame.addresses.resize(buffers_.size());
  if (!prepared_) frame.prepared.reserve(prepared_bytes_);
  frame.sequences.resize(sequences_);
  return frames_.emplace_back(std::move(frame));
}

void Program::run(std::vector<void *> arguments, const std::vector<void *> &results,
                  uint64_t weights_version, Caller &caller, std::vector<Span> *spans) {
  const Engine engine(arena_bytes_, scratch_bytes_);
  const std::vector<Mapping> copies = separate_arguments(arguments, argument_bytes_, updated_);
  Frame &frame = idle_frame();
  const Raised in_use(frame.is_in_use);
  resolve_addresses(frame, arguments.data(), results.data(), engine.arena());
  if (frame.prepared_version != weights_version) {
    frame.prepared_version.reset();
    execute(setup_, frame.addresses.data(), frame.sequences, engine, caller);
    frame.prepared_version = weights_version;
  }
  execute(tasks_, frame.addresses.data(), frame.sequences, engine, caller, spans);
}

void Program::resolve_addresses(Frame &frame, void *const *arguments, void *const *results,
                                uint8_t *arena) const {
  uint8_t *const prepared = prepared_ ? static_cast<uint8_t *>(prepared_) : frame.prepared.data();
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const auto [space, at] = buffers_[i];
    void *address = nullptr;
    switch (space) {
      case Space::Argument: address = arguments[at]; break;
      case Space::Result: address = results[at]; break;
      case Space::Constant: address = constants_[at]; break;
      case Space::Arena: address = arena + at; break;
      case Space::Prepared: address = prepared + at; break;
      case Space::Sequence: break;  // it moves when it grows
    }
    // Most addresses repeat from run to run. Left unwritten, they stay in the workers' caches.
    if (frame.addresses[i] != address) frame.addresses[i] = address;
  }
}

}  // namespace sporec
