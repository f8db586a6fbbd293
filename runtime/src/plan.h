// The plan as C++ sees it. sporec_runtime/plan.py says what each field means.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace sporec {

constexpr size_t kAlignment = 64;

using KernelFunction = void (*)(void *const *buffers, int64_t begin, int64_t end, void *scratch);

enum class Space : size_t { Argument, Result, Constant, Arena, Prepared };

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

using Task = std::variant<Launch, Copy>;

// The views need to last only until a Program has been built.
struct Plan {
  std::string architecture;
  std::vector<std::string> features;
  std::vector<Kernel> kernels;
  std::vector<size_t> argument_bytes, result_bytes;
  std::vector<size_t> parameters, updated;
  std::vector<std::string_view> constants;
  size_t arena_bytes = 0, prepared_bytes = 0;
  std::vector<Task> setup, tasks;
};

// Refuses a plan that this machine cannot run, or that refers to something it does not have.
void validate(const Plan &plan);

}  // namespace sporec
