/* The host file defines this where the device can shuffle. Work-items are then numbered subgroup by
 * subgroup, since a driver may group them as it likes. */
#ifdef KILN_HAS_SUBGROUPS
#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#define KILN_WORKER() (get_sub_group_id() * get_max_sub_group_size() + get_sub_group_local_id())
#endif
