/* The C target: a section for each instruction set, in which a pass is a task for threads. */
#include "emit/unit.h"

/* A worker thread's stack may be small. */
enum { STACK_LOCAL_BYTES = 64 << 10, STACK_SCRATCH_BYTES = 4 << 10 };

static const struct SectionInfo {
    const char *title;
    const char *guard; /* the macro that is defined where the section compiles */
    const char *attribute;
} section_info[ISA_COUNT] = {
    [ISA_AVX512] = {"AVX-512", "KILN_X86", "KILN_AVX512 "},
    [ISA_AVX2] = {"AVX2", "KILN_X86", "KILN_AVX2 "},
    [ISA_NEON] = {"NEON", "KILN_ARM", ""},
    [ISA_PORTABLE] = {"Portable C", NULL, ""},
};

static const Fragment support[] = {
    {"KILN_X86", "c/x86.h"},
    {"kiln_has_avx", "c/x86_features.h"},
    {"KILN_ARM", "c/arm.h"},
    {"KILN_ALIGNED", "c/aligned.h"},
    {"KILN_STORE(", "c/shared_int.h"},
    {"kiln_allocate(", "c/allocate.h"},
    {"kiln_run(", "c/threads.h"},
    {"KILN_THREAD_COUNT", "c/thread_count.h"},
    {"kiln_identify(", "c/identify.h"},
    {"kiln_this_device(", "c/device.h"},
    {0},
};

static void add_stack_array(Text *out, Printer *printer, const Tensor *tensor)
{
    print_line(out, 1, "KILN_ALIGNED %s;", array_declaration(out->ctx, printer, tensor));
}

/* Gives the name of the block that holds them. */
static const char *add_heap_locals(Text *out, Printer *printer, Tensors locals)
{
    Context *ctx = out->ctx;
    Names sizes = {0};
    EACH (local, locals) {
        printer_tensor_name(printer, *local);
        PUSH(ctx, sizes, format_text(ctx, "%lld", (long long)local_bytes(*local)));
    }
    const char *bytes = printer_fresh_name(printer, "local_bytes");
    const char *parts = printer_fresh_name(printer, "locals");
    const char *block = printer_fresh_name(printer, "local_block");
    print_line(out, 1, "const int64_t %s[] = {%s};", bytes, join_names(ctx, sizes, ", "));
    print_line(out, 1, "void *%s[%d];", parts, locals.count);
    print_line(out, 1, "void *%s = kiln_allocate(%s, %d, %s);", block, bytes, locals.count, parts);
    print_line(out, 1, "if (!%s) {", block);
    text_add(out,
             "        KILN_STORE(args->kiln_status, KILN_NO_MEMORY);\n        return;\n    }\n");
    for (int i = 0; i < locals.count; i++) {
        const char *type = printer_element_type(printer, locals.items[i]->type);
        print_line(out, 1, "%s *__restrict %s = (%s *)%s[%d];", type,
                   printer_tensor_name(printer, locals.items[i]), type, parts, i);
    }
    return block;
}

/* Gives the name of the block to free, or NULL where they are on the stack. */
static const char *add_locals(Text *out, Printer *printer, Tensors locals)
{
    if (total_bytes(locals) > STACK_LOCAL_BYTES)
        return add_heap_locals(out, printer, locals);
    EACH (local, locals)
        add_stack_array(out, printer, *local);
    return NULL;
}

static void add_input(Text *out, Printer *printer, const Routine *routine, const Plan *plan,
                      const Uses *uses, Param input)
{
    Context *ctx = out->ctx;
    if (input.scalar) {
        add_unpacking(out, printer, routine, input.scalar);
        return;
    }
    const char *type = pointer_type(ctx, printer_element_type(printer, input.tensor->type),
                                    uses_for_writing(uses, input.tensor));
    int slot = scratch_slot(plan, input.tensor);
    const char *value = slot < 0 ? field_text(ctx, routine, input)
                                 : format_text(ctx, "(%s)args->kiln_scratch[%d]", type, slot);
    print_line(out, 1, "%s%s = %s;", type, printer_tensor_name(printer, input.tensor), value);
}

static Launch add_task(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                       const Pass *lowered)
{
    Context *ctx = unit->ctx;
    Printer *printer = section->printer;
    Draft draft = begin_pass(ctx, section, routine, plan, lowered);

    Text body = {ctx};
    printer_fresh_name(printer, "args");
    EACH (input, draft.launch.inputs)
        add_input(&body, printer, routine, plan, &draft.uses, *input);
    const char *context = printer_fresh_name(printer, "context");
    const char *first = printer_fresh_name(printer, "first");
    const char *last = printer_fresh_name(printer, "last");
    const char *block = add_locals(&body, printer, draft.locals);
    draft.launch.can_fail = block != NULL;
    routine->has_status |= draft.launch.can_fail;

    add_program_loop(&body, &draft, (Geometry){"0", first, last, NULL});
    if (block)
        print_line(&body, 1, "KILN_FREE(%s);", block);

    Text opening = {ctx};
    if (draft.launch.inputs.count || block)
        print_line(&opening, 1, "%s *args = (%s *)%s;", routine->args_type, routine->args_type,
                   context);
    else
        print_line(&opening, 1, "(void)%s;", context);
    Definition definition = {
        .name = function_name(ctx, section, routine, "task"),
        .comment = config_text(ctx, plan->config),
        .head = format_text(ctx, "static %svoid ", section_info[section->machine.isa].attribute),
        .parameters = format_text(ctx, "void *%s, int64_t %s, int64_t %s", context, first, last),
        .body = format_text(ctx, "%s%s", text_string(&opening), text_string(&body)),
    };
    draft.launch.name = unit_define(unit, routine, &section->passes, definition);
    return draft.launch;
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

static void add_runs(Unit *unit, Text *out, Routine *routine, const Plan *plan, Launches launches)
{
    Context *ctx = unit->ctx;
    const char *context = "args", *status = "args->kiln_status", *block = NULL;
    if (plan->scratch.count) {
        /* A copy, so that the caller's struct never points at memory that is gone. */
        const char *call = printer_fresh_name(unit->host, "call");
        print_line(out, 1, "%s %s = *args;", routine->args_type, call);
        block = add_scratch(unit, out, plan, call);
        context = format_text(ctx, "&%s", call);
        status = format_text(ctx, "%s.kiln_status", call);
        if (plan->scratch.count > routine->scratch_slots)
            routine->scratch_slots = plan->scratch.count;
    }
    bool may_have_failed = false;
    EACH (launch, launches) {
        if (may_have_failed)
            print_line(out, 1, "if (%s == KILN_OK)", status);
        print_line(out, 1 + may_have_failed, "kiln_run(%s, %s, %s);",
                   print_expr(unit->host, launch->pass->programs), launch->name, context);
        may_have_failed |= launch->can_fail;
    }
    if (!launches.count)
        text_add(out, "    (void)args;\n");
    if (block)
        print_line(out, 1, "KILN_FREE(%s);", block);
    print_line(out, 1, "return %s;", may_have_failed ? status : "KILN_OK");
}

const Backend c_backend = {TARGET_C, add_task, add_runs, pointer_conditions, "kiln_this_device()"};

static bool has_isa(const Unit *unit, Isa isa)
{
    return !unit->set->isas || unit->set->isas >> isa & 1;
}

/* `functions` is indexed by instruction set. */
static const char *add_isa_dispatch(Unit *unit, Text *out, Routine *routine,
                                    const char *const *functions)
{
    Context *ctx = unit->ctx;
    Text body = {ctx};
    const char *guard = NULL;
    for (Isa isa = 0; isa < ISA_PORTABLE; isa++) {
        if (!functions[isa])
            continue;
        if (!guard || !same_text(guard, section_info[isa].guard))
            text_format(&body, "#%s defined(%s)\n", guard ? "elif" : "if", section_info[isa].guard);
        guard = section_info[isa].guard;
        text_format(&body, "    if (kiln_has_%s())\n        return %s(args);\n", isa_names[isa],
                    functions[isa]);
    }
    if (functions[ISA_PORTABLE])
        text_format(&body, "%s    if (kiln_has_portable())\n        return %s(args);\n",
                    guard ? "#endif\n" : "", functions[ISA_PORTABLE]);
    else
        text_add(&body,
                 "#else\n#error \"This file was generated for other processors.\"\n#endif\n");
    text_add(&body, "    return KILN_DEVICE_ERROR;\n");
    Definition definition = {
        .name = format_text(ctx, "%s_dispatch", routine->name),
        .head = "static int ",
        .parameters = format_text(ctx, "%s *args", routine->args_type),
        .body = text_string(&body),
    };
    return unit_define(unit, routine, out, definition);
}

static void add_section(Text *out, const Section *section, const char *helpers)
{
    Isa isa = section->machine.isa;
    const struct SectionInfo *info = &section_info[isa];
    add_heading(out, info->title);
    if (info->guard)
        text_format(out, "#ifdef %s\n", info->guard);
    add_template(out, format_text(out->ctx, "c/%s.h", isa_names[isa]), NULL);
    text_format(out, "%s%s%s", helpers, text_string(&section->passes),
                text_string(&section->plans));
    if (info->guard)
        text_format(out, "#endif /* %s */\n\n", info->guard);
}

/* Every section's host code may call the helpers of plain C, so that section comes first. */
static const char *sections_text(Unit *unit, Section *const *sections)
{
    Text out = {unit->ctx};
    EACH (routine, unit->routines)
        add_args_struct(&out, routine);
    if (!sections[ISA_PORTABLE])
        text_add(&out, printer_helpers(unit->host));
    for (int isa = ISA_COUNT - 1; isa >= 0; isa--)
        if (sections[isa])
            add_section(&out, sections[isa], printer_helpers(sections[isa]->printer));
    return text_string(&out);
}

void add_c_files(Unit *unit, GeneratedFiles *files)
{
    Context *ctx = unit->ctx;
    Section *sections[ISA_COUNT] = {0};
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (has_isa(unit, isa))
            sections[isa] = unit_section(unit, isa);

    Text entries = {ctx};
    add_heading(&entries, "Entry points");
    EACH (routine, unit->routines) {
        const char *functions[ISA_COUNT] = {0};
        for (Isa isa = 0; isa < ISA_COUNT; isa++)
            if (sections[isa])
                functions[isa] = add_routine(unit, sections[isa], routine);
        add_entry_point(unit, &entries, routine,
                        add_isa_dispatch(unit, &entries, routine, functions));
    }
    const char *code =
        format_text(ctx, "%s%s", sections_text(unit, sections), text_string(&entries));

    GeneratedFile header = header_file(unit, "", "");
    Text text = {ctx};
    add_template(&text, "c/strict.h", NULL);
    add_host_prologue(unit, &text, header.name, support, code);
    text_add(&text, code);
    add_template(&text, "c/strict_end.h", NULL);
    PUSH(ctx, *files, header);
    PUSH(ctx, *files, finished_file(unit, ".c", &text));
}
