/* An entry point: the struct that carries its arguments, its definition and its thunk. */
#include "emit/signature.h"

#include "emit/checks.h"
#include "emit/fixed_text.h"
#include "emit/record.h"
#include "emit/tables.h"
#include "emit/workspace.h"

const Field *routine_field(Context *ctx, const Routine *routine, Param param)
{
    EACH (field, routine->fields)
        if (field->tensor == param.tensor && field->var == param.scalar)
            return field;
    fail(ctx, NOWHERE, "internal: '%s' is no argument of '%s'",
         param.tensor ? param.tensor->name : param.scalar->name, routine->name);
}

const char *field_text(Context *ctx, const Routine *routine, Param param)
{
    return format_text(ctx, "args->%s", routine_field(ctx, routine, param)->name);
}

void add_unpacking(Text *out, Printer *printer, const Routine *routine, Var *var)
{
    print_line(out, 1, "const %s %s = %s;", printer_scalar_type(printer, var->type),
               printer_var_name(printer, var),
               field_text(out->ctx, routine, (Param){.scalar = var}));
}

void add_args_struct(const Unit *unit, Text *out, const Routine *routine)
{
    text_add(out, "typedef struct {\n");
    EACH (field, routine->fields) {
        /* A kernel cannot take a size_t, whose width varies. */
        const char *type = field->is_offset ? "cl_ulong" : field->type;
        text_format(out, "    %s;\n", declaration(out->ctx, type, field->name));
    }
    if (routine->scratch_slots)
        text_format(out, "    void *kiln_scratch[%d];\n", routine->scratch_slots);
    if (routine->turn_slots)
        text_format(out, "    int64_t kiln_turn[%d];\n", routine->turn_slots);
    if (routine->has_workspaces)
        text_add(out, "    kiln_workspaces kiln_work;\n");
    if (routine->twin_name)
        text_format(
            out, "    %s;\n",
            declaration(out->ctx, target_loan(unit->backend->target)->kept_type, "*kiln_loan"));
    text_format(out, "} %s;\n\n", routine->args_type);
}

static const char *args_initializer(Context *ctx, const Routine *routine, Target target,
                                    Fields arguments, bool is_twin)
{
    Names values = {0};
    EACH (argument, arguments) {
        /* Kernels see a complex tensor as its parts. */
        bool counts_pairs = argument->is_offset && !argument->tensor->packing &&
                            type_info[argument->tensor->declared].kind == KIND_COMPLEX;
        const char *own = record_value(routine->kernel, target, argument);
        PUSH(ctx, values,
             own ? own : format_text(ctx, "%s%s", counts_pairs ? "2 * " : "", argument->name));
    }
    if (routine->scratch_slots)
        PUSH(ctx, values, "{NULL}");
    if (routine->turn_slots)
        PUSH(ctx, values, "{0}");
    if (routine->has_workspaces)
        PUSH(ctx, values, "{NULL, NULL, 0, 0}");
    if (routine->twin_name)
        PUSH(ctx, values, is_twin ? "&kiln_loan" : "NULL");
    return join_names(ctx, values, ", ");
}

static const char *thunk_value(Context *ctx, Fields arguments, const Field *argument)
{
    return format_text(ctx, "*(%s)kiln_arguments[%d]", declaration(ctx, argument->type, "*"),
                       (int)(argument - arguments.items));
}

static void add_workspace_thunk(Unit *unit, Text *out, const Routine *routine, Fields arguments)
{
    Context *ctx = unit->ctx;
    Names values = {0};
    EACH (size, routine->workspace_fields)
        EACH (argument, arguments)
            if (argument->var == size->var)
                PUSH(ctx, values, thunk_value(ctx, arguments, argument));
    if (unit->backend->target == TARGET_C)
        PUSH(ctx, values, "kiln_threads");
    text_format(out, "int64_t %s_call(void **kiln_arguments, int kiln_threads)\n{\n",
                routine->workspace_name);
    print_line(out, 1, "return %s(%s);", routine->workspace_name, join_names(ctx, values, ", "));
    text_add(out, "}\n\n");
}

static void add_thunks(Unit *unit, Text *out, const Routine *routine)
{
    Context *ctx = unit->ctx;
    Fields arguments = public_arguments(ctx, routine->kernel, routine->fields);
    if (routine->twin_name) {
        add_workspace_thunk(unit, out, routine, arguments);
        PUSH(ctx, arguments, loan_parameter(unit, routine->fields));
    }
    Names values = {0};
    EACH (argument, arguments)
        PUSH(ctx, values, thunk_value(ctx, arguments, argument));
    text_format(out, "int %s_call(void **kiln_arguments)\n{\n", routine->name);
    print_line(out, 1, "return %s(%s);", routine->twin_name ? routine->twin_name : routine->name,
               join_names(ctx, values, ", "));
    text_add(out, "}\n\n");
}

/* It makes the packer's checks, which include that the bytes can be counted. */
static void add_size_function(Unit *unit, Text *out, const Routine *packer)
{
    Fields arguments =
        name_arguments(unit->ctx, unit->host, packer->kernel, TARGET_C, unit->set->name);
    print_line(out, 0, "%s", size_signature(unit->ctx, packer, arguments));
    text_add(out, "{\n");
    add_checks(unit, out, packer->kernel, "-1");
    print_line(out, 1, "return %s;", print_expr(unit->host, packer->fills->bytes));
    text_add(out, "}\n\n");
}

const char *size_signature(Context *ctx, const Routine *packer, Fields arguments)
{
    Fields sizes = {0};
    EACH (argument, arguments)
        if (argument->var)
            PUSH(ctx, sizes, *argument);
    return format_text(ctx, "int64_t %s(%s)", packer->size_name, parameters_text(ctx, sizes));
}

static Prototype entry_prototype(Unit *unit, const Routine *routine, Fields arguments, bool is_twin)
{
    Fields all = public_arguments(unit->ctx, routine->kernel, arguments);
    if (is_twin)
        PUSH(unit->ctx, all, loan_parameter(unit, arguments));
    return (Prototype){"int", is_twin ? routine->twin_name : routine->name, all,
                       "KILN_DEVICE_ERROR"};
}

Prototypes public_prototypes(Unit *unit, const Routine *routine)
{
    Context *ctx = unit->ctx;
    Prototypes all = {0};
    PUSH(ctx, all, entry_prototype(unit, routine, routine->fields, false));
    if (!routine->twin_name)
        return all;
    Fields sizes = workspace_parameters(unit, routine, routine->fields);
    PUSH(ctx, all, (Prototype){"int64_t", routine->workspace_name, sizes, "-1"});
    PUSH(ctx, all, entry_prototype(unit, routine, routine->fields, true));
    return all;
}

const char *prototype_text(Context *ctx, const Prototype *prototype)
{
    return format_text(ctx, "%s %s(%s)", prototype->result, prototype->name,
                       parameters_text(ctx, prototype->arguments));
}

void add_bare_prototypes(Unit *unit, Text *out, const Routine *routine)
{
    text_add(out, "KILN_BEGIN_C\n");
    Prototypes prototypes = public_prototypes(unit, routine);
    EACH (prototype, prototypes)
        print_line(out, 0, "%s;", prototype_text(unit->ctx, prototype));
    text_add(out, "KILN_END_C\n\n");
}

/* The entry point, or its twin that takes a loan. */
static void add_definition(Unit *unit, Text *out, const Routine *routine, const char *callee,
                           bool is_twin)
{
    Context *ctx = unit->ctx;
    Target target = unit->backend->target;
    const Kernel *kernel = routine->kernel;
    Fields arguments = name_arguments(ctx, unit->host, kernel, target, unit->set->name);
    Prototype prototype = entry_prototype(unit, routine, arguments, is_twin);
    print_line(out, 0, "%s", prototype_text(ctx, &prototype));
    text_add(out, "{\n");
    if (target == TARGET_OPENCL)
        add_refusal(out, "!program", "KILN_BAD_ARGUMENT");
    add_checks(unit, out, kernel, "KILN_BAD_ARGUMENT");
    if (is_twin)
        add_loan_opening(unit, out, routine, arguments);
    if (kernel->record)
        add_record_opening(out, kernel, target, is_twin);

    const char *args = printer_fresh_name(unit->host, "args");
    const char *status = printer_fresh_name(unit->host, "status");
    print_line(out, 1, "%s %s = {%s};", routine->args_type, args,
               args_initializer(ctx, routine, target, arguments, is_twin));
    const char *label = unit->set->section_name ? routine->entry->name : routine->name;
    text_format(out, "    KILN_PROFILE_BEGIN(\"%s\");\n", label);
    print_line(out, 1, "const int %s = %s(&%s);", status, callee, args);
    text_format(out, "    KILN_PROFILE_END(\"%s\");\n", label);
    print_line(out, 1, "return %s;",
               kernel->record ? record_closing(ctx, kernel, target, is_twin, arguments, status)
                              : status);
    text_add(out, "}\n\n");
}

void add_entry_point(Unit *unit, Text *out, const Routine *routine, const char *callee)
{
    if (routine->fills)
        add_size_function(unit, out, routine);
    if (is_hidden(unit, routine))
        text_format(out, "#undef %s\n", routine->name);
    add_definition(unit, out, routine, callee, false);
    if (routine->twin_name) {
        add_workspace_function(unit, out, routine);
        add_definition(unit, out, routine, callee, true);
    }
    if (unit->set->thunks)
        add_thunks(unit, out, routine);
}

const char *launchers_text(Unit *unit, const Section *section, const char *const *callees)
{
    Text entries = {unit->ctx}, out = {unit->ctx};
    for (int i = 0; i < unit->routines.count; i++)
        add_entry_point(unit, &entries, &unit->routines.items[i], callees[i]);
    add_heading(&out, "Launchers");
    text_add(&out, tables_text(unit, unit->host, "static const"));
    text_add(&out, printer_helpers(unit->host));
    EACH (routine, unit->routines)
        add_args_struct(unit, &out, routine);
    text_add(&out, text_string(&section->plans));
    add_heading(&out, "Entry points");
    text_add(&out, text_string(&entries));
    return text_string(&out);
}
