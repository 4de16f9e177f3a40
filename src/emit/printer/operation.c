/* The legaliser: finds a way to do each operation in a dialect. That is a row of a table printed in
 * place, a helper made from a row, a function of the library, or the scalar operation in a loop. */
#include "emit/printer/operation.h"

#include "emit/printer/function.h"
#include "emit/printer/names.h"
#include "emit/printer/pattern.h"
#include "lang/lang.h"

#include <string.h>

enum { MOST_PARAMETERS = 5 };

/* A result or a parameter. */
typedef struct Slot {
    const char *type; /* as the table writes it */
    bool is_vector;
    Form form; /* if it is */
} Slot;

typedef struct Operation {
    const char *name;
    Site site;
    bool is_lanewise, is_words;
    const char *parameters; /* in parentheses, as the table writes them */
    Slot result;
    int count;
    Slot slots[MOST_PARAMETERS];
    const char *names[MOST_PARAMETERS];
} Operation;

static Slot read_slot(Printer *printer, Site site, const char *start, const char *end)
{
    Slot slot = {copy_text(printer->ctx, start, (size_t)(end - start))};
    slot.is_vector = start[0] == '$' && (start[1] == 'V' || start[1] == 'M');
    slot.form = site.form == FORM_WIDE_MASK ? site.form : (Form)type_info[site.form].compute;
    if (slot.is_vector && start[1] == 'M')
        slot.form = mask_form_for(printer, site.form, site.lanes);
    else if (slot.is_vector && start[2] == '<')
        form_from_name(copy_text(printer->ctx, start + 3, strcspn(start + 3, ">")), &slot.form);
    return slot;
}

static Operation describe(Printer *printer, const char *name, Site site)
{
    const Row *row = table_find(&printer->signatures, name, site.form, site.lanes);
    if (!row)
        fail(printer->ctx, NOWHERE, "internal: there is no operation named '%s'", name);
    Operation operation = {name, site, row->is_lanewise, row->is_words, strchr(row->text, '(')};
    operation.result = read_slot(printer, site, row->text, operation.parameters);
    for (const char *start = operation.parameters + 1; *start && *start != ')';) {
        const char *end = start + strcspn(start, ",)");
        const char *word = end;
        while (is_word_letter(word[-1]))
            word--;
        operation.slots[operation.count] = read_slot(printer, site, start, word);
        operation.names[operation.count++] = copy_text(printer->ctx, word, (size_t)(end - word));
        start = end + strspn(end, ", ");
    }
    return operation;
}

static Pattern pattern_of(const Operation *operation)
{
    return (Pattern){operation->name, operation->site, operation->result.form};
}

static bool takes_pointer(const Operation *operation)
{
    return operation->count > 0 && strchr(operation->slots[0].type, '*');
}

static bool repeats_parameter(const Operation *operation, const char *text)
{
    for (int i = 0; i < operation->count; i++) {
        const char *name = operation->names[i];
        int uses = 0;
        for (const char *at = text; (at = strstr(at, name)); at++) {
            bool starts = at == text || !(is_word_letter(at[-1]) || strchr("$<@", at[-1]));
            uses += starts && !is_word_letter(at[strlen(name)]);
        }
        if (uses > 1)
            return true;
    }
    return false;
}

static bool works_on_halves(Printer *printer, const Operation *operation, const Row *row)
{
    Site site = operation->site;
    site.form = operation->result.form;
    bool is_wide = operation->is_lanewise && !row->is_fallback && is_pair(printer, site);
    for (int i = 0; i < operation->count; i++)
        is_wide &= !operation->slots[i].is_vector || form_is_wide(operation->slots[i].form);
    return is_wide;
}

/* The operation at `site` on a member of each vector parameter, such as ".lo". */
static const char *apply_to_members(Printer *printer, const Operation *operation, Site site,
                                    const char *member)
{
    const char *args[MOST_PARAMETERS];
    for (int i = 0; i < operation->count; i++)
        args[i] = format_text(printer->ctx, "%s%s", operation->names[i],
                              operation->slots[i].is_vector ? member : "");
    return apply(printer, operation->name, site, args);
}

const char *lane_loop(Printer *printer, const char *type, int lanes, const char *value)
{
    return format_text(printer->ctx,
                       "    %s result;\n#pragma unroll\n    for (int k = 0; k < %d; k++)\n"
                       "        result.lane[k] = %s;\n    return result;\n",
                       type, lanes, value);
}

static const char *helper_body(Printer *printer, const Operation *operation, const Row *row)
{
    Context *ctx = printer->ctx;
    Pattern pattern = pattern_of(operation);
    Site site = operation->site;
    const char *type = expand(printer, &pattern, operation->result.type);
    if (!row) {
        const char *value = apply_to_members(printer, operation, (Site){site.form, 1}, ".lane[k]");
        return lane_loop(printer, type, site.lanes, value);
    }
    if (works_on_halves(printer, operation, row)) {
        site.is_half = true;
        const char *low = apply_to_members(printer, operation, site, ".lo");
        const char *high = apply_to_members(printer, operation, site, ".hi");
        return format_text(ctx, "    const %s both = {%s, %s};\n    return both;\n", type, low,
                           high);
    }
    const char *text = expand(printer, &pattern, row->text);
    if (row->kind == ROW_BODY)
        return text;
    return format_text(ctx, "    %s%s;\n", same_text(type, "void") ? "" : "return ", text);
}

const char *helper_text(Printer *printer, const char *start, const char *signature,
                        const char *body)
{
    Text out = {printer->ctx};
    print_line(&out, 0, "%s %s", start, signature);
    text_add(&out, "{\n");
    while (*body) {
        int indent = (int)strspn(body, " ");
        int length = (int)strcspn(body, "\n");
        print_line(&out, indent / 4, "%.*s", length - indent, body + indent);
        body += length + 1;
    }
    text_add(&out, "}\n");
    return text_string(&out);
}

/* With no row, the helper is a loop over the lanes. */
static const char *operation_helper(Printer *printer, const Operation *operation, const Row *row)
{
    Context *ctx = printer->ctx;
    Site site = operation->site;
    const char *ending = site.is_half ? "_half" : "";
    if (printer->target == TARGET_OPENCL && takes_pointer(operation) &&
        !same_text(site.space, "global"))
        ending = format_text(ctx, "_%s", site.space ? site.space : "private");
    const char *stem = format_text(ctx, "%s_%s", operation->name + (*operation->name == '_'),
                                   type_suffix(printer, site.form, site.lanes));
    const char *key = format_text(ctx, "%s %d%s", stem, site.lanes, ending);
    const char *name = helpers_find(&printer->helpers, key);
    if (name)
        return name;

    Pattern pattern = pattern_of(operation);
    const char *body = helper_body(printer, operation, row);
    const char *type = expand(printer, &pattern, operation->result.type);
    const char *parameters =
        operation->count ? expand(printer, &pattern, operation->parameters) : "(void)";
    int packed = operation->is_words ? 4 / type_info[site.form].bytes : 1;
    name = helper_name(printer, stem, site.lanes, packed, ending);
    const char *signature = format_text(ctx, "%s %s%s", type, name, parameters);
    /* PoCL 3.1 gives each work-group its own __local array only in the kernel's own body, and the
     * optimiser may have moved the array's name into a helper that it did not inline. */
    const char *prefix = same_text(ending, "_local")
                             ? "static inline __attribute__((always_inline))"
                             : printer->dialect->forced;
    helpers_add(&printer->helpers, key, name, helper_text(printer, prefix, signature, body));
    return name;
}

static const char *shared_or_own_helper(Printer *printer, const Operation *operation,
                                        const Row *row)
{
    Site site = operation->site;
    bool is_plain = printer->plain && operation->is_lanewise && site.lanes == 1 &&
                    site.form != FORM_WIDE_MASK && type_is_integer((Type)site.form);
    const Row *same =
        is_plain ? table_find(&printer->plain->table, operation->name, site.form, 1) : NULL;
    if (same && same_text(same->text, row->text)) {
        const char *name = operation_helper(printer->plain, operation, same);
        printer_reserve_global(printer, name);
        if (!map_get_named(&printer->ever_declared, name))
            return name;
    }
    return operation_helper(printer, operation, row);
}

static const char *library_helper(Printer *printer, const Operation *operation, const Row *row)
{
    Site site = operation->site;
    const char *key =
        format_text(printer->ctx, "library %s %d %d", operation->name, site.form, site.lanes);
    const char *name = helpers_find(&printer->helpers, key);
    if (name)
        return name;
    Type types[MOST_PARAMETERS];
    for (int i = 0; i < operation->count; i++)
        types[i] = (Type)operation->slots[i].form;
    Function *function = library_function(printer->ctx, row->text, operation->count, types);
    name = printer->function_helper(printer, function, site.lanes, 0);
    helpers_note(&printer->helpers, key, name);
    return name;
}

/* Narrow floats and bool can always move to and from memory as integers. */
static const char *apply_to_bits(Printer *printer, const Operation *operation,
                                 const char *const *args)
{
    Site raw = operation->site;
    raw.form = type_info[raw.form].raw;
    if (operation->result.is_vector)
        return APPLY(printer, "from_bits", operation->site,
                     apply(printer, operation->name, raw, args));
    const char **bits = duplicate(printer->ctx, args, (size_t)operation->count * sizeof *args);
    int last = operation->count - 1;
    bits[last] = APPLY(printer, "to_bits", operation->site, args[last]);
    return apply(printer, operation->name, raw, bits);
}

const char *apply(Printer *printer, const char *name, Site site, const char *const *args)
{
    Context *ctx = printer->ctx;
    Operation operation = describe(printer, name, site);
    if (printer->dialect->layout == LAYOUT_ARRAYS && site.lanes > 1 && operation.is_lanewise)
        return call_text(ctx, operation_helper(printer, &operation, NULL), operation.count, args);

    const Row *row = table_find(&printer->table, name, site.form, site.lanes);
    if (!row && takes_pointer(&operation) && site.form != (Form)type_info[site.form].raw &&
        type_info[site.form].bytes < 4)
        return apply_to_bits(printer, &operation, args);
    if (!row)
        fail(ctx, NOWHERE, "the %s target cannot do '%s' on %d lanes of %s",
             target_names[printer->target], name, site.lanes, form_name(site.form));
    if (row->kind == ROW_LIBRARY)
        return call_text(ctx, library_helper(printer, &operation, row), operation.count, args);
    if (row->kind != ROW_IN_PLACE || works_on_halves(printer, &operation, row) ||
        repeats_parameter(&operation, row->text))
        return call_text(ctx, shared_or_own_helper(printer, &operation, row), operation.count,
                         args);

    Pattern pattern = pattern_of(&operation);
    pattern.count = operation.count;
    pattern.names = operation.names;
    pattern.args = args;
    return expand(printer, &pattern, row->text);
}

bool can_apply(Printer *printer, const char *operation, Site site)
{
    int lanes = printer->dialect->layout == LAYOUT_ARRAYS ? 1 : site.lanes;
    return table_find(&printer->table, operation, site.form, lanes);
}

/* Either way, lane k meets lane k + n / 2 first, then k + n / 4, and so on. */
static const char *fold_pattern(Printer *printer, const char *combine, Site site)
{
    Text body = {printer->ctx};
    if (table_find(&printer->table, "swap1", site.form, site.lanes)) {
        for (int distance = site.lanes / 2; distance > 0; distance /= 2)
            text_format(&body, "    a = @%s(a, @swap%d(a));\n", combine, distance);
        text_add(&body, "    return @first(a);\n");
        return text_string(&body);
    }
    text_add(&body, "    $S items[$n];\n    @store<own>(items, a);\n");
    for (int distance = site.lanes / 2; distance > 1; distance /= 2)
        for (int k = 0; k < distance; k++)
            text_format(&body, "    items[%d] = @@%s(items[%d], items[%d]);\n", k, combine, k,
                        k + distance);
    text_format(&body, "    return @@%s(items[0], items[1]);\n", combine);
    return text_string(&body);
}

const char *apply_fold(Printer *printer, const char *combine, Site site, const char *vector)
{
    Operation operation = describe(printer, "first", site);
    operation.name = format_text(printer->ctx, "fold_%s", combine);
    Row row = {ROW_BODY, fold_pattern(printer, combine, site)};
    return call_text(printer->ctx, operation_helper(printer, &operation, &row), 1, &vector);
}

/* Each round exchanges runs of lanes, half as long as the last round's. */
static const char *transpose_pattern(Printer *printer, int lanes)
{
    Context *ctx = printer->ctx;
    Text body = {ctx};
    const char *from = "rows";
    for (int run = lanes / 2; run > 0; run /= 2) {
        const char *to = run > 1 ? format_text(ctx, "by%d", run) : "columns";
        if (run > 1)
            text_format(&body, "    $V %s[$n];\n", to);
        const char *pair = format_text(ctx, "(%s[k & ~%d], %s[k | %d])", from, run, from, run);
        text_format(&body, "    KILN_UNROLL for (int k = 0; k < $n; k++)\n");
        text_format(&body, "        %s[k] = k & %d ? @odds%d%s : @evens%d%s;\n", to, run, run, pair,
                    run, pair);
        from = to;
    }
    return text_string(&body);
}

const char *apply_transpose(Printer *printer, Site site, const char *rows, const char *columns)
{
    Operation operation = describe(printer, "transpose", site);
    Row row = {ROW_BODY, transpose_pattern(printer, site.lanes)};
    const char *args[] = {rows, columns};
    return call_text(printer->ctx, operation_helper(printer, &operation, &row), COUNT_OF(args),
                     args);
}

const char *apply_scan(Printer *printer, const char *combine, Site site,
                       const char *const operands[2])
{
    Text body = {printer->ctx};
    for (int distance = 1; distance < site.lanes; distance *= 2)
        text_format(&body, "    a = @%s(@shift_lanes%d(a, b), a);\n", combine, distance);
    text_add(&body, "    return a;\n");
    Operation operation = describe(printer, "shift_lanes1", site);
    operation.name = format_text(printer->ctx, "scan_%s", combine);
    Row row = {ROW_BODY, text_string(&body)};
    return call_text(printer->ctx, operation_helper(printer, &operation, &row), 2, operands);
}
