#include <stdio.h>

static int kiln_identify(cl_device_id device, bool is_cpu)
{
    char name[512] = "", vendor[512] = "", key[sizeof name + sizeof vendor + 8];
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    clGetDeviceInfo(device, CL_DEVICE_VENDOR, sizeof vendor - 1, vendor, NULL);
    snprintf(key, sizeof key, "%s/%s/%s", is_cpu ? "cpu" : "gpu", vendor, name);
    return kiln_find_device(key);
}
