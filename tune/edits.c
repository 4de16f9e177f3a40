/* Makes a record's kernel again, by reading backwards the texts that identity.c wrote. */
#include "tune/edits.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "transform/transform.h"
#include "tune/identity.h"
#include "tune/variant.h"

enum { LONGEST_SOURCE = 64 << 20 };

/* At the commas that are outside all brackets. */
static Names split_outermost(Context *ctx, const char *text, size_t length)
{
    Names parts = {0};
    size_t start = 0;
    for (size_t at = 0, depth = 0; length && at <= length; at++) {
        if (at == length || (text[at] == ',' && !depth)) {
            PUSH(ctx, parts, copy_text(ctx, text + start, at - start));
            start = at + 1;
        } else if (text[at] == '(' || text[at] == '[') {
            depth++;
        } else if (text[at] == ')' || text[at] == ']') {
            depth--;
        }
    }
    return parts;
}

/* What stands between a bracket and the last letter of its text. */
static Names enclosed(Context *ctx, const char *bracket)
{
    return split_outermost(ctx, bracket + 1, bracket[1] ? strlen(bracket) - 2 : 0);
}

/* "batch(vjp(norm),x)" */
static void read_kernel(Context *ctx, Request *request, const char *text, int depth)
{
    const char *bracket = strchr(text, '(');
    Names parts = bracket && depth < MAX_NESTING ? enclosed(ctx, bracket) : (Names){0};
    request->name = text;
    if (!parts.count)
        return;
    read_kernel(ctx, request, parts.items[0], depth + 1);
    for (TransformKind kind = 0; kind < TRANSFORM_COUNT; kind++)
        if (same_text(transform_names[kind], copy_text(ctx, text, (size_t)(bracket - text))))
            PUSH(ctx, request->transforms, (Transform){kind, {parts.items + 1, parts.count - 1}});
}

/* "N=4096,T=bf16,b=[C,1,1],w=packed" */
static void read_bindings(Context *ctx, Request *request, const char *text)
{
    Names parts = split_outermost(ctx, text, strlen(text));
    EACH (part, parts) {
        size_t length = strcspn(*part, "=");
        const char *name = copy_text(ctx, *part, length);
        const char *value = *part + length + ((*part)[length] == '=');
        if (same_text(value, "packed"))
            PUSH(ctx, request->packs, (Mention){name});
        else if (*value == '[')
            PUSH(ctx, request->shapes, (Shape){name, enclosed(ctx, value)});
        else
            PUSH(ctx, request->bindings, (Binding){name, value});
    }
}

typedef struct Inquiry {
    const Measurement *record;
    const char *path;
    bool is_edited;
} Inquiry;

static void inquire(Context *ctx, void *data)
{
    Inquiry *inquiry = data;
    const Measurement *record = inquiry->record;
    File file = file_read(ctx, inquiry->path, LONGEST_SOURCE);
    Source source = {file.path, file.bytes, file.length};
    Request request = {module_load(ctx, duplicate(ctx, &source, sizeof source))};
    read_kernel(ctx, &request, record->problem.kernel, 0);
    read_bindings(ctx, &request, record->problem.bindings);
    Requests exports = module_exports(request.module);
    EACH (export, exports)
        if (same_text(export->export_name, record->problem.export))
            request.name = export->name;
    const Kernel *kernel = transform_request(ctx, &request);
    Machine machine = problem_machine(ctx, &record->problem);
    Config config = variant_recorded(ctx, kernel, &machine, record->config, record->code);
    uint64_t code;
    inquiry->is_edited =
        !variant_code(ctx, kernel, &machine, config, &code) || code != record->code;
}

bool is_edited_since(Context *ctx, const Measurement *record, const char *records)
{
    const char *file = record->problem.file;
    Inquiry inquiry = {record, format_text(ctx, "%s/%s", path_parent(ctx, records), file)};
    struct stat status;
    return *file && !same_text(file, CATALOGUE_FILE) && stat(inquiry.path, &status) == 0 &&
           S_ISREG(status.st_mode) && context_try_scoped(ctx, inquire, &inquiry) &&
           inquiry.is_edited;
}
