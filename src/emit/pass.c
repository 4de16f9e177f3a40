/* The parts of a pass's function that are alike on every target. */
#include "emit/pass.h"

#include "emit/printer/syntax.h"
#include "emit/tables.h"
#include "lower/lower.h"

#include <string.h>

/* Rows may be padded, and C has no empty array. */
static int64_t local_elements(const Tensor *local)
{
    int64_t elements = 1;
    for (int d = 0; d < local->rank; d++) {
        int64_t span = local->dims[d]->value.integer * local->strides[d]->value.integer;
        elements = span > elements ? span : elements;
    }
    return elements;
}

int64_t local_bytes(const Tensor *local)
{
    return local_elements(local) * type_info[local->type].bytes;
}

int64_t total_bytes(Tensors locals)
{
    int64_t bytes = 0;
    EACH (local, locals)
        bytes += local_bytes(*local);
    return bytes;
}

static Tensors used_locals(Context *ctx, const Pass *pass, const Uses *uses)
{
    Tensors locals = {0};
    EACH (local, pass->locals)
        if (uses_tensor(uses, *local))
            PUSH(ctx, locals, *local);
    return locals;
}

int scratch_slot(const Plan *plan, const Tensor *tensor)
{
    const int *slot = tensor ? map_get(&plan->slots, tensor) : NULL;
    return slot ? *slot : -1;
}

static Params pass_inputs(const Unit *unit, const Kernel *kernel, const Pass *pass,
                          const Uses *uses)
{
    Context *ctx = unit->ctx;
    Params inputs = {0};
    EACH (param, kernel->params)
        if (param->tensor ? uses_tensor(uses, param->tensor) : uses_var(uses, param->scalar))
            PUSH(ctx, inputs, *param);
    EACH (size, kernel->sizes)
        if (uses_var(uses, *size))
            PUSH(ctx, inputs, (Param){.scalar = *size});
    for (int depth = 0; depth < pass->loops.count; depth++)
        if (uses_var(uses, pass_loop(pass, depth).index))
            PUSH(ctx, inputs, (Param){.scalar = pass_loop(pass, depth).index});
    EACH (table, uses->tables)
        if (is_table_buffer(unit, *table))
            PUSH(ctx, inputs, (Param){.tensor = *table});
    EACH (scratch, pass->scratch)
        if (uses_tensor(uses, *scratch))
            PUSH(ctx, inputs, (Param){.tensor = *scratch});
    return inputs;
}

Draft begin_pass(const Unit *unit, const Section *section, const Routine *routine,
                 const Pass *lowered)
{
    Context *ctx = unit->ctx;
    printer_begin_function(section->printer);
    Draft draft = {section->printer, printer_prepare(section->printer, lowered)};
    draft.uses = pass_uses(ctx, &draft.pass);
    draft.locals = used_locals(ctx, &draft.pass, &draft.uses);
    draft.launch =
        (Launch){lowered, .inputs = pass_inputs(unit, routine->kernel, lowered, &draft.uses),
                 .local_bytes = total_bytes(draft.locals)};
    return draft;
}

const char *parameter_type(Context *ctx, Printer *printer, Param input, bool is_written)
{
    if (input.scalar)
        return printer_scalar_type(printer, input.scalar->type);
    const char *element = tensor_is_untyped(input.tensor)
                              ? "void"
                              : printer_element_type(printer, input.tensor->type);
    return pointer_type(ctx, element, is_written);
}

const char *parameter_text(Context *ctx, Printer *printer, Param input, bool is_written)
{
    return declaration(ctx, parameter_type(ctx, printer, input, is_written),
                       input.scalar ? printer_var_name(printer, input.scalar)
                                    : printer_tensor_name(printer, input.tensor));
}

void add_field_pointers(Text *out, const Draft *draft, const char *space)
{
    Context *ctx = out->ctx;
    EACH (item, draft->uses.tensors) {
        const Tensor *field = *item;
        if (!field->whole)
            continue;
        const char *element = printer_element_type(draft->printer, field->type);
        const char *type = format_text(
            ctx, "%s%s", space, pointer_type(ctx, element, uses_for_writing(&draft->uses, field)));
        long long offset = field->field->offset / type_info[field->type].bytes;
        print_line(out, 1, "%s%s = (%s)%s%s;", type, printer_tensor_name(draft->printer, field),
                   type, printer_tensor_name(draft->printer, field->whole),
                   offset ? format_text(ctx, " + %lld", offset) : "");
    }
}

const char *pass_settings(Context *ctx, const Plan *plan, const Pass *pass)
{
    size_t length = strlen(pass->name);
    Config own = {0};
    EACH (setting, plan->config)
        if (!strchr(setting->name, '.') ||
            (strncmp(setting->name, pass->name, length) == 0 && setting->name[length] == '.'))
            PUSH(ctx, own, *setting);
    return config_text(ctx, own);
}

const char *array_declaration(Context *ctx, Printer *printer, const Tensor *tensor)
{
    return format_text(ctx, "%s %s[%lld]", printer_element_type(printer, tensor->type),
                       printer_tensor_name(printer, tensor), (long long)local_elements(tensor));
}

void add_program_loop(Text *out, const Draft *draft, Geometry geometry)
{
    Context *ctx = out->ctx;
    Printer *printer = draft->printer;
    const Pass *pass = &draft->pass;
    if (pass->worker && uses_var(&draft->uses, pass->worker))
        print_line(out, 1, "const %s %s = %s;", printer_scalar_type(printer, pass->worker->type),
                   printer_var_name(printer, pass->worker), geometry.worker);
    print_block(printer, out, pass->setup, 1);

    const char *program = printer_var_name(printer, pass->program);
    const char *advance = geometry.step ? format_text(ctx, " += %s", geometry.step) : "++";
    print_line(out, 1, "for (%s %s = %s; %s < %s; %s%s) {",
               printer_scalar_type(printer, pass->program->type), program, geometry.first, program,
               geometry.end, program, advance);
    print_block(printer, out, pass->body, 2);
    if (pass->workers > 1 && draft->locals.count) {
        /* The next program may not write the locals while a worker still reads them. */
        Block barrier = {0};
        block_add(ctx, &barrier, (Stmt){.kind = STMT_BARRIER});
        print_block(printer, out, barrier, 2);
    }
    text_add(out, "    }\n");
    print_block(printer, out, pass->finish, 1);
}

typedef struct Printing {
    Context *outer;
    Section *section;
    Routine *routine;
    const Plan *plan;
    Launch launch;
} Printing;

static void print_pass(Unit *unit, void *data)
{
    Printing *printing = data;
    Launch *launch = &printing->launch;
    const Pass *pass = launch->pass;
    Pass lowered = lowered_pass(unit->ctx, printing->routine->kernel, printing->plan, pass);
    *launch = unit->backend->add_pass(unit, printing->section, printing->routine, printing->plan,
                                      &lowered);
    launch->pass = pass;
    Params inputs = {0};
    APPEND(printing->outer, inputs, launch->inputs);
    launch->inputs = inputs;
}

static Launch repeated(Context *ctx, const Launch *original, const Pass *pass)
{
    Launch launch = *original;
    launch.pass = pass;
    launch.inputs = (Params){0};
    EACH (input, original->inputs) {
        Param own = *input;
        for (int i = 0; i < pass->scratch.count; i++)
            if (input->tensor == original->pass->scratch.items[i])
                own.tensor = pass->scratch.items[i];
        PUSH(ctx, launch.inputs, own);
    }
    return launch;
}

static void print_caller(Unit *unit, void *data)
{
    Printing *printing = data;
    printing->launch.name = unit->backend->add_caller(unit, printing->section, printing->routine,
                                                      printing->plan, &printing->launch);
}

Launches add_passes(Unit *unit, Section *section, Routine *routine, const Plan *plan)
{
    Context *ctx = unit->ctx;
    Launches functions = {0}, launches = {0};
    EACH (pass, plan->passes) {
        Printing printing = {ctx, section, routine, plan, {pass}};
        if (pass->repeats && functions.items)
            printing.launch = repeated(ctx, &functions.items[pass->repeats - 1], pass);
        else
            unit_scoped(unit, print_pass, &printing);
        PUSH(ctx, functions, printing.launch);
        if (unit->backend->add_caller)
            unit_scoped(unit, print_caller, &printing);
        PUSH(ctx, launches, printing.launch);
    }
    return launches;
}

int open_loops(Unit *unit, Text *out, const Plan *plan, int at, LoopStyle style)
{
    const char *condition = style.condition;
    const Pass *pass = &plan->passes.items[at];
    for (int depth = loops_kept(plan, at); depth < pass->loops.count; depth++) {
        Range loop = pass_loop(pass, depth);
        const char *turn = printer_var_name(unit->host, loop.index);
        const char *start = print_expr(unit->host, loop.start);
        const char *end = parenthesise(unit->ctx, print_expr(unit->host, loop.end), BINDS_SUM);
        print_line(out, 1 + depth, "for (int64_t %s = %s; %s < %s%s%s; %s++) {", turn, start, turn,
                   end, condition ? " && " : "", condition ? condition : "", turn);
        if (style.fields)
            print_line(out, 2 + depth, "%skiln_turn[%d] = %s;", style.fields, depth, turn);
    }
    return 1 + pass->loops.count;
}

void close_loops(Text *out, const Plan *plan, int at)
{
    for (int depth = plan->passes.items[at].loops.count; depth > loops_kept(plan, at + 1); depth--)
        print_line(out, depth, "}");
}
