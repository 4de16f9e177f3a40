/* The dependency file of `kiln gen`, for Make, Ninja and CMake. */
#ifndef KILN_CLI_DEPFILE_H
#define KILN_CLI_DEPFILE_H

#include "base/file.h"

File dependency_file(Context *ctx, const char *path, Names outputs, Names inputs);

/* By its form alone: Ninja reads no comments, so the file cannot have a banner. */
bool is_dependency_file(Context *ctx, const char *text);

#endif
