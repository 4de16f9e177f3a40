/* What the targets' writers share: names, functions printed once, and fixed text. */
#include "emit/unit.h"
#include "base/template.h"

#include <string.h>

static const Fragment shared_support[] = {
    {"KILN_OVERFLOW", "c/limit.h"},
    {"kiln_mul(", "c/multiply.h"},
    {"kiln_add(", "c/add.h"},
    {"kiln_fits(", "c/fits.h"},
    {"kiln_fits_strided(", "c/fits_strided.h"},
    {"kiln_block_size(", "c/layout.h"},
    {"kiln_find_device(", "c/choose.h"},
    {"kiln_report(", "c/report.h"},
    {0},
};

static void reserve(Unit *unit, const char *name)
{
    PUSH(unit->ctx, unit->globals, name);
    map_put_named(unit->ctx, &unit->taken, name, unit);
    EACH (printer, unit->printers)
        printer_reserve_global(*printer, name);
}

const char *unit_global(Unit *unit, const char *wanted)
{
    const char *name = wanted;
    for (int number = 2; map_get_named(&unit->taken, name); number++)
        name = format_text(unit->ctx, "%s_%d", wanted, number);
    reserve(unit, name);
    return name;
}

static Printer *add_printer(Unit *unit, Target target, Isa isa)
{
    Printer *printer = printer_new(unit->ctx, target, isa);
    EACH (name, unit->globals)
        printer_reserve_global(printer, *name);
    PUSH(unit->ctx, unit->printers, printer);
    return printer;
}

/* A name that callers see cannot be changed to make it unique. */
static void reserve_public(Unit *unit, const char *name, Position position)
{
    if (map_get_named(&unit->taken, name))
        fail(unit->ctx, position, "the generated files would define '%s' twice", name);
    reserve(unit, name);
}

static void reserve_public_names(Unit *unit)
{
    static const char *const opencl_names[] = {"program", "create", "release", "log"};
    Context *ctx = unit->ctx;
    for (int i = 0; unit->backend->target == TARGET_OPENCL && i < COUNT_OF(opencl_names); i++)
        reserve(unit, format_text(ctx, "%s_cl_%s", unit->set->name, opencl_names[i]));
    EACH (routine, unit->routines) {
        reserve_public(unit, routine->name, routine->kernel->position);
        if (unit->set->thunks)
            reserve_public(unit, format_text(ctx, "%s_call", routine->name), NOWHERE);
    }
}

Unit *unit_new(Context *ctx, const FileSet *set, const Backend *backend)
{
    Unit *unit = NEW(ctx, Unit);
    *unit = (Unit){.ctx = ctx, .set = set, .backend = backend, .most_sizes = 1};
    Printer *namer = printer_new(ctx, TARGET_C, ISA_PORTABLE);
    EACH (entry, set->entries) {
        Routine routine = {
            .entry = entry,
            .kernel = entry->kernel,
            .name = format_text(ctx, "%s%s", entry->name, target_suffix(backend->target)),
            .fields = name_arguments(ctx, namer, entry->kernel, backend->target, set->name),
        };
        PUSH(ctx, unit->routines, routine);
    }
    reserve_public_names(unit);
    EACH (routine, unit->routines)
        routine->args_type = unit_global(unit, format_text(ctx, "%s_args", routine->entry->name));
    unit->host = add_printer(unit, TARGET_C, ISA_PORTABLE);
    return unit;
}

Section *unit_section(Unit *unit, Isa isa)
{
    Context *ctx = unit->ctx;
    const FileSet *set = unit->set;
    Target target = unit->backend->target == TARGET_PTX ? TARGET_CUDA : unit->backend->target;
    bool is_known = set->machine && set->machine->target == target;
    Section *section = NEW(ctx, Section);
    section->machine = is_known ? *set->machine : machine_default(target, isa);
    section->machine.isa = isa;
    if (target == TARGET_CUDA && set->arch)
        section->machine.arch = set->arch;
    /* Two printers of plain C would define the same helpers. */
    bool is_plain = target == TARGET_C && isa == ISA_PORTABLE;
    section->printer = is_plain ? unit->host : add_printer(unit, target, isa);
    section->passes = section->plans = (Text){ctx};
    return section;
}

const char *unit_define(Unit *unit, Routine *routine, Text *out, Definition definition)
{
    Context *ctx = unit->ctx;
    const char *key =
        format_text(ctx, "%p %s %s(%s)%s", (void *)out, definition.guard ? definition.guard : "",
                    definition.head, definition.parameters, definition.body);
    const char *name = map_get_named(&routine->functions, key);
    if (name)
        return name;
    name = unit_global(unit, definition.name);
    map_put_named(ctx, &routine->functions, key, (void *)name);

    if (definition.guard)
        text_format(out, "#if %s\n", definition.guard);
    if (definition.comment && definition.comment[0])
        text_format(out, "/* %s */\n", comment_text(ctx, definition.comment));
    const char *line_end = strrchr(definition.head, '\n');
    const char *last_line = line_end ? line_end + 1 : definition.head;
    text_add_bytes(out, definition.head, (size_t)(last_line - definition.head));
    print_line(out, 0, "%s%s(%s)", last_line, name, definition.parameters);
    text_format(out, "{\n%s}\n%s\n", definition.body, definition.guard ? "#endif\n" : "");
    return name;
}

void add_template(Text *out, const char *name, const char *const *fills)
{
    const char *rest = template_text(out->ctx, name);
    for (const char *marker = strchr(rest, '@'); marker; marker = strchr(rest, '@')) {
        const char *const *fill = fills;
        while (fill && *fill && strncmp(marker, *fill, strlen(*fill)) != 0)
            fill += 2;
        if (!fill || !*fill)
            fail(out->ctx, NOWHERE, "internal: the template '%s' has an unknown marker", name);
        text_add_bytes(out, rest, (size_t)(marker - rest));
        text_add(out, fill[1]);
        rest = marker + strlen(fill[0]);
    }
    text_format(out, "%s\n", rest);
}

const char *template_block(Context *ctx, const char *name, const char *const *fills)
{
    Text text = {ctx};
    add_template(&text, name, fills);
    return text_string(&text);
}

static const char *needed_support(Unit *unit, const Fragment *own, const char *code)
{
    Context *ctx = unit->ctx;
    const char *fills[] = {"@DEVICES@", device_rows(unit), "@SIZES@",
                           format_text(ctx, "%d", unit->most_sizes), NULL};
    LIST(Fragment) fragments = {0};
    for (const Fragment *fragment = shared_support; fragment->symbol; fragment++)
        PUSH(ctx, fragments, *fragment);
    for (const Fragment *fragment = own; fragment->symbol; fragment++)
        PUSH(ctx, fragments, *fragment);

    const char *support = "";
    for (int i = fragments.count - 1; i >= 0; i--) {
        const Fragment *fragment = &fragments.items[i];
        if (strstr(code, fragment->symbol) || strstr(support, fragment->symbol))
            support =
                format_text(ctx, "%s%s", template_block(ctx, fragment->template, fills), support);
    }
    return support;
}

void add_host_prologue(Unit *unit, Text *out, const char *header, const Fragment *own,
                       const char *code)
{
    text_format(out, "#include \"%s\"\n\n", header);
    add_template(out, "c/common.h", NULL);
    text_add(out, needed_support(unit, own, code));
}

void add_heading(Text *out, const char *title)
{
    static const char rule[] = "----------------------------------------------------------------"
                               "--------------------------------";
    int length = 100 - (int)strlen("/* ----  */") - (int)strlen(title) - 1;
    text_format(out, "/* ---- %s %.*s */\n\n", title, length, rule);
}

const char *declaration(Context *ctx, const char *type, const char *name)
{
    return format_text(ctx, "%s%s%s", type, type[strlen(type) - 1] == '*' ? "" : " ", name);
}

const char *pointer_type(Context *ctx, const char *element, bool is_written)
{
    return format_text(ctx, "%s%s *", is_written ? "" : "const ", element);
}

const char *string_literal(Context *ctx, const char *text, size_t length)
{
    Text out = {ctx};
    text_add(&out, "\"");
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        bool starts_trigraph = c == '?' && i > 0 && text[i - 1] == '?';
        if (c == '\n')
            text_add(&out, "\\n");
        else if (c == '"' || c == '\\' || starts_trigraph)
            text_format(&out, "\\%c", c);
        else if (c < ' ' || c > '~')
            text_format(&out, "\\%03o", c);
        else
            text_add_bytes(&out, text + i, 1);
    }
    text_add(&out, "\"");
    return text_string(&out);
}

const char *function_name(Context *ctx, const Section *section, const Routine *routine,
                          const char *role)
{
    const char *name = routine->entry->name;
    if (section->machine.target != TARGET_C)
        return format_text(ctx, "%s_%s", name, role);
    return format_text(ctx, "%s_%s_%s", name, isa_names[section->machine.isa], role);
}
