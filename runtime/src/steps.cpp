#include "steps.h"

namespace sporec {
namespace {

struct StepMaker {
  const Plan &plan;
  const CodeImage &code;
  std::vector<Buffer> &buffers;
  size_t launches = 0;

  Steps all(const Tasks &tasks) {
    Steps steps;
    for (const Task &task : tasks) steps.push_back(std::visit(*this, task.action));
    return steps;
  }

  size_t add(const std::vector<Buffer> &more) {
    buffers.insert(buffers.end(), more.begin(), more.end());
    return buffers.size() - more.size();
  }

  Step operator()(const Launch &launch) {
    const auto items = static_cast<int64_t>(plan.kernels[launch.kernel].items);
    return {add(launch.buffers), LaunchStep{code.function(launch.kernel), items, launches++}};
  }
  Step operator()(const Copy &copy) {
    return {add({copy.destination, copy.source}), CopyStep{copy.size}};
  }
  Step operator()(const Branch &branch) {
    return {add({branch.condition}), BranchStep{all(branch.then), all(branch.otherwise)}};
  }
  Step operator()(const Loop &loop) { return {add({loop.condition}), LoopStep{all(loop.body)}}; }
  Step operator()(const Repeat &repeat) {
    return {add({repeat.count}), RepeatStep{all(repeat.body), repeat.backward}};
  }
  Step operator()(const Reserve &reserve) {
    return {add({reserve.count}), ReserveStep{reserve.sequence.at, reserve.size}};
  }
  Step operator()(const ElementCopy &copy) {
    const size_t room = copy.sequence.space == Space::Sequence ? 0 : room_of(plan, copy.sequence);
    return {add({copy.element, copy.sequence}),
            ElementStep{copy.is_write, copy.size, copy.sequence, room}};
  }
  Step operator()(const Call &call) { return {add(call.buffers), CallStep{call.number}}; }
};

}  // namespace

Steps make_steps(const Plan &plan, const Tasks &tasks, const CodeImage &code,
                 std::vector<Buffer> &buffers) {
  return StepMaker{plan, code, buffers}.all(tasks);
}

}  // namespace sporec
