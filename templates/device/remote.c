/* The program that `--runner` runs: linked with some variants, it holds their tensors, and calls and
 * times them as its standard input asks. It needs only the C library, and ends when its input does.
 * src/device/remote.c is the other side. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <unistd.h>
#endif

#include "remote.h"
#include "wire.h"

typedef struct {
    const char *name;
    void (*serve)(void);
} request;

/* It starts a line of its own, after whatever a driver may have printed. */
static void say(const char *lead, const char *format, va_list values)
{
    char text[2 * WIRE_CHUNK + 1];
    size_t length = strlen(strcpy(text, lead));
    vsnprintf(text + length, sizeof text - length, format, values);
    printf("\n" WIRE_MARK "%016" PRIx64 " %s\n", wire_digest(text, strlen(text)), text);
    fflush(stdout);
}

static void answer(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    say("", format, values);
    va_end(values);
}

static void refuse(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    say("!", format, values);
    va_end(values);
    exit(EXIT_FAILURE);
}

static size_t chunk_at(size_t at, size_t bytes)
{
    return bytes - at < WIRE_CHUNK ? bytes - at : WIRE_CHUNK;
}

static void answer_data(const char *data, size_t bytes)
{
    char text[2 * WIRE_CHUNK + 1];
    answer("%" PRIx64, (uint64_t)bytes);
    for (size_t at = 0; at < bytes; at += WIRE_CHUNK) {
        wire_encode(text, data + at, chunk_at(at, bytes));
        answer("%s", text);
    }
}

/* Each word of a request is a line. It is valid until the next. */
static const char *word(void)
{
    static char line[2 * WIRE_CHUNK + 8];
    do {
        if (!fgets(line, sizeof line, stdin))
            exit(EXIT_SUCCESS);
        line[strcspn(line, "\r\n")] = '\0';
    } while (!*line);
    return line;
}

static uint64_t number(void)
{
    return strtoull(word(), NULL, 16);
}

static void *room_for(size_t bytes)
{
    void *room = calloc(bytes + 1, 1);
    if (!room)
        refuse("the device is out of memory");
    return room;
}

#ifdef REMOTE_OPENCL
#include "remote_opencl.h"
#else
#include "remote_cpu.h"
#endif

/* Contents are sent once, and then go by their digest. */
typedef struct contents {
    struct contents *next;
    uint64_t digest;
    size_t bytes;
    char *data;
} contents;

static contents *kept;

/* For a checked kernel's `kiln_check`. */
static int64_t record[64];

static void serve_allocate(void)
{
    uint64_t bytes = number(), memory = bytes < SIZE_MAX / 2 ? device_allocate((size_t)bytes) : 0;
    if (!memory)
        refuse("the device cannot allocate %" PRIu64 " bytes", bytes);
    answer("%" PRIx64, memory);
}

/* A chunk that repeats the one before is an equals sign. */
static void serve_keep(void)
{
    contents *fresh = (contents *)room_for(sizeof *fresh);
    fresh->digest = number();
    fresh->bytes = (size_t)number();
    fresh->data = (char *)room_for(fresh->bytes);
    for (size_t at = 0; at < fresh->bytes; at += WIRE_CHUNK) {
        const char *text = word();
        if (*text == '=' && at > 0)
            memcpy(fresh->data + at, fresh->data + at - WIRE_CHUNK, chunk_at(at, fresh->bytes));
        else
            wire_decode(fresh->data + at, text, chunk_at(at, fresh->bytes));
    }
    if (wire_digest(fresh->data, fresh->bytes) != fresh->digest)
        refuse("the runner damaged the data on its way to the device");
    fresh->next = kept;
    kept = fresh;
    answer("done");
}

static void serve_write(void)
{
    uint64_t memory = number(), offset = number(), digest = number();
    const contents *found = kept;
    while (found && found->digest != digest)
        found = found->next;
    if (found)
        device_write(memory, (size_t)offset, found->data, found->bytes);
    else
        refuse("the runner damaged a request");
    answer("done");
}

static void serve_digest(void)
{
    uint64_t memory = number();
    size_t offset = (size_t)number(), bytes = (size_t)number();
    answer("%" PRIx64, wire_digest(device_read(memory, offset, bytes), bytes));
}

static void serve_read(void)
{
    uint64_t memory = number();
    size_t offset = (size_t)number(), bytes = (size_t)number();
    answer_data(device_read(memory, offset, bytes), bytes);
}

static void serve_record(void)
{
    answer_data((const char *)record, sizeof record);
}

static uint64_t nanoseconds(void)
{
#ifdef _WIN32
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (uint64_t)(1e9 * (double)ticks.QuadPart / (double)rate.QuadPart);
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
#endif
}

/* Ending a runner may not end its program, and a call that hangs would slow all later ones. */
static void limit_life(unsigned seconds)
{
#if defined(__linux__) || defined(__APPLE__)
    alarm(seconds);
#endif
    (void)seconds;
}

/* Calls a routine on each of several frames in turn. Gives its status and the time of all the calls.
 */
static void serve_call(void)
{
    enum { CHECK_FAILED = 3 };
    const char *name = word();
    const remote_routine *routine = remote_routines;
    while (routine->name && strcmp(routine->name, name) != 0)
        routine++;
    if (!routine->name)
        refuse("the program lacks '%s'", name);
    limit_life((unsigned)number());
    use_threads((int)number());
    size_t turns = (size_t)number(), width = (size_t)number(), slots = width * (size_t)number();
    uint64_t *values = (uint64_t *)room_for(slots * sizeof *values);
    void **frames = (void **)room_for(slots * sizeof *frames);
    for (size_t i = 0; i < slots; i++) {
        values[i] = number();
        frames[i] = &values[i];
    }
    int status = 0;
    device_finish();
    uint64_t start = nanoseconds();
    for (size_t turn = 0, at = 0; turn < turns && (!status || status == CHECK_FAILED); turn++) {
        status = routine->call(frames + at);
        at = at + width < slots ? at + width : 0;
    }
    device_finish();
    uint64_t time = nanoseconds() - start;
    limit_life(0);
    answer("%x %" PRIx64, status, time);
    free(values);
    free(frames);
}

static const request common_requests[] = {
    {"allocate", serve_allocate}, {"keep", serve_keep}, {"write", serve_write},
    {"digest", serve_digest},     {"read", serve_read}, {"record", serve_record},
    {"call", serve_call},         {NULL, NULL}};

static const request *find_request(const request *requests, const char *name)
{
    while (requests->name && strcmp(requests->name, name) != 0)
        requests++;
    return requests->name ? requests : NULL;
}

/* kiln says nothing until it is greeted, so a runner's own steps cannot swallow a request. */
int main(void)
{
    const uint16_t one = 1;
    if (*(const char *)&one != 1)
        refuse("the device is big-endian");
    start_device();
    answer("%" PRIx64, (uint64_t)(uintptr_t)record);
    for (;;) {
        const char *name = word();
        const request *found = find_request(common_requests, name);
        found = found ? found : find_request(device_requests, name);
        if (found)
            found->serve();
        else
            refuse("the runner damaged a request");
    }
}
