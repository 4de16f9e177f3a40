/* Comes before generated C that kiln itself runs, and hands its parallel loops to kiln's pool. */
struct kiln_hooks {
    void (*parallel_for)(__INT64_TYPE__ count, void (*task)(void *, __INT64_TYPE__, __INT64_TYPE__),
                         void *data);
    int (*threads)(void);
};

extern struct kiln_hooks kiln_hooks;
struct kiln_hooks kiln_hooks;

#define KILN_PARALLEL_FOR(count, task, data) kiln_hooks.parallel_for(count, task, data)
#define KILN_THREAD_COUNT kiln_hooks.threads()
