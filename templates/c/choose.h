/* The devices that were tuned. A family ends in a slash, and comes before its members. */
static const struct {
    const char *key;
    int family;
} kiln_devices[] = {
    {"", 0}, /* 0: any other */
@DEVICES@};

KILN_INLINE int kiln_find_device(const char *key)
{
    int found = 0;
    for (int i = 1; i < (int)(sizeof kiln_devices / sizeof kiln_devices[0]); i++) {
        const char *known = kiln_devices[i].key;
        const bool is_family = kiln_devices[i].family == i;
        if (is_family ? !found && !strncmp(key, known, strlen(known)) : !strcmp(key, known))
            found = i;
    }
    return found;
}

typedef struct {
    int device, variant;
    double sizes[@SIZES@];
} kiln_choice;

/* The variant that won on this device, else across its family, else on one of its family, at the
 * sizes nearest by ratio. With none of these it is `variant`. */
KILN_INLINE int kiln_choose(const kiln_choice *choices, int count, int device, const double *sizes,
                            int size_count, int variant)
{
    const int family = kiln_devices[device].family;
    int best_rank = 3;
    double best_ratio = 0;
    for (const kiln_choice *choice = choices; choice < choices + count; choice++) {
        const int rank = choice->device == device ? 0 : choice->device == family ? 1 : 2;
        if (kiln_devices[choice->device].family != family || rank > best_rank)
            continue;
        double ratio = 1;
        for (int i = 0; i < size_count; i++) {
            const double size = sizes[i] ? fabs(sizes[i]) : 1, tuned = choice->sizes[i];
            ratio *= size > tuned ? size / tuned : tuned / size;
        }
        if (rank < best_rank || ratio < best_ratio) {
            best_rank = rank;
            best_ratio = ratio;
            variant = choice->variant;
        }
    }
    return variant;
}
