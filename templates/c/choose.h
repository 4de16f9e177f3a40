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

/* A table of these is sorted by device, and then by the first size. */
typedef struct {
    int device, variant;
    int place; /* the least wins a tie */
    double sizes[@SIZES@];
} kiln_choice;

KILN_INLINE int kiln_bisect(const kiln_choice *choices, int count, int device, double size)
{
    int low = 0;
    while (low < count) {
        const int middle = (low + count) / 2;
        if (choices[middle].device < device ||
            (choices[middle].device == device && choices[middle].sizes[0] < size))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

KILN_INLINE double kiln_ratio(double size, double tuned)
{
    size = size ? fabs(size) : 1;
    return size > tuned ? size / tuned : tuned / size;
}

/* The device's choice whose sizes are nearest by ratio, or NULL. It looks down and up from the first
 * size, until that alone is too far. */
KILN_INLINE const kiln_choice *kiln_nearest(const kiln_choice *choices, int count, int device,
                                            const double *sizes, int size_count)
{
    const double first = size_count ? fabs(sizes[0]) : 1;
    const int start = kiln_bisect(choices, count, device, first);
    const kiln_choice *best = NULL;
    double least = 0;
    for (int step = 1; step >= -1; step -= 2) {
        for (int at = start - (step < 0); at >= 0 && at < count; at += step) {
            double ratio = kiln_ratio(first, choices[at].sizes[0]);
            if (choices[at].device != device || (best && ratio > least))
                break;
            for (int i = 1; i < size_count; i++)
                ratio *= kiln_ratio(sizes[i], choices[at].sizes[i]);
            if (!best || ratio < least || (ratio == least && choices[at].place < best->place)) {
                best = &choices[at];
                least = ratio;
            }
        }
    }
    return best;
}

/* The variant that won on this device, else the one for its family. With neither it is 0. */
KILN_INLINE int kiln_choose(const kiln_choice *choices, int count, int device, const double *sizes,
                            int size_count)
{
    for (;; device = kiln_devices[device].family) {
        const kiln_choice *choice = kiln_nearest(choices, count, device, sizes, size_count);
        if (choice || device == kiln_devices[device].family)
            return choice ? choice->variant : 0;
    }
}
