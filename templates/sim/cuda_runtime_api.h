/* Generated headers include this for cudaStream_t. */
#include "cuda_runtime.h"
