typedef void kiln_task(void *context, int64_t first, int64_t last);
