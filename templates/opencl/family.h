/* A GPU's first rung, by the start of CL_DEVICE_VENDOR. */
static unsigned kiln_family(const char *vendor)
{
    static const struct {
        const char *vendor;
        unsigned rung;
    } families[] = {
        {"Advanced Micro", KILN_AMD}, {"AMD", KILN_AMD},         {"Intel", KILN_INTEL},
        {"QUALCOMM", KILN_ADRENO},    {"Qualcomm", KILN_ADRENO}, {"ARM", KILN_MALI},
        {"Arm", KILN_MALI},
    };
    for (size_t i = 0; i < sizeof families / sizeof families[0]; i++)
        if (strncmp(vendor, families[i].vendor, strlen(families[i].vendor)) == 0)
            return families[i].rung;
    return KILN_GPU;
}
