/* The dialects, and the names of variables, types and helpers. */
#include "emit/printer/state.h"

#include <ctype.h>
#include <string.h>

static const Dialect sections[ISA_COUNT] = {
    [ISA_AVX512] = {{"avx512", "avx2"},
                    LAYOUT_REGISTERS,
                    16,
                    "_avx512",
                    "KILN_INLINE KILN_AVX512",
                    "static KILN_AVX512"},
    [ISA_AVX2] =
        {{"avx2"}, LAYOUT_REGISTERS, 8, "_avx2", "KILN_INLINE KILN_AVX2", "static KILN_AVX2"},
    [ISA_NEON] = {{"neon"}, LAYOUT_REGISTERS, 4, "_neon", "KILN_INLINE", "static"},
    [ISA_PORTABLE] = {{NULL}, LAYOUT_REGISTERS, 1, "", "KILN_INLINE", "static"},
};

static const Dialect cuda = {
    {"cuda", "cuda_matrix"}, LAYOUT_ARRAYS, 0, "", "static __device__ __forceinline__",
    "static __device__"};
static const Dialect opencl = {{"opencl"}, LAYOUT_BUILT_IN, 0, "", "static inline", "static"};

Printer *printer_new(Context *ctx, Target target, Isa isa)
{
    Printer *printer = NEW(ctx, Printer);
    printer->lasting = printer->helpers.ctx = ctx;
    printer->target = target;
    printer->dialect = target == TARGET_C        ? &sections[isa]
                       : target == TARGET_OPENCL ? &opencl
                                                 : &cuda;
    for (const char *const *name = printer->dialect->tables; *name; name++)
        table_load(ctx, &printer->table, *name);
    table_load(ctx, &printer->table, "portable");
    table_load(ctx, &printer->table, "fallback");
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

void printer_reserve_global(Printer *printer, const char *name)
{
    map_put_named(printer->lasting, &printer->globals, name, printer);
}

void printer_begin_function(Printer *printer)
{
    printer->scope = NEW(printer->ctx, Scope);
    printer->scope->usual_mask = TYPE_BOOL;
}

static const char *unused_name(Printer *printer, const char *wanted, const Map *variables)
{
    const char *joint = wanted[strlen(wanted) - 1] == '_' ? "" : "_";
    return vacant_name(printer->ctx, wanted, joint, &printer->globals, variables);
}

static const char *take_name(Printer *printer, const char *wanted)
{
    Scope *scope = printer->scope;
    const char *name = unused_name(printer, wanted, &scope->in_use);
    map_put_named(printer->ctx, &scope->in_use, name, scope);
    if (!map_get_named(&printer->ever_declared, name))
        map_put_named(printer->lasting, &printer->ever_declared,
                      copy_text(printer->lasting, name, strlen(name)), printer);
    PUSH(printer->ctx, scope->declared, name);
    return name;
}

const char *printer_fresh_name(Printer *printer, const char *wanted)
{
    return take_name(printer, variable_name(printer->ctx, wanted));
}

const char *declare_name(Printer *printer, const char *wanted)
{
    if (!wanted || !*wanted)
        wanted = "value";
    char *name = format_text(printer->ctx, "%s", wanted);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? *c : '_';
    return take_name(printer, local_name(printer->ctx, name));
}

const char *declare_var(Printer *printer, const Var *var, Form form)
{
    const char *name = declare_name(printer, var->name);
    map_put(printer->ctx, &printer->scope->names, var, (void *)name);
    if (var->type == TYPE_BOOL)
        map_put(printer->ctx, &printer->scope->mask_forms, var,
                form == FORM_WIDE_MASK ? printer : NULL);
    return name;
}

Form form_of_var(Printer *printer, const Var *var)
{
    return map_get(&printer->scope->mask_forms, var) ? FORM_WIDE_MASK : (Form)var->type;
}

static const char *outside_name(Printer *printer, const void *thing, const char *wanted)
{
    const char *name = map_get(&printer->scope->names, thing);
    if (!name) {
        name = printer_fresh_name(printer, wanted);
        map_put(printer->ctx, &printer->scope->names, thing, (void *)name);
    }
    return name;
}

const char *printer_var_name(Printer *printer, const Var *var)
{
    return outside_name(printer, var, var->name);
}

const char *printer_tensor_name(Printer *printer, const Tensor *tensor)
{
    return outside_name(printer, tensor, tensor->name);
}

Form mask_form_for(Printer *printer, Form form, int lanes)
{
    bool has_widths = lanes > 1 && printer->dialect->layout != LAYOUT_ARRAYS;
    return has_widths && form_is_wide(form) ? FORM_WIDE_MASK : TYPE_BOOL;
}

bool is_pair(Printer *printer, Site site)
{
    return printer->dialect->layout == LAYOUT_REGISTERS && site.lanes > 1 && !site.is_half &&
           form_is_wide(site.form);
}

const char *type_suffix(Printer *printer, Form form, int lanes)
{
    bool has_widths = mask_form_for(printer, TYPE_I64, lanes) == FORM_WIDE_MASK;
    return form == TYPE_BOOL && has_widths ? "m32" : form_name(form);
}

const char *helper_name(Printer *printer, const char *stem, int lanes, const char *ending)
{
    const Dialect *dialect = printer->dialect;
    Text wanted = {printer->ctx};
    text_add(&wanted, stem);
    if (lanes > 1 || printer->target == TARGET_C)
        text_format(&wanted, "x%d", lanes);
    text_format(&wanted, "%s%s", ending, lanes == dialect->lanes ? "" : dialect->tag);
    const char *name = unused_name(printer, text_string(&wanted), &printer->ever_declared);
    name = copy_text(printer->lasting, name, strlen(name));
    printer_reserve_global(printer, name);
    return name;
}

static const char *struct_type(Printer *printer, Site site)
{
    const char *key = format_text(printer->ctx, "struct %d %d", site.form, site.lanes);
    const char *name = helpers_find(&printer->helpers, key);
    if (name)
        return name;
    name = helper_name(printer, type_suffix(printer, site.form, site.lanes), site.lanes, "");
    const char *text = is_pair(printer, site)
                           ? format_text(printer->ctx, "typedef struct {\n    %s lo, hi;\n} %s;\n",
                                         macro_text(printer, 'R', site), name)
                           : format_text(printer->ctx, "struct %s {\n    %s lane[%d];\n};\n", name,
                                         macro_text(printer, 'S', site), site.lanes);
    helpers_add(&printer->helpers, key, name, text);
    return name;
}

const char *type_text(Printer *printer, Site site)
{
    if (site.form != FORM_WIDE_MASK)
        site.form = type_info[site.form].compute;
    if (site.lanes == 1)
        return macro_text(printer, 'S', site);
    if (printer->dialect->layout == LAYOUT_ARRAYS || is_pair(printer, site))
        return struct_type(printer, site);
    return macro_text(printer, 'R', site);
}

const char *printer_scalar_type(Printer *printer, Type type)
{
    return type_text(printer, (Site){type, 1});
}

const char *printer_element_type(Printer *printer, Type stored)
{
    Type part = type_info[stored].kind == KIND_COMPLEX ? type_info[stored].compute : stored;
    return macro_text(printer, 'E', (Site){part, 1});
}

const char *printer_helpers(Printer *printer)
{
    return helpers_take(&printer->helpers);
}

Names printer_headers(Printer *printer)
{
    return printer->headers;
}
