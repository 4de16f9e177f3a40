/* Each target's writer. */
#ifndef KILN_EMIT_FILES_H
#define KILN_EMIT_FILES_H

#include "emit/unit.h"

extern const Backend c_backend, cuda_backend, ptx_backend, opencl_backend;
void add_c_files(Unit *unit, GeneratedFiles *files);
void add_cuda_files(Unit *unit, GeneratedFiles *files);
void add_ptx_files(Unit *unit, GeneratedFiles *files);
void add_opencl_files(Unit *unit, GeneratedFiles *files);

/* PTX is made of these two. The second gives a section's includes, helpers and kernels. */
Launch add_cuda_kernel(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                       const Pass *lowered);
const char *cuda_device_code(Unit *unit, const Section *section);

/* What nvcc makes PTX of. */
const char *ptx_source(Unit *unit, const Section *section);

#endif
