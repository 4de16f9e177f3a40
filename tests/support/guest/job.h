/* The file that a test hands to an emulated machine, and gets back with the results in it. */
#ifndef KILN_TESTS_GUEST_JOB_H
#define KILN_TESTS_GUEST_JOB_H

#include <stdint.h>

enum { JOB_MAX_ARGUMENTS = 24, JOB_TENSOR_BYTES = 2 << 20, JOB_NOT_RUN = -1 };

typedef struct JobArgument {
    uint64_t value;         /* for a tensor, how far into its bytes the pointer goes */
    uint64_t offset, bytes; /* a tensor's bytes within the job; the offset is 0 for a scalar */
} JobArgument;

typedef struct JobCall {
    int32_t entry, status;
    int64_t argument_count;
    JobArgument arguments[JOB_MAX_ARGUMENTS];
} JobCall;

/* The tensors' bytes follow the calls. */
typedef struct Job {
    int64_t call_count;
    JobCall calls[];
} Job;

/* Made by the test, from the thunks of the generated file. */
extern int (*const job_entries[])(void **arguments);

void job_run(Job *job);

/* From each kind of machine: the end of JOB_TENSOR_BYTES of memory, after which access faults; and
 * a way to tell the test something that survives a crash. */
char *machine_tensor_end(int argument);
void machine_say(const char *text, int length);

#endif
