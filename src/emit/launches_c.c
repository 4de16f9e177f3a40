/* How C runs a plan: each pass is a function, with a task that hands it to threads. */
#include "base/integer.h"
#include "emit/checks.h"
#include "emit/excerpt.h"
#include "emit/files.h"
#include "emit/pass.h"
#include "emit/signature.h"
#include "emit/workspace.h"
#include "ir/access.h"

/* With spills and the frames around them, a call then fits a small thread's 64 KiB. */
enum { STACK_LOCAL_BYTES = 40 << 10, STACK_SCRATCH_BYTES = 4 << 10 };

static const char *const section_attributes[ISA_COUNT] = {
    [ISA_AVX512] = "KILN_AVX512 ", [ISA_AVX2] = "KILN_AVX2 "};

static void add_stack_array(Text *out, Printer *printer, const Tensor *tensor)
{
    print_line(out, 1, "KILN_ALIGNED %s;", array_declaration(out->ctx, printer, tensor));
}

static int64_t padded_bytes(const Tensor *local)
{
    return round_up(local_bytes(local), LINE_BYTES);
}

/* 0 where the locals are on the stack. */
static int64_t workspace_bytes(Tensors locals)
{
    int64_t bytes = 0;
    EACH (local, locals)
        bytes += padded_bytes(*local);
    return total_bytes(locals) > STACK_LOCAL_BYTES ? bytes : 0;
}

/* Large locals are parts of a workspace, which becomes a parameter. */
static void add_locals(Text *out, Printer *printer, Tensors locals, Names *parameters)
{
    if (!workspace_bytes(locals)) {
        EACH (local, locals)
            add_stack_array(out, printer, *local);
        return;
    }
    EACH (local, locals)
        printer_tensor_name(printer, *local);
    const char *workspace = printer_fresh_name(printer, "workspace");
    PUSH(out->ctx, *parameters, declaration(out->ctx, "char *", workspace));
    long long offset = 0;
    EACH (local, locals) {
        const char *type = printer_element_type(printer, (*local)->type);
        print_line(out, 1, "%s *__restrict %s = (%s *)(void *)%s;", type,
                   printer_tensor_name(printer, *local), type,
                   offset ? format_text(out->ctx, "(%s + %lld)", workspace, offset) : workspace);
        offset += padded_bytes(*local);
    }
}

typedef struct PartOwner {
    Unit *unit;
    Section *section;
    const Routine *routine;
} PartOwner;

static const char *attribute_text(Context *ctx, const Section *section, unsigned features)
{
    const char *own = section_attributes[section->machine.isa];
    return features ? format_text(ctx, "%s ", feature_macro(ctx, features)) : own ? own : "";
}

static const char *define_part(void *data, PartText part)
{
    const PartOwner *owner = data;
    Context *ctx = owner->unit->ctx;
    Section *section = owner->section;
    Definition definition = {
        .name = function_name(ctx, section, owner->routine,
                              featured_role(ctx, part.role, part.features)),
        .head = format_text(ctx, "%s %svoid ", part.is_called ? "KILN_NOINLINE" : "KILN_INLINE",
                            attribute_text(ctx, section, part.features)),
        .parameters = part.parameters,
        .body = part.body,
        .guard = feature_guard(ctx, part.features),
    };
    return unit_define(owner->unit, NULL, &section->passes, definition);
}

/* Scratch never is, or gcc would warn wherever it cannot see that something has written it. */
static bool is_const(const Uses *uses, const Tensor *tensor)
{
    return tensor_is_param(tensor) && !uses_for_writing(uses, tensor);
}

/* The function takes its buffers and sizes, and runs the programs from `first` to `last`. */
static Launch add_function(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                           const Pass *lowered)
{
    Context *ctx = unit->ctx;
    Printer *printer = section->printer;
    PartOwner owner = {unit, section, routine};
    printer_define_parts_by(printer, define_part, &owner);
    Draft draft = begin_pass(unit, section, routine, lowered);

    Names parameters = {0};
    EACH (input, draft.launch.inputs)
        PUSH(ctx, parameters,
             parameter_text(ctx, printer, *input,
                            input->tensor && !is_const(&draft.uses, input->tensor)));
    Text body = {ctx};
    add_field_pointers(&body, &draft, "");
    add_locals(&body, printer, draft.locals, &parameters);
    const char *first = printer_fresh_name(printer, "first");
    const char *last = printer_fresh_name(printer, "last");
    PUSH(ctx, parameters, format_text(ctx, "int64_t %s, int64_t %s", first, last));
    add_program_loop(&body, &draft, (Geometry){"0", first, last, NULL});
    printer_define_parts_by(printer, NULL, NULL);

    Definition definition = {
        .name = function_name(ctx, section, routine,
                              featured_role(ctx, lowered->name, lowered->features)),
        .comment = pass_settings(ctx, plan, lowered),
        .head = format_text(ctx, "static %svoid ", attribute_text(ctx, section, lowered->features)),
        .parameters = join_names(ctx, parameters, ", "),
        .body = text_string(&body),
        .guard = feature_guard(ctx, lowered->features),
    };
    draft.launch.name = unit_define(unit, pass_owner(routine), &section->passes, definition);
    draft.launch.workspace_bytes = workspace_bytes(draft.locals);
    return draft.launch;
}

static const char *argument_text(Context *ctx, const Routine *routine, const Plan *plan,
                                 const Pass *pass, Param input)
{
    if (input.scalar && input.scalar->is_turn)
        return format_text(ctx, "args->kiln_turn[%d]", turn_depth(pass, input.scalar));
    int slot = scratch_slot(plan, input.tensor);
    if (slot < 0)
        return field_text(ctx, routine, input);
    return format_text(ctx, "(%s *)args->kiln_scratch[%d]", type_info[input.tensor->type].c_name,
                       slot);
}

/* A task has the signature that a thread pool calls. */
static const char *add_task(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                            const Launch *launch)
{
    Context *ctx = unit->ctx;
    Names values = {0};
    EACH (input, launch->inputs)
        PUSH(ctx, values, argument_text(ctx, routine, plan, launch->pass, *input));
    if (launch->workspace_bytes)
        PUSH(ctx, values, "workspace");
    Text body = {ctx};
    if (values.count)
        print_line(&body, 1, "%s *args = (%s *)context;", routine->args_type, routine->args_type);
    else
        print_line(&body, 1, "(void)context;");
    PUSH(ctx, values, "first, last");
    if (launch->workspace_bytes)
        print_line(&body, 1, "char *workspace = kiln_borrow(&args->kiln_work);");
    print_line(&body, 1, "%s(%s);", launch->name, join_names(ctx, values, ", "));
    if (launch->workspace_bytes)
        print_line(&body, 1, "kiln_give_back(workspace);");
    routine->has_workspaces |= launch->workspace_bytes > 0;

    const char *stem = launch->pass->repeats
                           ? function_name(ctx, section, routine, launch->pass->name)
                           : launch->name;
    Definition definition = {
        .name = format_text(ctx, "%s_task", stem),
        .head = "static void ",
        .parameters = "void *context, int64_t first, int64_t last",
        .body = text_string(&body),
        .guard = feature_guard(ctx, launch->pass->features),
    };
    return unit_define(unit, routine, &section->passes, definition);
}

static bool scratch_fits_stack(Context *ctx, const Plan *plan)
{
    EACH (scratch, plan->scratch) {
        Expr *elements = scratch_elements(ctx, *scratch);
        if (elements->op != OP_CONST || elements->value.bits - 1 >= STACK_SCRATCH_BYTES)
            return false;
    }
    return total_bytes(plan->scratch) <= STACK_SCRATCH_BYTES;
}

/* Fills the slots of `call`. Gives the name of the block to free, or NULL. */
static const char *add_scratch(Unit *unit, Text *out, const Plan *plan, const char *call)
{
    Printer *host = unit->host;
    if (scratch_fits_stack(unit->ctx, plan)) {
        for (int i = 0; i < plan->scratch.count; i++) {
            add_stack_array(out, host, plan->scratch.items[i]);
            print_line(out, 1, "%s.kiln_scratch[%d] = %s;", call, i,
                       printer_tensor_name(host, plan->scratch.items[i]));
        }
        return NULL;
    }
    const char *bytes = add_scratch_sizes(unit, out, plan);
    const char *block = printer_fresh_name(host, "block");
    print_line(out, 1, "void *%s = kiln_allocate(%s, %d, %s.kiln_scratch);", block, bytes,
               plan->scratch.count, call);
    text_format(out, "    if (!%s)\n        return KILN_NO_MEMORY;\n", block);
    return block;
}

/* Allocates the workspaces at `work`, and frees the scratch `block` if it cannot. A launch whose
 * count of programs is NULL, since it changes with the turn, may occupy every thread. */
static void add_workspaces(Text *out, Launches launches, const char *const *programs,
                           const char *work, const char *block)
{
    for (int i = 0; i < launches.count; i++)
        if (launches.items[i].workspace_bytes)
            print_line(out, 1, "kiln_need(%s, %s, %lld);", work,
                       programs[i] ? programs[i] : "INT64_MAX",
                       (long long)launches.items[i].workspace_bytes);
    print_line(out, 1, "if (!kiln_reserve(%s))%s", work, block ? " {" : "");
    if (block)
        print_line(out, 2, "KILN_FREE(%s);", block);
    text_format(out, "        return KILN_NO_MEMORY;\n%s", block ? "    }\n" : "");
}

/* A count that is long, or that the workspaces need too, is declared first. */
static const char *programs_text(Unit *unit, Text *out, const Launch *launch, int depth)
{
    enum { LONGEST_INLINE = 6 };
    Context *ctx = unit->ctx;
    Expr *programs = launch->pass->programs;
    if (programs->tree_size <= (launch->workspace_bytes ? 0 : LONGEST_INLINE))
        return print_expr(unit->host, programs);
    Var *var = var_holding(ctx, format_text(ctx, "%s_programs", launch->pass->name), programs);
    Block block = {0};
    block_add(ctx, &block, (Stmt){STMT_LET, .var = var, .value = programs});
    print_block(unit->host, out, block, depth);
    return printer_var_name(unit->host, var);
}

/* `fields` reaches into the struct that `context` points at. */
typedef struct Caller {
    const char *context, *fields;
    const char *run; /* the start of the call that runs a launch */
} Caller;

static void add_run(Unit *unit, Text *out, Routine *routine, const Plan *plan, Caller caller,
                    const Launch *launch, const char *programs)
{
    const Pass *pass = launch->pass;
    int at = (int)(pass - plan->passes.items);
    int depth = open_loops(unit, out, plan, at, (LoopStyle){.fields = caller.fields});
    if (pass->loops.count > routine->turn_slots)
        routine->turn_slots = pass->loops.count;
    programs = programs ? programs : programs_text(unit, out, launch, depth);
    print_line(out, depth, "%s%s, %s, %s);", caller.run, programs, launch->name, caller.context);
    close_loops(out, plan, at);
}

/* Whatever can fail comes before the first launch. */
static void add_runs(Unit *unit, Text *out, Routine *routine, const Plan *plan, Launches launches)
{
    Context *ctx = unit->ctx;
    Caller caller = {"args", "args->", "kiln_run("};
    const char *block = NULL;
    if (plan->scratch.count) {
        /* A copy, so that the caller's struct never points at memory that is gone. */
        const char *call = printer_fresh_name(unit->host, "call");
        print_line(out, 1, "%s %s = *args;", routine->args_type, call);
        block = add_scratch(unit, out, plan, call);
        caller = (Caller){format_text(ctx, "&%s", call), format_text(ctx, "%s.", call), caller.run};
        if (plan->scratch.count > routine->scratch_slots)
            routine->scratch_slots = plan->scratch.count;
    }
    const char *work = format_text(ctx, "&%skiln_work", caller.fields);
    const char **programs = NEW_ARRAY(ctx, const char *, launches.count);
    bool has_workspaces = false;
    EACH (launch, launches) {
        if (!uses_turns(ctx, launch->pass->programs))
            programs[launch - launches.items] = programs_text(unit, out, launch, 1);
        has_workspaces |= launch->workspace_bytes > 0;
    }
    if (has_workspaces)
        add_workspaces(out, launches, programs, work, block);
    for (int i = 0; i < launches.count; i++)
        add_run(unit, out, routine, plan, caller, &launches.items[i], programs[i]);
    if (!launches.count)
        text_add(out, "    (void)args;\n");
    if (has_workspaces)
        print_line(out, 1, "kiln_release(%s);", work);
    if (block)
        print_line(out, 1, "KILN_FREE(%s);", block);
    text_add(out, "    return KILN_OK;\n");
}

/* Each thread has arguments of its own, and carves the workspace as the others do. */
static void add_team_runs(Unit *unit, Text *out, Routine *routine, const Plan *plan,
                          Launches launches)
{
    if (plan->scratch.count)
        print_line(out, 1, "kiln_divide(&args->kiln_loan->rest, %s, %d, args->kiln_scratch);",
                   add_scratch_sizes(unit, out, plan), plan->scratch.count);
    long long own_bytes = thread_workspace_bytes(launches);
    if (own_bytes)
        print_line(out, 1, "kiln_keep_own(&args->kiln_work, args->kiln_loan, %lld);", own_bytes);
    Caller caller = {"args", "args->", "kiln_share(args->kiln_loan, "};
    EACH (launch, launches)
        add_run(unit, out, routine, plan, caller, launch, NULL);
    text_add(out, "    return KILN_OK;\n");
}

static Names feature_conditions(Context *ctx, const Routine *routine, const Plan *plan,
                                Launches launches)
{
    (void)routine, (void)launches;
    Names conditions = {0};
    unsigned features = plan_features(plan);
    if (features)
        PUSH(ctx, conditions,
             format_text(ctx, "kiln_has_%s()", feature_names[highest_feature(features)]));
    return conditions;
}

const Backend c_backend = {TARGET_C,           add_function,         add_runs,     add_task,
                           feature_conditions, "kiln_this_device()", add_team_runs};
