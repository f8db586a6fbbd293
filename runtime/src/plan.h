// The plan as C++ sees it. sporec_runtime/plan.py says what each field means.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace sporec {

constexpr size_t kAlignment = 64;
constexpr size_t kDeepestNesting = 128;  // tasks are read, checked and run by recursion

using KernelFunction = void (*)(void *const *buffers, int64_t begin, int64_t end, void *scratch);

enum class Space : size_t { Argument, Result, Constant, Arena, Prepared, Sequence };

struct Buffer {
  Space space;
  size_t at;
};

struct Kernel {
  std::string symbol;
  std::string_view code;
  size_t items, scratch_bytes;
};

struct Launch {
  size_t kernel;
  std::vector<Buffer> buffers;
};

struct Copy {
  Buffer source, destination;
  size_t size;
};

struct Task;
using Tasks = std::vector<Task>;

struct Branch {
  Buffer condition;
  Tasks then, otherwise;
};

struct Loop {
  Buffer condition;
  Tasks body;
};

struct Repeat {
  Buffer count;
  Tasks body;
  bool backward;
};

struct Reserve {
  Buffer sequence, count;
  size_t size;
};

// A Read or a Write.
struct ElementCopy {
  bool is_write;
  Buffer sequence, element;
  size_t size;
};

struct Call {
  size_t number;  // by which the caller of the run knows it
  std::vector<Buffer> buffers;
  std::vector<size_t> operand_bytes, result_bytes;
};

struct Task {
  std::variant<Launch, Copy, Branch, Loop, Repeat, Reserve, ElementCopy, Call> action;
};

// A Program reads `prepared` and the aligned constants where they lie, so those must outlast it.
struct Plan {
  std::string architecture;
  std::vector<std::string> features;
  std::vector<Kernel> kernels;
  std::vector<size_t> argument_bytes, result_bytes;
  std::vector<size_t> parameters, updated;
  std::vector<std::string_view> constants;
  size_t arena_bytes = 0, prepared_bytes = 0, sequences = 0;
  Tasks setup, tasks;
  std::optional<std::string_view> prepared;  // what a setup wrote, in place of that setup
};

inline bool is_aligned(const void *data) {
  return reinterpret_cast<uintptr_t>(data) % kAlignment == 0;
}

// Refuses a plan that this machine cannot run, or that refers to something it does not have.
void validate(const Plan &plan);

// The bytes that lie behind a buffer. Refuses one that the plan lacks, or that has no fixed size.
size_t room_of(const Plan &plan, const Buffer &buffer);

}  // namespace sporec
