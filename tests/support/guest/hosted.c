/* Runs a job as a program of Linux, Windows or WASI. The results replace the file job.bin. */
#include <stdio.h>
#include <stdlib.h>

#include "job.h"

/* Memory for a tensor, with as much again after it that may not be touched. WebAssembly has none
 * such. */
#if defined(_WIN32)
#include <windows.h>

static char *fenced_memory(void)
{
    char *memory = VirtualAlloc(NULL, 2 * JOB_TENSOR_BYTES, MEM_RESERVE, PAGE_NOACCESS);
    return VirtualAlloc(memory, JOB_TENSOR_BYTES, MEM_COMMIT, PAGE_READWRITE);
}
#elif defined(__wasm__)
static char *fenced_memory(void)
{
    return aligned_alloc(4096, JOB_TENSOR_BYTES);
}
#else
#include <sys/mman.h>

static char *fenced_memory(void)
{
    char *memory = mmap(NULL, 2 * JOB_TENSOR_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mprotect(memory, JOB_TENSOR_BYTES, PROT_READ | PROT_WRITE) ? NULL : memory;
}
#endif

static char *tensor_ends[JOB_MAX_ARGUMENTS];

char *machine_tensor_end(int argument)
{
    return tensor_ends[argument];
}

void machine_say(const char *text, int length)
{
    fwrite(text, 1, (size_t)length, stdout);
    fflush(stdout);
}

int main(void)
{
    for (int i = 0; i < JOB_MAX_ARGUMENTS; i++) {
        char *memory = fenced_memory();
        if (!memory)
            return EXIT_FAILURE;
        tensor_ends[i] = memory + JOB_TENSOR_BYTES;
    }
    FILE *file = fopen("job.bin", "r+b");
    if (!file || fseek(file, 0, SEEK_END) != 0)
        return EXIT_FAILURE;
    size_t bytes = (size_t)ftell(file);
    Job *job = malloc(bytes);
    rewind(file);
    if (!job || fread(job, bytes, 1, file) != 1)
        return EXIT_FAILURE;
    job_run(job);
    rewind(file);
    return fwrite(job, bytes, 1, file) != 1 || fclose(file) != 0;
}
