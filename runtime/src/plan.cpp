#include "plan.h"

#include <algorithm>

#include "error.h"
#include "host.h"

namespace sporec {
namespace {

void require_host(const Plan &plan) {
  if (plan.architecture != host_architecture())
    refuse<Unsupported>("compiled for ", plan.architecture, ", but this machine is ",
                        host_architecture());
  static const std::vector<std::string> present = host_features();
  std::string missing;
  for (const auto &feature : plan.features)
    if (std::find(present.begin(), present.end(), feature) == present.end())
      missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty())
    refuse<Unsupported>("compiled for CPU features that this machine lacks: ", missing);
}

void require_index(size_t index, size_t count, const char *what) {
  if (index >= count) refuse("the plan names ", what, " ", index, ", but has ", count);
}

std::vector<bool> argument_set(const Plan &plan, const std::vector<size_t> &positions) {
  std::vector<bool> members(plan.argument_bytes.size());
  for (size_t position : positions) {
    require_index(position, members.size(), "argument");
    if (members[position]) refuse("the plan lists argument ", position, " twice");
    members[position] = true;
  }
  return members;
}

size_t room_after(size_t offset, size_t size, const char *what) {
  if (offset > size)
    refuse("the plan names ", what, " offset ", offset, ", but has ", size, " bytes");
  if (offset % kAlignment != 0)
    refuse("the plan's ", what, " offset ", offset, " is not a multiple of ", kAlignment);
  return size - offset;
}

class TaskValidator {
 public:
  TaskValidator(const Plan &plan, bool in_setup)
      : plan_(plan),
        in_setup_(in_setup),
        is_parameter_(argument_set(plan, plan.parameters)),
        is_updated_(argument_set(plan, plan.updated)) {}

  void check(const Tasks &tasks) {
    for (const Task &task : tasks) std::visit(*this, task.action);
  }

  size_t reserves() const { return reserves_; }

  void operator()(const Launch &launch) const {
    require_index(launch.kernel, plan_.kernels.size(), "kernel");
    for (const Buffer &buffer : launch.buffers) room(buffer);
  }

  void operator()(const Copy &copy) const {
    require_room(copy.size, std::min(room(copy.source), room(copy.destination)));
    require_writable(copy.destination);
  }

  void operator()(const Branch &branch) {
    require_room(1, room(branch.condition));
    check(branch.then);
    check(branch.otherwise);
  }

  void operator()(const Loop &loop) {
    require_room(1, room(loop.condition));
    check(loop.body);
  }

  void operator()(const Repeat &repeat) {
    require_room(sizeof(int64_t), room(repeat.count));
    ++repeats_;
    check(repeat.body);
    --repeats_;
  }

  void operator()(const Reserve &reserve) {
    if (reserve.sequence.space != Space::Sequence) refuse("the plan reserves what is no sequence");
    require_index(reserve.sequence.at, plan_.sequences, "sequence");
    require_room(sizeof(int64_t), room(reserve.count));
    ++reserves_;
  }

  // The position is checked when it is known.
  void operator()(const ElementCopy &copy) const {
    if (repeats_ == 0) refuse("the plan copies an element outside any counted loop");
    if (copy.sequence.space == Space::Sequence)
      require_index(copy.sequence.at, plan_.sequences, "sequence");
    else
      room(copy.sequence);
    require_room(copy.size, room(copy.element));
    require_writable(copy.is_write ? copy.sequence : copy.element);
  }

  void operator()(const Call &call) const {
    if (in_setup_) refuse("the plan's setup calls a host function");
    const size_t count = call.operand_bytes.size() + call.result_bytes.size();
    if (call.buffers.size() != count)
      refuse("the plan gives a call ", call.buffers.size(), " buffers for ", count, " tensors");
    auto buffer = call.buffers.begin();
    for (size_t bytes : call.operand_bytes) require_room(bytes, room(*buffer++));
    for (size_t bytes : call.result_bytes) {
      require_room(bytes, room(*buffer));
      require_writable(*buffer++);
    }
  }

 private:
  size_t room(const Buffer &buffer) const {
    const size_t bytes = room_of(plan_, buffer);
    if (in_setup_ && buffer.space == Space::Argument && !is_parameter_[buffer.at])
      refuse("the plan's setup uses argument ", buffer.at, ", which is not a parameter");
    if (in_setup_ && buffer.space == Space::Result)
      refuse("the plan's setup uses result ", buffer.at);
    return bytes;
  }

  static void require_room(size_t size, size_t limit) {
    if (size > limit) refuse("the plan copies ", size, " bytes where ", limit, " fit");
  }

  void require_writable(const Buffer &buffer) const {
    const auto [space, at] = buffer;
    if (space == Space::Constant) refuse("the plan copies into constant ", at);
    if (space == Space::Argument && !is_updated_[at])
      refuse("the plan copies into argument ", at, ", which it does not list as updated");
  }

  const Plan &plan_;
  bool in_setup_;
  std::vector<bool> is_parameter_, is_updated_;
  size_t repeats_ = 0;  // around the task at hand
  size_t reserves_ = 0;
};

}  // namespace

size_t room_of(const Plan &plan, const Buffer &buffer) {
  const size_t at = buffer.at;
  switch (buffer.space) {
    case Space::Argument:
      require_index(at, plan.argument_bytes.size(), "argument");
      return plan.argument_bytes[at];
    case Space::Result:
      require_index(at, plan.result_bytes.size(), "result");
      return plan.result_bytes[at];
    case Space::Constant:
      require_index(at, plan.constants.size(), "constant");
      return plan.constants[at].size();
    case Space::Arena:
      return room_after(at, plan.arena_bytes, "arena");
    case Space::Prepared:
      return room_after(at, plan.prepared_bytes, "prepared");
    case Space::Sequence:
      refuse("the plan uses sequence ", at, " other than element by element");
  }
  refuse("the plan names the unknown space ", static_cast<size_t>(buffer.space));
}

void validate(const Plan &plan) {
  require_host(plan);
  if (const auto &prepared = plan.prepared) {
    if (!plan.setup.empty()) refuse("the plan has both a setup and prepared weights");
    if (prepared->size() != plan.prepared_bytes || !is_aligned(prepared->data()))
      refuse("the prepared weights must be ", plan.prepared_bytes, " bytes, aligned to ",
             kAlignment);
  }
  TaskValidator in_setup(plan, true), in_tasks(plan, false);
  in_setup.check(plan.setup);
  in_tasks.check(plan.tasks);
  if (const size_t reserved = in_setup.reserves() + in_tasks.reserves(); plan.sequences > reserved)
    refuse("the plan has ", plan.sequences, " sequences, but reserves ", reserved);
}

}  // namespace sporec
