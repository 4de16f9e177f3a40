/* Runs a job as a Linux program, for qemu's user mode. The results replace the file job.bin. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "job.h"

static char *tensor_ends[JOB_MAX_ARGUMENTS];

char *machine_tensor_end(int argument)
{
    return tensor_ends[argument];
}

void machine_say(const char *text, int length)
{
    if (write(STDOUT_FILENO, text, (size_t)length) != length)
        abort();
}

int main(void)
{
    for (int i = 0; i < JOB_MAX_ARGUMENTS; i++) {
        char *memory =
            mmap(NULL, 2 * JOB_TENSOR_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED || mprotect(memory, JOB_TENSOR_BYTES, PROT_READ | PROT_WRITE) != 0)
            return EXIT_FAILURE;
        tensor_ends[i] = memory + JOB_TENSOR_BYTES;
    }
    int file = open("job.bin", O_RDWR);
    size_t bytes = (size_t)lseek(file, 0, SEEK_END);
    Job *job = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (job == MAP_FAILED)
        return EXIT_FAILURE;
    job_run(job);
    return EXIT_SUCCESS;
}
