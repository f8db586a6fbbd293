// A saved model, run on the caller's buffers.
#pragma once

#include <mutex>
#include <vector>

#include "container.h"
#include "metadata.h"
#include "program.h"
#include "sporec.h"

namespace sporec {

class Model : private Caller {
 public:
  using Buffers = std::vector<sporec_buffer>;

  explicit Model(Descriptor file);

  const std::vector<sporec_spec> &inputs() const { return inputs_; }
  const std::vector<sporec_spec> &results() const { return results_; }
  bool is_mapped() const { return container_.is_mapped(); }

  // There is a buffer for each input and each result. Refuses those that do not fit.
  void run(const Buffers &inputs, const Buffers &results);

 private:
  void call(size_t number, void *const *buffers) override { saved_.calls[number](buffers); }
  void poll() override {}
  void run_program(std::vector<void *> arguments, const std::vector<void *> &results);

  Container container_;
  const Saved saved_;
  Program program_;
  std::vector<void *> weights_;  // by position among the arguments
  std::vector<Mapping> copies_;  // of updated weights
  std::vector<size_t> input_positions_;
  std::vector<sporec_spec> inputs_, results_;
  bool updates_weights_ = false;
  std::mutex updating_;
  uint64_t weights_version_ = 0;
};

}  // namespace sporec
