#include <string.h>

/* What a checked kernel writes: the site, the value, the limit and the indices. */
#define KILN_RECORD_LENGTH (3 + KILN_CHECK_INDICES)

typedef struct {
    int line, rank, float_bytes;
    const char *text, *tensor, *indices, *source;
} kiln_site;

static double kiln_number(int64_t value, int float_bytes)
{
    const uint32_t low = (uint32_t)value;
    float narrow;
    double wide;
    memcpy(&narrow, &low, sizeof narrow);
    memcpy(&wide, &value, sizeof wide);
    return float_bytes == 4 ? (double)narrow : float_bytes == 8 ? wide : (double)value;
}

/* Gives the call's status. */
static int kiln_report(int status, const int64_t *record, const kiln_site *sites, kiln_check *check)
{
    if (check)
        memset(check, 0, sizeof *check);
    if (status != KILN_OK || !record[0])
        return status;
    if (check) {
        const kiln_site *site = &sites[record[0] - 1];
        check->site = record[0];
        check->value = record[1];
        check->limit = record[2];
        memcpy(check->index, record + 3, sizeof check->index);
        check->number = kiln_number(record[1], site->float_bytes);
        check->rank = site->rank;
        check->line = site->line;
        check->text = site->text;
        check->tensor = site->tensor;
        check->indices = site->indices;
        check->source = site->source;
    }
    return KILN_CHECK_FAILED;
}
