/* The dialects, and a printer for each. */
#include "emit/printer/function.h"
#include "emit/printer/operation.h"

static const Dialect sections[ISA_COUNT] = {
    [ISA_AVX512] = {{"avx512", "avx512_dots", "avx2", "avx2_dots", "x86_words", "division"},
                    LAYOUT_REGISTERS,
                    16,
                    "_avx512",
                    "KILN_INLINE KILN_AVX512",
                    "static KILN_AVX512"},
    [ISA_AVX2] = {{"avx2", "avx2_dots", "x86_words", "division"},
                  LAYOUT_REGISTERS,
                  8,
                  "_avx2",
                  "KILN_INLINE KILN_AVX2",
                  "static KILN_AVX2"},
    [ISA_NEON] = {{"neon", "neon_dots", "neon_words", "thirds", "division"},
                  LAYOUT_REGISTERS,
                  4,
                  "_neon",
                  "KILN_INLINE",
                  "static"},
    [ISA_WASM128] = {{"wasm128", "wasm128_words", "thirds", "unfused", "division"},
                     LAYOUT_REGISTERS,
                     4,
                     "_wasm128",
                     "KILN_INLINE",
                     "static"},
    [ISA_VECTOR] = {{"vector", "unfused", "division"},
                    LAYOUT_REGISTERS,
                    4,
                    "_vector",
                    "KILN_INLINE",
                    "static"},
    [ISA_PORTABLE] = {{NULL}, LAYOUT_REGISTERS, 1, "", "KILN_INLINE", "KILN_STATIC"},
};

static const Dialect cuda = {{"cuda", "cuda_dots", "cuda_matrix"}, LAYOUT_ARRAYS,       0,   "",
                             "static __device__ __forceinline__",  "static __device__", true};
static const Dialect opencl = {{"opencl", "opencl_dots"}, LAYOUT_BUILT_IN, 0,   "",
                               "static inline",           "static",        true};

Printer *printer_new(Context *ctx, Target target, Isa isa)
{
    Printer *printer = NEW(ctx, Printer);
    printer->lasting = printer->helpers.ctx = ctx;
    printer->target = target;
    printer->apply = apply;
    printer->function_helper = function_helper;
    printer->dialect = target == TARGET_C        ? &sections[isa]
                       : target == TARGET_OPENCL ? &opencl
                                                 : &cuda;
    for (const char *const *name = printer->dialect->tables; *name; name++)
        table_load(ctx, &printer->table, *name);
    table_load(ctx, &printer->table, "portable");
    table_load(ctx, &printer->table, "fallback");
    table_load(ctx, &printer->table, "fallback_dots");
    table_load(ctx, &printer->signatures, "operations");
    printer_work_in(printer, ctx);
    return printer;
}

void printer_work_in(Printer *printer, Context *ctx)
{
    printer->ctx = ctx;
    printer->functions = printer->costs = printer->guarded = (Map){0};
    printer_begin_function(printer);
}

void printer_share_helpers(Printer *printer, Printer *plain)
{
    printer->plain = plain;
}

void printer_define_parts_by(Printer *printer, PartDefiner *definer, void *data)
{
    printer->define_part = definer;
    printer->part_data = data;
}

void printer_define_tables_by(Printer *printer, TableDefiner *definer, void *data)
{
    printer->define_table = definer;
    printer->table_data = data;
}

const char *printer_helpers(Printer *printer)
{
    return helpers_take(&printer->helpers);
}

Names printer_headers(Printer *printer)
{
    return printer->headers;
}
