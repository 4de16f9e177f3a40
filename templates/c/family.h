/* A maker's own families are too wide to share winners: Intel's 6 runs from Atom to Xeon. This gives
 * the narrower one of the CPU with that key, and a slash; or nothing if it needs none. */
static inline const char *kiln_narrow_family(const char *key)
{
    static const char *const families[][3] = {
        {"GenuineIntel/6/", "GenuineIntel/6/atom/",
         " 28 38 39 53 54 55 74 76 77 90 92 95 117 122 134 150 156 175 182 190 221 "},
        {"GenuineIntel/6/", "GenuineIntel/6/phi/", " 87 133 "},
        {"GenuineIntel/6/", "GenuineIntel/6/xeon/",
         " 45 46 47 62 63 79 85 86 106 108 143 173 174 207 "},
        {"GenuineIntel/6/", "GenuineIntel/6/core/", NULL},
        {"arm/0x41/", "arm/0x41/in-order/", " 0xd02 0xd03 0xd04 0xd05 0xd46 0xd80 "},
        {"arm/0x41/", "arm/0x41/out-of-order/", NULL},
    };
    const char *model = strrchr(key, '/') + 1;
    char word[32];
    snprintf(word, sizeof word, " %.24s ", model);
    for (size_t i = 0; i < sizeof families / sizeof families[0]; i++)
        if (strlen(families[i][0]) == (size_t)(model - key) &&
            !strncmp(key, families[i][0], (size_t)(model - key)) &&
            (!families[i][2] || strstr(families[i][2], word)))
            return families[i][1];
    return "";
}
