/* A checked kernel's entry point. The kernel writes its record as a small output, which the entry
 * point provides, waits for and turns into the caller's `kiln_check`. */
#include "emit/record.h"

#include <string.h>

enum { LONGEST_LINE = 200, LONGEST_STRING = 4095 /* in C99 */ };

typedef struct Keeper {
    const char *type; /* of `kiln_found`, with what follows the name */
    const char *suffix;
    const char *open;   /* gives a status; or NULL */
    const char *tensor; /* the kernel's argument */
    const char *close;  /* a function of the status, the next, the sites and the `kiln_check` */
    const char *arguments;
} Keeper;

static const Keeper own_keepers[TARGET_COUNT] = {
    [TARGET_C] = {"int64_t", "[KILN_RECORD_LENGTH]", NULL, "kiln_found", "kiln_report",
                  "kiln_found"},
    [TARGET_CUDA] = {"int64_t *", " = NULL", "kiln_open_record(&kiln_found, stream)", "kiln_found",
                     "kiln_close_record", "kiln_found, stream"},
    [TARGET_OPENCL] = {"kiln_record", "", "kiln_open_record(&kiln_found, program)",
                       "kiln_found.buffer", "kiln_close_record", "&kiln_found, queue, done"},
};

/* Where the record is part of the caller's workspace. */
static const Keeper lent_keepers[TARGET_COUNT] = {
    [TARGET_C] = {"int64_t *", " = (int64_t *)kiln_carve(&kiln_loan.rest, 8 * KILN_RECORD_LENGTH)",
                  NULL, "kiln_found", "kiln_report_together", "kiln_found, &kiln_loan"},
    [TARGET_CUDA] = {"int64_t *", " = (int64_t *)kiln_carve(&kiln_loan, 8 * KILN_RECORD_LENGTH)",
                     NULL, "kiln_found", "kiln_read_record", "kiln_found, stream"},
    [TARGET_OPENCL] = {"kiln_record", "", "kiln_lend_record(&kiln_found, &kiln_loan)",
                       "kiln_found.buffer", "kiln_close_record", "&kiln_found, queue, done"},
};

static const Keeper *keeper_of(Target target, bool is_lent)
{
    return is_lent ? &lent_keepers[target] : &own_keepers[target];
}

static bool is_record(const Kernel *kernel, const Field *field)
{
    return kernel->record && field->tensor == kernel->record;
}

Fields public_arguments(Context *ctx, const Kernel *kernel, Fields fields)
{
    Fields arguments = {0};
    const char *waiting = NULL;
    EACH (field, fields) {
        if (is_record(kernel, field)) {
            waiting = field->is_offset ? waiting : field->name;
            continue;
        }
        if (waiting && !field->var) {
            PUSH(ctx, arguments, (Field){"kiln_check *", waiting});
            waiting = NULL;
        }
        PUSH(ctx, arguments, *field);
    }
    if (waiting)
        PUSH(ctx, arguments, (Field){"kiln_check *", waiting});
    return arguments;
}

const char *record_value(const Kernel *kernel, Target target, const Field *field)
{
    if (is_record(kernel, field))
        return field->is_offset ? "0" : own_keepers[target].tensor;
    bool is_event = !field->tensor && !field->var && same_text(field->type, "cl_event *");
    return kernel->record && is_event ? "&kiln_found.written" : NULL;
}

/* Cut between characters, to a length that any compiler takes. */
static const char *short_literal(Context *ctx, const char *text, size_t length, size_t longest)
{
    if (length > longest)
        for (length = longest; (text[length] & 0xC0) == 0x80;)
            length--;
    return string_literal(ctx, text, length);
}

/* Without its indentation. */
static const char *line_literal(Context *ctx, Position position)
{
    if (!position.source)
        return "\"\"";
    const char *line = position.source->text + position.offset;
    while (line > position.source->text && line[-1] != '\n')
        line--;
    line += strspn(line, " \t");
    return short_literal(ctx, line, strcspn(line, "\n"), LONGEST_LINE);
}

static const char *quoted(Context *ctx, const char *text)
{
    return short_literal(ctx, text, strlen(text), LONGEST_STRING);
}

static void add_sites(Text *out, CheckSites sites)
{
    Context *ctx = out->ctx;
    text_add(out, "    static const kiln_site kiln_sites[] = {\n");
    EACH (site, sites)
        print_line(out, 2, "{%d, %d, %d, %s, %s, %s, %s},", position_line(site->position),
                   site->indices.count, type_is_float(site->type) ? type_info[site->type].bytes : 0,
                   quoted(ctx, site->text), quoted(ctx, site->tensor ? site->tensor : ""),
                   quoted(ctx, join_names(ctx, site->indices, ", ")),
                   line_literal(ctx, site->position));
    text_add(out, "    };\n");
}

void add_record_opening(Text *out, const Kernel *kernel, Target target, bool is_lent)
{
    const Keeper *keeper = keeper_of(target, is_lent);
    if (kernel->sites.count)
        add_sites(out, kernel->sites);
    print_line(out, 1, "%s%s;", declaration(out->ctx, keeper->type, "kiln_found"), keeper->suffix);
    if (!keeper->open)
        return;
    print_line(out, 1, "const int kiln_opened = %s;", keeper->open);
    text_add(out, "    if (kiln_opened != KILN_OK)\n        return kiln_opened;\n");
}

const char *record_closing(Context *ctx, const Kernel *kernel, Target target, bool is_lent,
                           Fields fields, const char *status)
{
    const Keeper *keeper = keeper_of(target, is_lent);
    const Field *field = fields.items;
    while (!is_record(kernel, field))
        field++;
    return format_text(ctx, "%s(%s, %s, %s, %s)", keeper->close, status, keeper->arguments,
                       kernel->sites.count ? "kiln_sites" : "NULL", field->name);
}
