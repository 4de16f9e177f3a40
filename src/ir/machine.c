/* The table of processors. */
#include "ir/machine.h"

static const Multiply plain_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {NULL},
};

/* A dot instruction: each lane takes a run of `k` elements from each operand. */
#define DOT(name, left, second, total, k) \
    name, TYPE_##left, TYPE_##total, 1, 1, k, LAYOUT_RUNS, .right = TYPE_##second
#define WITH(feature) .needs = 1U << FEATURE_##feature

static const Multiply halves_u8_i8 = {DOT("dot_halves_u8_i8", U8, I8, I32, 4)};
static const Multiply halves_i8_u8 = {DOT("dot_halves_i8_u8", I8, U8, I32, 4)};

static const Multiply avx512_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {DOT("dot_i8_u8", I8, U8, I32, 4), WITH(AVX512VNNI)}, /* vpdpbusd */
    {DOT("dot_u8_i8", U8, I8, I32, 4), WITH(AVX512VNNI)},
    {DOT("dot_small_i8_u8", I8, U8, I32, 4), .in_halves = &halves_i8_u8}, /* vpmaddubsw */
    {DOT("dot_small_u8_i8", U8, I8, I32, 4), .in_halves = &halves_u8_i8},
    {DOT("dot_fused_i16", I16, I16, I32, 2), WITH(AVX512VNNI)}, /* vpdpwssd */
    {DOT("dot_i16", I16, I16, I32, 2)},                         /* vpmaddwd */
    {DOT("dot_bf16", BF16, BF16, F32, 2), WITH(AVX512BF16)},    /* vdpbf16ps */
    {NULL},
};

static const Multiply avx2_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {DOT("dot_i8_u8", I8, U8, I32, 4), WITH(AVXVNNI)},
    {DOT("dot_u8_i8", U8, I8, I32, 4), WITH(AVXVNNI)},
    {DOT("dot_small_i8_u8", I8, U8, I32, 4), .in_halves = &halves_i8_u8},
    {DOT("dot_small_u8_i8", U8, I8, I32, 4), .in_halves = &halves_u8_i8},
    {DOT("dot_fused_i16", I16, I16, I32, 2), WITH(AVXVNNI)},
    {DOT("dot_i16", I16, I16, I32, 2)},
    {NULL},
};

static const Multiply squares_i8 = {"dot_squares_i8", TYPE_I8,          TYPE_I32,  2, 2, 8,
                                    LAYOUT_SQUARES,   .right = TYPE_I8, WITH(I8MM)};

static const Multiply neon_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {DOT("dot_i8", I8, I8, I32, 4), WITH(I8MM), .in_squares = &squares_i8}, /* smmla */
    {DOT("dot_i8", I8, I8, I32, 4), WITH(DOTPROD)},                         /* sdot */
    {DOT("dot_u8_i8", U8, I8, I32, 4), WITH(I8MM)},                         /* usdot */
    {DOT("dot_u8", U8, U8, I32, 4), WITH(DOTPROD)},                         /* udot */
    {DOT("dot_widening_i8", I8, I8, I32, 4)},                               /* smull */
    {DOT("dot_widening_u8", U8, U8, I32, 4)},                               /* umull */
    {DOT("dot_i16", I16, I16, I32, 2)},
    {DOT("dot_bf16", BF16, BF16, F32, 2), WITH(ARMBF16)}, /* bfdot */
    {NULL},
};

static const Multiply wasm_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {DOT("dot_widening_i8", I8, I8, I32, 4)},
    {DOT("dot_widening_u8", U8, U8, I32, 4)},
    {DOT("dot_i16", I16, I16, I32, 2)}, /* i32x4.dot_i16x8_s */
    {NULL},
};

static const Multiply vector_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {DOT("dot_i16", I16, I16, I32, 2)}, /* pmaddwd */
    {NULL},
};

#define DP4A_ROWS                                                        \
    {DOT("dot_i8", I8, I8, I32, 4)}, {DOT("dot_i8_u8", I8, U8, I32, 4)}, \
        {DOT("dot_u8_i8", U8, I8, I32, 4)},                              \
    {                                                                    \
        DOT("dot_u8", U8, U8, I32, 4)                                    \
    }
#define BYTE_MMA(name, left, second) \
    name, TYPE_##left, TYPE_I32, 16, 8, 32, LAYOUT_FRAGMENTS, TYPE_##second

static const Multiply dp4a_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    DP4A_ROWS,
    {NULL},
};

static const Multiply tensor_core_multiplies[] = {
    {"fma", TYPE_F32, TYPE_F32, 1, 1, 1},
    {"fma", TYPE_F64, TYPE_F64, 1, 1, 1},
    {"mma", TYPE_F16, TYPE_F32, 16, 8, 16, LAYOUT_FRAGMENTS},
    {"mma", TYPE_BF16, TYPE_F32, 16, 8, 16, LAYOUT_FRAGMENTS},
    {BYTE_MMA("mma_i8", I8, I8)},
    {BYTE_MMA("mma_i8_u8", I8, U8)},
    {BYTE_MMA("mma_u8_i8", U8, I8)},
    {BYTE_MMA("mma_u8", U8, U8)},
    DP4A_ROWS,
    {NULL},
};

enum {
    IN_C = CAN_SHUFFLE | CAN_TRANSPOSE | CAN_PUN_LANES | CAN_PREFETCH | CAN_OVERRUN_LOCALS |
           CAN_TRACK_POSITIONS,
    IN_WASM = (IN_C & ~CAN_PREFETCH) | SPILLS_EAGERLY,
    IN_CUDA = CAN_ADD_F64_ATOMICALLY | NEEDS_ALIGNED_VECTORS | PREFERS_SHORT_INDICES |
              PREFERS_HELD_ROWS | HAS_AMPLE_REGISTERS | CAN_CUT_RUNS | HAS_NATIVE_EXP2
};

static const Processor sections[ISA_COUNT] = {
    [ISA_AVX512] = {"avx512", 512, 32, {16, 8, 1}, true, IN_C | CAN_STREAM, avx512_multiplies},
    [ISA_AVX2] = {"avx2", 256, 16, {8, 1}, true, IN_C | CAN_STREAM, avx2_multiplies},
    [ISA_NEON] = {"neon", 128, 32, {4, 1}, true, IN_C, neon_multiplies},
    [ISA_WASM128] = {"wasm128", 128, 16, {4, 1}, true, IN_WASM, wasm_multiplies},
    [ISA_VECTOR] = {"vector", 128, 16, {4, 1}, true, IN_C & ~CAN_PUN_LANES, vector_multiplies},
    [ISA_PORTABLE] = {"portable", 0, 16, {1}, true, IN_C, plain_multiplies},
};

static const Processor opencl_cpu = {"OpenCL CPU",    0,     16,
                                     {8, 16, 1},      false, CAN_TRANSPOSE | HAS_OPTIONAL_SUBGROUPS,
                                     plain_multiplies};

#define OPENCL_GPU(name) \
    name, .capabilities = HAS_OPTIONAL_SUBGROUPS | CAN_CUT_RUNS, .multiplies = dp4a_multiplies

/* From the makers' guides; none has been measured. A subgroup is the narrowest that a family's
 * recent members have, since any multiple of it serves. */
static const Processor opencl_gpus[GPU_FAMILY_COUNT] = {
    [GPU_OTHER] = {OPENCL_GPU("OpenCL GPU")},
    [GPU_AMD] = {OPENCL_GPU("AMD GPU"), .subgroup = 32},
    [GPU_INTEL] = {OPENCL_GPU("Intel GPU"), .subgroup = 8},
    [GPU_ADRENO] = {OPENCL_GPU("Adreno"), .subgroup = 32},
    [GPU_MALI] = {OPENCL_GPU("Mali"), .workers = 64, .subgroup = 16, .lacks_sram = true},
};

/* The last resort, of one worker, stays short. */
static const Processor opencl_least = {"OpenCL GPU",    0, 0, {1}, false, HAS_OPTIONAL_SUBGROUPS,
                                       plain_multiplies};

/* The newest first. */
static const struct {
    int arch;
    Processor processor;
} architectures[] = {
    {90, {"sm_90", .capabilities = IN_CUDA | CAN_COPY_IN_BULK, tensor_core_multiplies}},
    {75, {"sm_75", .capabilities = IN_CUDA, tensor_core_multiplies}},
    {61, {"sm_61", .capabilities = IN_CUDA, dp4a_multiplies}},
    {0, {"sm_50", .capabilities = IN_CUDA, plain_multiplies}},
};

const Processor *machine_processor(const Machine *machine)
{
    if (machine->target == TARGET_C)
        return &sections[machine->isa];
    if (machine->target == TARGET_OPENCL)
        return machine->is_cpu            ? &opencl_cpu
               : machine->max_workers > 1 ? &opencl_gpus[machine->family]
                                          : &opencl_least;
    int row = 0;
    while (machine->arch < architectures[row].arch)
        row++;
    return &architectures[row].processor;
}

bool machine_has(const Machine *machine, Capability capability)
{
    return machine_processor(machine)->capabilities & capability;
}

const Multiply *machine_next_multiply(const Machine *machine, const Multiply *previous,
                                      OperandLayout layout)
{
    const Multiply *row = previous ? previous + 1 : machine_processor(machine)->multiplies;
    while (row->name && (row->layout != layout || (row->needs & machine->lacks)))
        row++;
    return row->name ? row : NULL;
}

const Multiply *machine_multiply(const Machine *machine, Type operand, OperandLayout layout)
{
    const Multiply *row = machine_next_multiply(machine, NULL, layout);
    while (row && row->operand != operand)
        row = machine_next_multiply(machine, row, layout);
    return row;
}

bool machine_is_gpu(const Machine *machine)
{
    return !machine->is_cpu && machine->max_workers > 1;
}

bool can_transpose(const Machine *machine, Type type)
{
    return machine_has(machine, CAN_TRANSPOSE) &&
           (type == TYPE_F32 || type == TYPE_I32 || type == TYPE_F64);
}

int machine_subgroup(const Machine *machine, Config config)
{
    return machine_has(machine, HAS_OPTIONAL_SUBGROUPS) ? (int)config_get(config, "subgroup", 0)
                                                        : machine->subgroup;
}
