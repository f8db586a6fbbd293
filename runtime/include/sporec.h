/* Loads and runs the .spx files that sporec compiles for a CPU, without Python.
 *
 * A .spx file holds machine code, and deserves the trust of a shared library.
 *
 * Any thread may call any function, on any model that has not been freed. */
#ifndef SPOREC_H
#define SPOREC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum sporec_status {
  SPOREC_OK = 0,
  SPOREC_BAD_ARGUMENT = 1,  /* the call does not fit the function or the model */
  SPOREC_CANNOT_READ = 2,   /* the system would not open or read the file */
  SPOREC_BAD_FILE = 3,      /* foreign, truncated, damaged or inconsistent */
  SPOREC_UNSUPPORTED = 4,   /* for another CPU or a device, with collectives, or too new */
  SPOREC_OUT_OF_MEMORY = 5,
  SPOREC_RAISED = 6,        /* the model raised an error, as for an index out of range */
  SPOREC_FAILED = 7         /* anything else, such as threads that would not start */
} sporec_status;

typedef struct sporec_model sporec_model;

/* A dense row-major tensor. It belongs to its model. */
typedef struct sporec_spec {
  const char *dtype; /* numpy's name, such as "float32" or "bool"; or "bfloat16" */
  size_t rank;
  const int64_t *shape;
  size_t bytes;
  int is_updated; /* of an input: whether a run overwrites it */
} sporec_spec;

/* The caller's memory for a tensor, aligned for its dtype. `bytes` must equal the spec's. */
typedef struct sporec_buffer {
  void *data;
  size_t bytes;
} sporec_buffer;

/* Sets *model, to NULL on failure. The file may afterwards be changed or removed. */
sporec_status sporec_load(const char *path, sporec_model **model);

/* No other thread may be using the model. NULL is allowed. */
void sporec_free(sporec_model *model);

/* The inputs are the arguments that are not weights. The results are the tensors that the model
 * returns, from left to right. A position beyond the count gives NULL. */
size_t sporec_input_count(const sporec_model *model);
size_t sporec_result_count(const sporec_model *model);
const sporec_spec *sporec_input(const sporec_model *model, size_t position);
const sporec_spec *sporec_result(const sporec_model *model, size_t position);

/* Whether the weights are the file's own pages, which processes share, and not a copy. */
int sporec_is_mapped(const sporec_model *model);

/* Fills the results, which may overlap neither each other nor an input. After a failure their
 * contents mean nothing, and the model may be run again. */
sporec_status sporec_run(sporec_model *model, const sporec_buffer *inputs, size_t input_count,
                         const sporec_buffer *results, size_t result_count);

/* The cause of this thread's latest failure, valid until its next one. Never NULL. */
const char *sporec_error_message(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
