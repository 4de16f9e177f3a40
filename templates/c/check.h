#ifndef KILN_CHECK_INDICES
#define KILN_CHECK_INDICES 12

/* The first fault of a checked call, which then returns KILN_CHECK_FAILED. After KILN_OK it is all
 * zeros. The call waits for its work. The record is in the host's memory, and may be NULL. */
typedef struct {
    int64_t site;  /* which of the kernel's checks, from 1 */
    int64_t value; /* the subscript, or the element that an assertion read: of a float, its bits */
    int64_t limit; /* the size of a subscript's dimension */
    int64_t index[KILN_CHECK_INDICES]; /* the first `rank` are the values of `indices` */
    double number;                     /* `value` as a number, whatever its type */
    int rank, line;
    const char *text;    /* what went wrong; like the next three, a constant */
    const char *tensor;  /* its name, or "" */
    const char *indices; /* their names, as in "i, j" */
    const char *source;  /* the text of the line */
} kiln_check;
#endif
