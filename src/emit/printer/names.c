/* Gives variables and helpers names that nothing else has. */
#include "emit/printer/names.h"

#include "emit/printer/reserved.h"

#include <ctype.h>
#include <string.h>

void printer_reserve_global(Printer *printer, const char *name)
{
    map_put_named(printer->lasting, &printer->globals, name, printer);
}

bool printer_has_name(const Printer *printer, const char *name)
{
    return map_get_named(&printer->globals, name) || map_get_named(&printer->ever_declared, name);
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
                      copy_string(printer->lasting, name), printer);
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
    char *name = copy_string(printer->ctx, wanted);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? *c : '_';
    /* What has been a variable's name is no keyword, and looking through those is slow. */
    bool is_known = map_get_named(&printer->ever_declared, name);
    return take_name(printer, is_known ? name : local_name(printer->ctx, name));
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

const char *helper_name(Printer *printer, const char *stem, int lanes, int packed,
                        const char *ending)
{
    const Dialect *dialect = printer->dialect;
    Text wanted = {printer->ctx};
    text_add(&wanted, stem);
    if (lanes > 1 || printer->target == TARGET_C)
        text_format(&wanted, "x%d", lanes * packed);
    text_format(&wanted, "%s%s", ending, lanes == dialect->lanes ? "" : dialect->tag);
    const char *name = unused_name(printer, text_string(&wanted), &printer->ever_declared);
    name = copy_string(printer->lasting, name);
    printer_reserve_global(printer, name);
    return name;
}
