// The C library: turns the runtime's exceptions into codes and messages.
#include "sporec.h"

#include <fcntl.h>
#include <pthread.h>

#include <cstdio>

#include "error.h"
#include "model.h"
#include "thread_pool.h"

struct sporec_model final : sporec::Model {
  using Model::Model;
};

namespace sporec {
namespace {

thread_local char message[8192];  // of a fixed size, so that reporting a failure cannot fail

// Does `work`, whose refusals mean `refused`. A message starts with the `path`, if there is one.
template <typename Work>
sporec_status guarded(sporec_status refused, const char *path, Work work) noexcept {
  const auto failure = [&](sporec_status status, const std::exception &error) {
    std::snprintf(message, sizeof message, path ? "%.4096s: %.1000s" : "%s%s", path ? path : "",
                  error.what());
    return status;
  };
  int cancellation;  // which would unwind this thread through the handlers below
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  sporec_status status = SPOREC_OK;
  try {
    work();
  } catch (const Unsupported &error) {
    status = failure(SPOREC_UNSUPPORTED, error);
  } catch (const std::invalid_argument &error) {
    status = failure(refused, error);
  } catch (const FileError &error) {
    status = failure(SPOREC_CANNOT_READ, error);
  } catch (const std::bad_alloc &error) {
    status = failure(SPOREC_OUT_OF_MEMORY, error);
  } catch (const RaisedByModel &error) {
    status = failure(SPOREC_RAISED, error);
  } catch (const std::exception &error) {
    status = failure(SPOREC_FAILED, error);
  }
  pthread_setcancelstate(cancellation, nullptr);
  return status;
}

Model::Buffers listed(const sporec_buffer *buffers, size_t count, size_t wanted, const char *what) {
  if (count != wanted)
    refuse("the model has ", wanted, " ", what, wanted == 1 ? "" : "s", ", not ", count);
  if (count > 0 && !buffers) refuse("the ", what, "s are NULL");
  return {buffers, buffers + count};
}

}  // namespace
}  // namespace sporec

using namespace sporec;

sporec_status sporec_load(const char *path, sporec_model **model) {
  if (model) *model = nullptr;
  const sporec_status status = guarded(SPOREC_BAD_ARGUMENT, nullptr, [&] {
    if (!path || !model) refuse(path ? "the place for the model" : "the path", " is NULL");
    thread_count();  // a bad SPOREC_NUM_THREADS is no fault of the file's
  });
  if (status != SPOREC_OK) return status;
  return guarded(SPOREC_BAD_FILE, path, [&] {
    // Opening a pipe would wait for its writer.
    *model = new sporec_model(Descriptor(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
  });
}

void sporec_free(sporec_model *model) {
  guarded(SPOREC_FAILED, nullptr, [&] { delete model; });
}

size_t sporec_input_count(const sporec_model *model) { return model ? model->inputs().size() : 0; }

size_t sporec_result_count(const sporec_model *model) {
  return model ? model->results().size() : 0;
}

const sporec_spec *sporec_input(const sporec_model *model, size_t position) {
  return position < sporec_input_count(model) ? &model->inputs()[position] : nullptr;
}

const sporec_spec *sporec_result(const sporec_model *model, size_t position) {
  return position < sporec_result_count(model) ? &model->results()[position] : nullptr;
}

int sporec_is_mapped(const sporec_model *model) { return model && model->is_mapped(); }

sporec_status sporec_run(sporec_model *model, const sporec_buffer *inputs, size_t input_count,
                         const sporec_buffer *results, size_t result_count) {
  return guarded(SPOREC_BAD_ARGUMENT, nullptr, [&] {
    if (!model) refuse("the model is NULL");
    const auto given = listed(inputs, input_count, model->inputs().size(), "input");
    model->run(given, listed(results, result_count, model->results().size(), "result"));
  });
}

const char *sporec_error_message(void) { return message; }
