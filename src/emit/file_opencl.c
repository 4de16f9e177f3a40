/* The OpenCL target: a program of kernels, and the host file that holds and launches it. */
#include "base/integer.h"
#include "base/template.h"
#include "emit/checks.h"
#include "emit/dispatch.h"
#include "emit/excerpt.h"
#include "emit/files.h"
#include "emit/fixed_text.h"
#include "emit/header.h"
#include "emit/ladder.h"
#include "emit/overlap.h"
#include "emit/pass.h"
#include "emit/private_names.h"
#include "emit/signature.h"
#include "emit/tables.h"
#include "emit/turns.h"

#include <string.h>

/* C99 promises strings of 4,095 characters. */
enum { LONGEST_PIECE = 1024 };
enum { LOCAL_ALIGNMENT = 64 };

static const Fragment support[] = {
    {"kiln_identify(", "opencl/device.h"},
    {"kiln_is_aligned(", "opencl/aligned.h"},
    {0},
};

/* These follow the program's own definitions. */
static const Fragment launcher_support[] = {
    {"kiln_free(", "opencl/allocate.h"},           {"kiln_accept(", "opencl/workspace.h"},
    {"kiln_obtain(", "opencl/obtain.h"},           {"kiln_close_record(", "opencl/record.h"},
    {"kiln_lend_record(", "opencl/lent_record.h"},
};

/* A kernel takes no bool, and gets a tensor's offset apart from its buffer. */
static void add_input(const Routine *routine, const Draft *draft, Names *parameters, Text *body,
                      Param input)
{
    Context *ctx = body->ctx;
    Printer *printer = draft->printer;
    bool scratch_has_offset = routine->twin_name;
    if (input.scalar) {
        Type type = input.scalar->type;
        const char *name = printer_var_name(printer, input.scalar);
        const char *text = type == TYPE_BOOL ? "uchar" : printer_scalar_type(printer, type);
        PUSH(ctx, *parameters, declaration(ctx, text, name));
        return;
    }
    const char *name = printer_tensor_name(printer, input.tensor);
    Type unit = input.tensor->packing ? TYPE_U8 : input.tensor->type;
    const char *element = printer_element_type(printer, unit);
    const char *type = pointer_type(ctx, element, uses_for_writing(&draft->uses, input.tensor));
    const char *promise = may_restrict(ctx, routine, draft, input.tensor) ? "restrict " : "";
    PUSH(ctx, *parameters, format_text(ctx, "__global %s%s%s", type, promise, name));
    if ((tensor_is_param(input.tensor) || scratch_has_offset) && !input.tensor->values) {
        const char *offset = printer_fresh_name(printer, format_text(ctx, "%s_offset", name));
        PUSH(ctx, *parameters, declaration(ctx, "ulong", offset));
        print_line(body, 1, "%s += %s;", name, offset);
    }
}

/* How many workers must share a subgroup for the pass's shuffles, or 0 if it has none. */
static int subgroup_needed(Context *ctx, const Pass *pass)
{
    Exprs nodes = {0};
    block_collect(ctx, pass->body, &(Map){0}, &nodes);
    int needed = 0;
    EACH (node, nodes)
        if ((*node)->op == OP_SHUFFLE && 2 * (*node)->detail > needed)
            needed = 2 * (*node)->detail;
    return needed;
}

static bool uses_subgroups(const Unit *unit)
{
    EACH (kernel, unit->kernels)
        if (kernel->subgroup)
            return true;
    return false;
}

/* Each local is padded to its alignment. */
static int64_t padded_bytes(Tensors locals)
{
    int64_t bytes = 0;
    EACH (local, locals)
        bytes += round_up(local_bytes(*local), LOCAL_ALIGNMENT);
    return bytes;
}

static Launch add_kernel(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                         const Pass *lowered)
{
    Context *ctx = unit->ctx;
    Printer *printer = section->printer;
    Draft draft = begin_pass(unit, section, routine, lowered);

    Names parameters = {0};
    Text body = {ctx};
    EACH (input, draft.launch.inputs)
        add_input(routine, &draft, &parameters, &body, *input);
    add_field_pointers(&body, &draft, "__global ");
    const char *programs = printer_fresh_name(printer, "programs");
    PUSH(ctx, parameters, format_text(ctx, "long %s KILN_CUT_PARAMETER", programs));
    EACH (local, draft.locals)
        print_line(&body, 1, "__local %s __attribute__((aligned(64)));",
                   array_declaration(ctx, printer, *local));
    int subgroup = subgroup_needed(ctx, &draft.pass);
    Geometry geometry = {subgroup ? "KILN_WORKER()" : "get_local_id(0)", "get_group_id(0)",
                         programs, "get_num_groups(0)"};
    add_program_loop(&body, &draft, geometry);
    text_add(&body, "    KILN_NOTE_CUT();\n");

    Definition definition = {
        .name = function_name(ctx, section, routine, format_text(ctx, "%s_kernel", lowered->name)),
        .comment = pass_settings(ctx, plan, lowered),
        .head = format_text(ctx, "__kernel __attribute__((reqd_work_group_size(%d, 1, 1)))\nvoid ",
                            draft.pass.workers),
        .parameters = join_names(ctx, parameters, ", "),
        .body = text_string(&body),
    };
    size_t before = section->passes.length;
    draft.launch.name = unit_define(unit, pass_owner(routine), &section->passes, definition);
    if (section->passes.length > before)
        PUSH(unit->lasting, unit->kernels,
             (DeviceKernel){draft.launch.name, routine, draft.pass.workers, subgroup,
                            padded_bytes(draft.locals), 0, before, section->passes.length});
    DeviceKernel *kernel = &unit->kernels.items[unit->kernels.count - 1];
    while (kernel->name != draft.launch.name)
        kernel--;
    kernel->rungs |= plan->rungs;
    return draft.launch;
}

/* With --team, scratch may be part of a buffer, and so has an offset too. */
static const char *scratch_buffer(Unit *unit, const Routine *routine, const Tensor *scratch)
{
    return format_text(unit->ctx, "%s%s", printer_tensor_name(unit->host, scratch),
                       routine->twin_name ? ".buffer" : "");
}

static void add_scratch(Unit *unit, Text *out, const Routine *routine, const Tensor *scratch,
                        const char *chain)
{
    const char *name = printer_tensor_name(unit->host, scratch);
    const char *bytes = scratch_bytes_text(unit, scratch);
    if (routine->twin_name)
        print_line(out, 1, "kiln_scratch %s = kiln_obtain(&%s, args->kiln_loan, %s, %d);", name,
                   chain, bytes, type_info[scratch->type].bytes);
    else
        print_line(out, 1, "cl_mem %s = kiln_allocate(&%s, %s);", name, chain, bytes);
}

/* The host's names for what a kernel takes for one input. */
static void add_values(Unit *unit, Names *values, const Routine *routine, const Plan *plan,
                       Param input)
{
    Context *ctx = unit->ctx;
    if (input.scalar && input.scalar->is_turn) {
        PUSH(ctx, *values, printer_var_name(unit->host, input.scalar));
    } else if (input.tensor && input.tensor->values) {
        int number = table_buffer_number(unit, input.tensor);
        PUSH(ctx, *values, format_text(ctx, "args->program->tables[%d]", number));
    } else if (scratch_slot(plan, input.tensor) >= 0) {
        PUSH(ctx, *values, scratch_buffer(unit, routine, input.tensor));
        if (routine->twin_name)
            PUSH(ctx, *values,
                 format_text(ctx, "%s.offset", printer_tensor_name(unit->host, input.tensor)));
    } else {
        const Field *field = routine_field(ctx, routine, input);
        for (int i = 0; i < (input.tensor ? 2 : 1); i++)
            PUSH(ctx, *values, format_text(ctx, "args->%s", field[i].name));
    }
}

static void add_launch(Unit *unit, Text *out, const Routine *routine, const Plan *plan,
                       const Launch *launch, const char *chain)
{
    Context *ctx = unit->ctx;
    int at = (int)(launch->pass - plan->passes.items);
    int depth = open_loops(unit, out, plan, at, (LoopStyle){format_text(ctx, "!%s.error", chain)});
    Names values = {0};
    EACH (input, launch->inputs)
        add_values(unit, &values, routine, plan, *input);
    EACH (value, values)
        *value = format_text(ctx, "KILN_ARGUMENT(%s)", *value);
    const char *array = values.count ? printer_fresh_name(unit->host, "arguments") : "NULL";
    if (values.count)
        print_line(out, depth, "const kiln_argument %s[] = {%s};", array,
                   join_names(ctx, values, ", "));
    print_line(out, depth, "kiln_launch(&%s, %s, %s, %s, %d);", chain, launch->name,
               print_expr(unit->host, launch->pass->programs), array, values.count);
    close_loops(out, plan, at);
}

/* Host code for whether a worker's loops might reach a driver's limit. */
static const char *may_be_long_text(Context *ctx, const Routine *routine, const Plan *plan)
{
    long long largest = largest_short_size(ctx, plan);
    if (!largest)
        return "true";
    Names tests = {0};
    EACH (size, routine->kernel->sizes) {
        const char *field = field_text(ctx, routine, (Param){.scalar = *size});
        if ((*size)->low >= 0)
            PUSH(ctx, tests, format_text(ctx, "%s > %lld", field, largest));
    }
    return tests.count ? join_names(ctx, tests, " || ") : "false";
}

static void add_launches(Unit *unit, Text *out, Routine *routine, const Plan *plan,
                         Launches launches)
{
    Printer *host = unit->host;
    const char *chain = printer_fresh_name(host, "chain");
    print_line(out, 1,
               "kiln_chain %s = {args->program, args->queue, args->wait_count, "
               "args->wait_list, NULL, 0, false, NULL};",
               chain);
    EACH (scratch, plan->scratch)
        add_scratch(unit, out, routine, *scratch, chain);
    EACH (launch, launches)
        add_launch(unit, out, routine, plan, launch, chain);
    EACH (scratch, plan->scratch)
        print_line(out, 1, "kiln_free(%s);", scratch_buffer(unit, routine, *scratch));
    print_line(out, 1, "return kiln_finish(&%s, args->done, %s);", chain,
               may_be_long_text(unit->ctx, routine, plan));
}

static Names conditions(Context *ctx, const Routine *routine, const Plan *plan, Launches launches)
{
    Names tests = {0};
    EACH (launch, launches)
        if (!launch->pass->repeats)
            PUSH(ctx, tests, format_text(ctx, "args->program->kernels[%s]", launch->name));
    EACH (tensor, plan->aligned) {
        if (!tensor_is_param(*tensor))
            continue;
        const Field *field = routine_field(ctx, routine, (Param){*tensor});
        PUSH(ctx, tests,
             format_text(ctx, "kiln_is_aligned(args->%s, args->%s * %d)", field[0].name,
                         field[1].name, type_info[(*tensor)->type].bytes));
    }
    return tests;
}

const Backend opencl_backend = {TARGET_OPENCL, add_kernel, add_launches,
                                NULL,          conditions, "args->program->device"};

/* A kernel's text, under the condition for compiling it at all. That is known only once every plan
 * that shares the kernel has been printed. */
static void add_guarded(Text *out, const Section *section, const DeviceKernel *kernel)
{
    Context *ctx = out->ctx;
    Names tests = {0};
    if (kernel->rungs != ALL_RUNGS)
        PUSH(ctx, tests, format_text(ctx, "KILN_ON(%s)", rungs_text(ctx, kernel->rungs)));
    if (kernel->subgroup)
        PUSH(ctx, tests, "defined(KILN_HAS_SUBGROUPS)");
    if (kernel->workers > 1 || kernel->local_bytes)
        PUSH(ctx, tests,
             format_text(ctx, "KILN_FITS(%d, %lld)", kernel->workers,
                         (long long)kernel->local_bytes));
    if (tests.count)
        text_format(out, "#if %s\n", join_names(ctx, tests, " && "));
    text_add_bytes(out, section->passes.bytes + kernel->begin, kernel->end - kernel->begin - 1);
    text_add(out, tests.count ? "#endif\n\n" : "\n");
}

/* What needs f64 comes last, with the helpers that only it calls, so that a device without f64 can
 * still build the rest. Fills in `callees`, by routine. */
static void add_program(Unit *unit, Section *section, Text *out, const char **callees)
{
    for (int with_f64 = 0; with_f64 <= 1; with_f64++) {
        int shown = unit->kernels.count;
        EACH (routine, unit->routines)
            if (kernel_uses_f64(unit->ctx, routine->kernel) == with_f64)
                callees[routine - unit->routines.items] = add_routine(unit, section, routine);
        if (unit->kernels.count == shown)
            continue;
        const char *helpers = printer_helpers(section->printer);
        if (with_f64)
            text_add(out, "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n\n");
        text_format(out, "%s%s", tables_text(unit, section->printer, "__constant"), helpers);
        for (int i = shown; i < unit->kernels.count; i++)
            add_guarded(out, section, &unit->kernels.items[i]);
        if (with_f64)
            text_add(out, "#endif /* cl_khr_fp64 */\n");
    }
}

static void add_embedded(Unit *unit, Text *out, const char *source)
{
    text_format(out, "/* The text of %s. */\nstatic const char *kiln_source[] = {\n",
                file_name(unit, ".cl"));
    while (*source) {
        size_t length = strcspn(source, "\n");
        length += strspn(source + length, "\n");
        length = length < LONGEST_PIECE ? length : LONGEST_PIECE;
        text_format(out, "    %s,\n", string_literal(unit->ctx, source, length));
        source += length;
    }
    text_add(out, "};\n\n");
}

static void add_host_code(Unit *unit, Text *out, const char *source, const char *launchers)
{
    Context *ctx = unit->ctx;
    Text numbers = {ctx}, rows = {ctx};
    bool with_f64 = false;
    EACH (kernel, unit->kernels) {
        if (kernel == unit->kernels.items || kernel->routine != kernel[-1].routine)
            with_f64 = kernel_uses_f64(ctx, kernel->routine->kernel);
        text_format(&numbers, "    %s,\n", kernel->name);
        print_line(&rows, 1, "{\"%s\", \"%s\", %s, %d, %d, %lld, %s},", kernel->name,
                   kernel->routine->name, rungs_text(ctx, kernel->rungs), kernel->workers,
                   kernel->subgroup, (long long)kernel->local_bytes, with_f64 ? "true" : "false");
    }
    const char *identify = "    program->device = kiln_identify(device, program->is_cpu);\n";
    bool shuffles = uses_subgroups(unit);
    int tables = unit->table_buffers.count;
    const char *fills[] = {
        "@DOTS@",
        strstr(source, "KILN_HAS_DOTS") ? "true" : "false",
        "@SHUFFLES@",
        shuffles ? " &&\n        kiln_can_shuffle(kernel, number, program->id)" : "",
        "@SET@",
        unit->set->name,
        "@NUMBERS@",
        text_string(&numbers),
        "@KERNELS@",
        text_string(&rows),
        "@IDENTIFY@",
        unit->devices.count ? identify : "",
        "@TABLE_FIELD@",
        tables ? format_text(ctx, "    cl_mem tables[%d];\n", tables) : "",
        "@UPLOAD_TABLES@",
        tables ? "    if (!error)\n        error = kiln_upload_tables(program);\n" : "",
        "@RELEASE_TABLES@",
        tables ? "    kiln_release_tables(program);\n" : "",
        NULL};
    add_heading(out, "The program");
    add_template(out, "opencl/rungs.h", NULL);
    add_template(out, "opencl/program.h", fills);
    add_embedded(unit, out, source);
    if (shuffles)
        add_template(out, "opencl/subgroups.h", NULL);
    add_table_buffers(unit, out);
    add_template(out, "opencl/loops.h", NULL);
    add_template(out, "opencl/family.h", NULL);
    add_template(out, "opencl/limits.h", NULL);
    add_template(out, "opencl/build.h", fills);
    add_template(out, "opencl/create.h", fills);
    add_template(out, "opencl/launch.h", NULL);
    for (int i = 0; i < COUNT_OF(launcher_support); i++)
        if (strstr(launchers, launcher_support[i].symbol))
            add_template(out, launcher_support[i].template, NULL);
    text_add(out, launchers);
}

void add_opencl_files(Unit *unit, GeneratedFiles *files)
{
    Context *ctx = unit->ctx;
    Section *section = unit_section(unit, ISA_PORTABLE);
    const char **callees = NEW_ARRAY(ctx, const char *, unit->routines.count);
    Text kernels = {ctx}, program = {ctx}, code = {ctx};
    add_program(unit, section, &kernels, callees);
    add_template(&program, "opencl/rungs.h", NULL);
    add_template(&program, "opencl/prologue.cl", NULL);
    if (uses_subgroups(unit))
        add_template(&program, "opencl/subgroups.cl", NULL);
    text_add(&program, text_string(&kernels));
    add_host_code(unit, &code, text_string(&program), launchers_text(unit, section, callees));

    const char *fills[] = {"@SET@", unit->set->name, NULL};
    GeneratedFile header =
        header_file(unit, format_text(ctx, "\n%s", template_text(ctx, "opencl/include.h")),
                    template_block(ctx, "opencl/declarations.h", fills));
    Text text = begin_file(unit, ".c"), source = begin_file(unit, ".cl");
    text_add(&source, text_string(&program));
    add_prologue(unit, &text, (Prologue){header.name, .own = support}, text_string(&code));
    text_add(&text, text_string(&code));
    add_private_names(unit, &text, (Names){0});
    PUSH(ctx, *files, header);
    PUSH(ctx, *files, finished_file(unit, ".c", &text));
    PUSH(ctx, *files, finished_file(unit, ".cl", &source));
}
