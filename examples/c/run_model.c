/* Runs a .spx file with no Python. Each tensor is a file of raw row-major elements, such as numpy's
 * `tofile` writes. Given no tensors, it lists those that the model takes and returns.
 *
 *   cc run_model.c $(python -m sporec_runtime --cflags --libs) -o run_model
 *   ./run_model model.spx images.bin logits.bin
 */
#include <errno.h>
#include <inttypes.h>
#include <sporec.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void fail(const char *subject, const char *cause) {
  fprintf(stderr, "error: %s: %s\n", subject, cause);
  exit(EXIT_FAILURE);
}

static void check(sporec_status status) {
  if (status == SPOREC_OK) return;
  fprintf(stderr, "error: %s\n", sporec_error_message());
  exit(EXIT_FAILURE);
}

static void describe(const char *role, size_t position, const sporec_spec *spec) {
  printf("%s %zu: %s[", role, position, spec->dtype);
  for (size_t axis = 0; axis < spec->rank; ++axis)
    printf("%s%" PRId64, axis ? ", " : "", spec->shape[axis]);
  printf("], %zu bytes\n", spec->bytes);
}

static sporec_buffer allocate(const char *path, const sporec_spec *spec) {
  const sporec_buffer buffer = {malloc(spec->bytes ? spec->bytes : 1), spec->bytes};
  if (!buffer.data) fail(path, strerror(errno));
  return buffer;
}

static void read_tensor(const char *path, sporec_buffer buffer) {
  FILE *file = fopen(path, "rb");
  if (!file) fail(path, strerror(errno));
  if (fread(buffer.data, 1, buffer.bytes, file) != buffer.bytes || fgetc(file) != EOF)
    fail(path, ferror(file) ? strerror(errno) : "its size is not that of the model's input");
  fclose(file);
}

static void write_tensor(const char *path, sporec_buffer buffer) {
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(buffer.data, 1, buffer.bytes, file) != buffer.bytes || fclose(file) != 0)
    fail(path, strerror(errno));
}

/* `paths` has a file for each input, and then one for each result. */
static void run(sporec_model *model, char **paths) {
  const size_t inputs = sporec_input_count(model), results = sporec_result_count(model);
  sporec_buffer *buffers = calloc(inputs + results, sizeof *buffers);
  if (!buffers) fail("the tensors", strerror(errno));
  for (size_t i = 0; i < inputs; ++i) {
    buffers[i] = allocate(paths[i], sporec_input(model, i));
    read_tensor(paths[i], buffers[i]);
  }
  for (size_t i = 0; i < results; ++i)
    buffers[inputs + i] = allocate(paths[inputs + i], sporec_result(model, i));

  check(sporec_run(model, buffers, inputs, buffers + inputs, results));

  for (size_t i = inputs; i < inputs + results; ++i) write_tensor(paths[i], buffers[i]);
  for (size_t i = 0; i < inputs + results; ++i) free(buffers[i].data);
  free(buffers);
}

int main(int argc, char **argv) {
  if (argc < 2) fail("usage", "run_model MODEL.spx [INPUT... RESULT...]");
  sporec_model *model;
  check(sporec_load(argv[1], &model));

  const size_t inputs = sporec_input_count(model), results = sporec_result_count(model);
  if (argc == 2) {
    for (size_t i = 0; i < inputs; ++i) describe("input", i, sporec_input(model, i));
    for (size_t i = 0; i < results; ++i) describe("result", i, sporec_result(model, i));
  } else if ((size_t)argc - 2 == inputs + results) {
    run(model, argv + 2);
  } else {
    fail(argv[1], "give a file for each input and each result, or none to list them");
  }
  sporec_free(model);
  return EXIT_SUCCESS;
}
