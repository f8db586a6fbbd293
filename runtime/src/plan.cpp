#include "plan.h"

#include <algorithm>

#include "error.h"
#include "host.h"

namespace sporec {
namespace {

void require_host(const Plan &plan) {
  if (plan.architecture != host_architecture())
    refuse("compiled for ", plan.architecture, ", but this machine is ", host_architecture());
  static const std::vector<std::string> present = host_features();
  std::string missing;
  for (const auto &feature : plan.features)
    if (std::find(present.begin(), present.end(), feature) == present.end())
      missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty()) refuse("compiled for CPU features that this machine lacks: ", missing);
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

class TaskValidator {
 public:
  TaskValidator(const Plan &plan, bool in_setup)
      : plan_(plan),
        in_setup_(in_setup),
        is_parameter_(argument_set(plan, plan.parameters)),
        is_updated_(argument_set(plan, plan.updated)) {}

  void operator()(const Launch &launch) const {
    require_index(launch.kernel, plan_.kernels.size(), "kernel");
    for (const Buffer &buffer : launch.buffers) room(buffer);
  }

  void operator()(const Copy &copy) const {
    const size_t limit = std::min(room(copy.source), room(copy.destination));
    if (copy.size > limit) refuse("the plan copies ", copy.size, " bytes where ", limit, " fit");
    const auto [space, at] = copy.destination;
    if (space == Space::Constant) refuse("the plan copies into constant ", at);
    if (space == Space::Argument && !is_updated_[at])
      refuse("the plan copies into argument ", at, ", which it does not list as updated");
  }

 private:
  // The bytes that lie behind a buffer, which must exist.
  size_t room(const Buffer &buffer) const {
    const size_t at = buffer.at;
    switch (buffer.space) {
      case Space::Argument:
        require_index(at, plan_.argument_bytes.size(), "argument");
        if (in_setup_ && !is_parameter_[at])
          refuse("the plan's setup uses argument ", at, ", which is not a parameter");
        return plan_.argument_bytes[at];
      case Space::Result:
        require_index(at, plan_.result_bytes.size(), "result");
        if (in_setup_) refuse("the plan's setup uses result ", at);
        return plan_.result_bytes[at];
      case Space::Constant:
        require_index(at, plan_.constants.size(), "constant");
        return plan_.constants[at].size();
      case Space::Arena:
        return room_after(at, plan_.arena_bytes, "arena");
      case Space::Prepared:
        return room_after(at, plan_.prepared_bytes, "prepared");
    }
    refuse("the plan names the unknown space ", static_cast<size_t>(buffer.space));
  }

  static size_t room_after(size_t offset, size_t size, const char *what) {
    if (offset > size)
      refuse("the plan names ", what, " offset ", offset, ", but has ", size, " bytes");
    if (offset % kAlignment != 0)
      refuse("the plan's ", what, " offset ", offset, " is not a multiple of ", kAlignment);
    return size - offset;
  }

  const Plan &plan_;
  bool in_setup_;
  std::vector<bool> is_parameter_, is_updated_;
};

}  // namespace

void validate(const Plan &plan) {
  require_host(plan);
  const TaskValidator in_setup(plan, true), in_tasks(plan, false);
  for (const Task &task : plan.setup) std::visit(in_setup, task);
  for (const Task &task : plan.tasks) std::visit(in_tasks, task);
}

}  // namespace sporec
