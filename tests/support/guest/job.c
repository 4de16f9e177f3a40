/* Makes the calls of a job, on the emulated machine. */
#include "job.h"

#include <string.h>

/* "@000042\n". The last of these tells which call crashed. */
static void announce(int64_t number)
{
    char text[] = "@000000\n";
    for (char *digit = text + 6; number; number /= 10)
        *digit-- = (char)('0' + number % 10);
    machine_say(text, sizeof text - 1);
}

static char *place_of(const JobCall *call, int argument)
{
    return machine_tensor_end(argument) - call->arguments[argument].bytes;
}

static void make_call(char *job, JobCall *call)
{
    uint64_t values[JOB_MAX_ARGUMENTS];
    void *frame[JOB_MAX_ARGUMENTS];
    for (int i = 0; i < call->argument_count; i++) {
        const JobArgument *argument = &call->arguments[i];
        values[i] = argument->value;
        frame[i] = &values[i];
        if (argument->offset)
            values[i] +=
                (uintptr_t)memcpy(place_of(call, i), job + argument->offset, argument->bytes);
    }
    call->status = job_entries[call->entry](frame);
    for (int i = 0; i < call->argument_count; i++)
        memcpy(job + call->arguments[i].offset, place_of(call, i), call->arguments[i].bytes);
}

void job_run(Job *job)
{
    for (int64_t number = 0; number < job->call_count; number++) {
        announce(number);
        make_call((char *)job, &job->calls[number]);
    }
}
