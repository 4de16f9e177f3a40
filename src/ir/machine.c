/* The table of processors. */
#include "ir/machine.h"

static const Multiply plain_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {NULL},
};

static const Multiply vector_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {"dot_pairs", TYPE_I8, TYPE_I32, 1, 1, 2, LAYOUT_RUNS},
    {"dot_pairs", TYPE_U8, TYPE_I32, 1, 1, 2, LAYOUT_RUNS},
    {NULL},
};

static const Multiply tensor_core_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {"mma", TYPE_F16, TYPE_F32, 16, 8, 16, LAYOUT_FRAGMENTS, SCOPE_SUBGROUP},
    {"mma", TYPE_BF16, TYPE_F32, 16, 8, 16, LAYOUT_FRAGMENTS, SCOPE_SUBGROUP},
    {NULL},
};

enum {
    IN_C = CAN_SHUFFLE | CAN_PUN_LANES | CAN_PREFETCH | CAN_OVERRUN_LOCALS | CAN_TRACK_POSITIONS,
    IN_CUDA = CAN_ADD_F64_ATOMICALLY | NEEDS_ALIGNED_VECTORS | PREFERS_SHORT_INDICES |
              PREFERS_HELD_ROWS | HAS_AMPLE_REGISTERS
};

static const Processor sections[ISA_COUNT] = {
    [ISA_AVX512] = {"avx512", 512, 32, {16, 8, 1}, true, IN_C | CAN_STREAM, vector_multiplies},
    [ISA_AVX2] = {"avx2", 256, 16, {8, 1}, true, IN_C | CAN_STREAM, vector_multiplies},
    [ISA_NEON] = {"neon", 128, 32, {4, 1}, true, IN_C, vector_multiplies},
    [ISA_PORTABLE] = {"portable", 0, 16, {1}, true, IN_C, plain_multiplies},
};

static const Processor opencl_cpu = {
    "OpenCL CPU", 0, 16, {8, 16, 1}, false, HAS_OPTIONAL_SUBGROUPS, plain_multiplies};
static const Processor opencl_gpu = {"OpenCL GPU",    0, 0, {1}, false, HAS_OPTIONAL_SUBGROUPS,
                                     plain_multiplies};

/* The newest first. */
static const struct {
    int arch;
    Processor processor;
} architectures[] = {
    {90, {"sm_90", .capabilities = IN_CUDA | CAN_COPY_IN_BULK, tensor_core_multiplies}},
    {75, {"sm_75", .capabilities = IN_CUDA, tensor_core_multiplies}},
    {0, {"sm_50", .capabilities = IN_CUDA, plain_multiplies}},
};

const Processor *machine_processor(const Machine *machine)
{
    if (machine->target == TARGET_C)
        return &sections[machine->isa];
    if (machine->target == TARGET_OPENCL)
        return machine->is_cpu ? &opencl_cpu : &opencl_gpu;
    int row = 0;
    while (machine->arch < architectures[row].arch)
        row++;
    return &architectures[row].processor;
}

bool machine_has(const Machine *machine, Capability capability)
{
    return machine_processor(machine)->capabilities & capability;
}

const Multiply *machine_multiply(const Machine *machine, Type operand, OperandLayout layout)
{
    for (const Multiply *row = machine_processor(machine)->multiplies; row->name; row++)
        if (row->operand == operand && row->layout == layout)
            return row;
    return NULL;
}

bool machine_is_gpu(const Machine *machine)
{
    return !machine->is_cpu && machine->max_workers > 1;
}

bool can_transpose(const Machine *machine, Type type)
{
    return machine_has(machine, CAN_SHUFFLE) &&
           (type == TYPE_F32 || type == TYPE_I32 || type == TYPE_F64);
}

int machine_subgroup(const Machine *machine, Config config)
{
    return machine_has(machine, HAS_OPTIONAL_SUBGROUPS) ? (int)config_get(config, "subgroup", 0)
                                                        : machine->subgroup;
}
