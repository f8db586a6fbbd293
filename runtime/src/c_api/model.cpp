#include "model.h"

#include <cstring>

#include "error.h"

namespace sporec {
namespace {

sporec_spec described(const TensorSpec &spec, bool is_updated) {
  return {spec.dtype.name, spec.shape.size(), spec.shape.data(), spec.bytes, is_updated};
}

uintptr_t address(const sporec_buffer &buffer) { return reinterpret_cast<uintptr_t>(buffer.data); }

void require_fit(const sporec_buffer &buffer, const TensorSpec &spec, const char *what, size_t at) {
  if (buffer.bytes != spec.bytes)
    refuse(what, " ", at, " must have ", spec.bytes, " bytes, not ", buffer.bytes);
  if (spec.bytes > 0 && !buffer.data) refuse(what, " ", at, " is NULL");
  if (spec.bytes > 0 && address(buffer) % spec.dtype.bytes != 0)
    refuse(what, " ", at, " must be aligned for ", spec.dtype.name);
}

bool overlap(const sporec_buffer &a, const sporec_buffer &b) {
  return a.bytes > 0 && b.bytes > 0 && address(a) < address(b) + b.bytes &&
         address(b) < address(a) + a.bytes;
}

void require_apart(const Model::Buffers &inputs, const Model::Buffers &results) {
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t j = 0; j < inputs.size(); ++j)
      if (overlap(results[i], inputs[j])) refuse("result ", i, " shares memory with input ", j);
    for (size_t j = 0; j < i; ++j)
      if (overlap(results[i], results[j])) refuse("result ", i, " shares memory with result ", j);
  }
}

}  // namespace

Model::Model(Descriptor file)
    : container_(std::move(file)),
      saved_(read_metadata(container_)),
      program_(saved_.plan),
      weights_(saved_.arguments.size()) {
  std::vector<bool> is_weight(weights_.size()), is_updated(weights_.size());
  for (size_t at : saved_.plan.updated) is_updated[at] = true;
  for (size_t i = 0; i < saved_.weights.size(); ++i) {
    const size_t at = saved_.plan.parameters[i];
    const std::string_view weight = saved_.weights[i];
    is_weight[at] = true;
    weights_[at] = const_cast<char *>(weight.data());
    updates_weights_ |= is_updated[at];
    // What is written to the file's pages would be lost when a copy takes their place.
    if (is_updated[at] && !weight.empty() && is_mapped())
      weights_[at] =
          std::memcpy(copies_.emplace_back(weight.size()).data(), weight.data(), weight.size());
  }
  for (size_t at = 0; at < weights_.size(); ++at) {
    if (is_weight[at]) continue;
    input_positions_.push_back(at);
    inputs_.push_back(described(saved_.arguments[at], is_updated[at]));
  }
  for (size_t at : saved_.outputs) results_.push_back(described(saved_.results[at], false));
}

void Model::run(const Buffers &inputs, const Buffers &results) {
  std::vector<void *> arguments = weights_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    require_fit(inputs[i], saved_.arguments[input_positions_[i]], "input", i);
    arguments[input_positions_[i]] = inputs[i].data;
  }
  // The outputs may name a result of the plan twice, or not at all.
  std::vector<void *> written(saved_.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    require_fit(results[i], saved_.results[saved_.outputs[i]], "result", i);
    written[saved_.outputs[i]] = results[i].data;
  }
  require_apart(inputs, results);
  std::vector<Mapping> unwanted;
  for (size_t at = 0; at < written.size(); ++at)
    if (!written[at]) written[at] = unwanted.emplace_back(saved_.results[at].bytes).data();

  container_.require_intact();
  run_program(std::move(arguments), written);
  container_.require_intact();
  for (size_t i = 0; i < results.size(); ++i) {
    const void *source = written[saved_.outputs[i]];
    if (source != results[i].data && results[i].bytes > 0)
      std::memcpy(results[i].data, source, results[i].bytes);
  }
}

void Model::run_program(std::vector<void *> arguments, const std::vector<void *> &results) {
  if (!updates_weights_) return program_.run(std::move(arguments), results, 0, *this);
  // A run stands aside in loops and host calls, where another must not change the weights.
  const std::lock_guard<std::mutex> alone(updating_);
  program_.run(std::move(arguments), results, ++weights_version_, *this);
}

}  // namespace sporec
