/* The CUDA target: a kernel for each pass, and launchers in plain C++. */
#include "emit/checks.h"
#include "emit/dispatch.h"
#include "emit/excerpt.h"
#include "emit/files.h"
#include "emit/fixed_text.h"
#include "emit/header.h"
#include "emit/overlap.h"
#include "emit/signature.h"
#include "emit/tables.h"

#include <string.h>

static const Fragment support[] = {
    {"kiln_status(", "cuda/launch.h"},
    {"kiln_allocate(", "cuda/allocate.h"},
    {"kiln_obtain(", "cuda/obtain.h"},
    {"kiln_accept(", "cuda/workspace.h"},
    {"kiln_this_device(", "cuda/device.h"},
    {"kiln_close_record(", "cuda/record.h"},
    {0},
};

/* Each may need those above it. */
static const Fragment instructions[] = {
    {"KILN_ARCH", "cuda/arch.h"},       {"dp4a", "cuda/dots.h"},
    {"kiln_ldmatrix", "cuda/matrix.h"}, {"KILN_MMA_BYTES", "cuda/integer_matrix.h"},
    {"kiln_bulk_copy(", "cuda/bulk.h"}, {"kiln_cp_async(", "cuda/async.h"},
};

/* Told this, nvcc joins the loads of neighbouring words of a view. Scratch is always aligned. */
static void add_alignments(Text *out, const Draft *draft, const Plan *plan)
{
    Map aligned = {0};
    EACH (tensor, plan->aligned)
        map_add(out->ctx, &aligned, *tensor);
    Map told = {0};
    EACH (view, draft->uses.tensors) {
        Tensor *whole = (*view)->whole;
        if (!whole || (tensor_is_param(whole) && !map_get(&aligned, whole)) ||
            !map_add(out->ctx, &told, whole))
            continue;
        const char *name = printer_tensor_name(draft->printer, whole);
        const char *type = parameter_type(out->ctx, draft->printer, (Param){whole},
                                          uses_for_writing(&draft->uses, whole));
        print_line(out, 1, "%s = (%s)__builtin_assume_aligned(%s, 16);", name, type, name);
    }
}

/* Of a pointer that is `const` and `__restrict__`, nvcc makes read-only loads. */
static const char *kernel_parameter(Context *ctx, const Routine *routine, const Draft *draft,
                                    Param input)
{
    bool is_written = input.tensor && uses_for_writing(&draft->uses, input.tensor);
    if (!input.tensor || !may_restrict(ctx, routine, draft, input.tensor))
        return parameter_text(ctx, draft->printer, input, is_written);
    return format_text(ctx, "%s__restrict__ %s",
                       parameter_type(ctx, draft->printer, input, is_written),
                       printer_tensor_name(draft->printer, input.tensor));
}

Launch add_cuda_kernel(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                       const Pass *lowered)
{
    Context *ctx = unit->ctx;
    Printer *printer = section->printer;
    Draft draft = begin_pass(unit, section, routine, lowered);

    Names parameters = {0};
    EACH (input, draft.launch.inputs)
        PUSH(ctx, parameters, kernel_parameter(ctx, routine, &draft, *input));
    const char *programs = printer_fresh_name(printer, "programs");
    PUSH(ctx, parameters, declaration(ctx, "int64_t", programs));

    Text body = {ctx};
    add_alignments(&body, &draft, plan);
    add_field_pointers(&body, &draft, "");
    EACH (local, draft.locals)
        print_line(&body, 1, "__shared__ __align__(64) %s;",
                   array_declaration(ctx, printer, *local));
    Geometry geometry = {"threadIdx.x", "blockIdx.x", programs, "gridDim.x"};
    add_program_loop(&body, &draft, geometry);

    /* Without a bound on the blocks, ptxas spills a few registers to fit one more. */
    const char *linkage = unit->backend->target == TARGET_PTX ? "extern \"C\"" : "static";
    Definition definition = {
        .name = function_name(ctx, section, routine, format_text(ctx, "%s_kernel", lowered->name)),
        .comment = pass_settings(ctx, plan, lowered),
        .head = format_text(ctx, "%s __global__ void __launch_bounds__(%d, %d)\n", linkage,
                            draft.pass.workers, draft.pass.resident ? draft.pass.resident : 1),
        .parameters = join_names(ctx, parameters, ", "),
        .body = text_string(&body),
    };
    draft.launch.name = unit_define(unit, pass_owner(routine), &section->passes, definition);
    return draft.launch;
}

static const char *launch_text(Unit *unit, const Routine *routine, const Plan *plan,
                               const Launch *launch, const char *scratch)
{
    Context *ctx = unit->ctx;
    Text call = {ctx};
    text_format(&call, "kiln_launch(%s, %s, %d, args->stream", launch->name,
                print_expr(unit->host, launch->pass->programs), launch->pass->workers);
    EACH (input, launch->inputs) {
        int slot = scratch_slot(plan, input->tensor);
        if (input->scalar && input->scalar->is_turn)
            text_format(&call, ", %s", printer_var_name(unit->host, input->scalar));
        else if (slot < 0)
            text_format(&call, ", %s", field_text(ctx, routine, *input));
        else
            text_format(&call, ", (%s *)%s[%d]", type_info[input->tensor->type].c_name, scratch,
                        slot);
    }
    text_add(&call, ")");
    return text_string(&call);
}

/* KILN_NO_MEMORY promises that nothing was written, so only a failure before that gives it. */
static void add_launches(Unit *unit, Text *out, Routine *routine, const Plan *plan,
                         Launches launches)
{
    Printer *host = unit->host;
    if (!launches.count) {
        text_add(out, "    (void)args;\n    return KILN_OK;\n");
        return;
    }
    const char *error = printer_fresh_name(host, "error");
    const char *scratch = printer_fresh_name(host, "scratch");
    const char *block = printer_fresh_name(host, "block");
    if (plan->scratch.count) {
        const char *bytes = add_scratch_sizes(unit, out, plan);
        print_line(out, 1, "void *%s, *%s[%d];", block, scratch, plan->scratch.count);
        print_line(out, 1, "cudaError_t %s = %s%s, %d, %s, &%s, args->stream);", error,
                   routine->twin_name ? "kiln_obtain(args->kiln_loan, " : "kiln_allocate(", bytes,
                   plan->scratch.count, scratch, block);
        text_format(out, "    if (%s)\n        return kiln_status(%s);\n", error, error);
    }
    bool starts_in_loop = launches.items[0].pass->loops.count;
    const char *start =
        starts_in_loop ? "KILN_OK"
                       : format_text(unit->ctx, "kiln_status(%s)",
                                     launch_text(unit, routine, plan, launches.items, scratch));
    if (launches.count == 1 && !plan->scratch.count && !starts_in_loop) {
        print_line(out, 1, "return %s;", start);
        return;
    }
    const char *status = printer_fresh_name(host, "status");
    print_line(out, 1, "int %s = %s;", status, start);
    LoopStyle style = {format_text(unit->ctx, "!%s", status)};
    for (int i = !starts_in_loop; i < launches.count; i++) {
        int depth = open_loops(unit, out, plan, i, style);
        print_line(out, depth, "if (!%s && %s)", status,
                   launch_text(unit, routine, plan, &launches.items[i], scratch));
        print_line(out, depth + 1, "%s = KILN_DEVICE_ERROR;", status);
        close_loops(out, plan, i);
    }
    if (plan->scratch.count)
        print_line(out, 1, "return kiln_free(%s, args->stream, %s);", block, status);
    else
        print_line(out, 1, "return %s;", status);
}

const Backend cuda_backend = {TARGET_CUDA, add_cuda_kernel,    add_launches,
                              NULL,        pointer_conditions, "kiln_this_device()"};

const char *cuda_device_code(Unit *unit, const Section *section)
{
    Context *ctx = unit->ctx;
    Text out = {ctx};
    Names headers = printer_headers(section->printer);
    EACH (header, headers)
        text_format(&out, "#include <%s>\n", *header);
    text_add(&out, headers.count ? "\n" : "");
    /* Not __constant__, which serves a warp's differing addresses one at a time. */
    text_add(&out, tables_text(unit, section->printer, "static __device__ __align__(16) const"));
    const char *helpers = printer_helpers(section->printer);
    for (int i = COUNT_OF(instructions) - 1; i >= 0; i--)
        if (strstr(helpers, instructions[i].symbol))
            helpers = format_text(ctx, "%s%s", template_block(ctx, instructions[i].template, NULL),
                                  helpers);
    text_format(&out, "%s%s", helpers, text_string(&section->passes));
    return text_string(&out);
}

void add_cuda_files(Unit *unit, GeneratedFiles *files)
{
    Context *ctx = unit->ctx;
    Section *section = unit_section(unit, ISA_PORTABLE);
    const char **callees = NEW_ARRAY(ctx, const char *, unit->routines.count);
    for (int i = 0; i < unit->routines.count; i++)
        callees[i] = add_routine(unit, section, &unit->routines.items[i]);

    Text code = {ctx};
    add_heading(&code, "Kernels");
    text_add(&code, cuda_device_code(unit, section));
    text_add(&code, launchers_text(unit, section, callees));

    GeneratedFile header = header_file(unit, "\n#include <cuda_runtime_api.h>\n",
                                       template_block(ctx, "cuda/declarations.h", NULL));
    Text text = begin_file(unit, ".cu");
    add_prologue(unit, &text, (Prologue){header.name, .own = support}, text_string(&code));
    text_add(&text, text_string(&code));
    PUSH(ctx, *files, header);
    PUSH(ctx, *files, finished_file(unit, ".cu", &text));
}
