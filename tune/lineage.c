/* Finds a kernel's records by its file, its name, its export's name and its code. */
#include "tune/lineage.h"

#include <string.h>

#include "base/text.h"
#include "lang/lexer.h"
#include "transform/transform.h"
#include "tune/identity.h"

/* "norm" in "batch(vjp(norm),x)". */
static const char *bare_name(Context *ctx, const char *kernel)
{
    const char *start = strrchr(kernel, '(') ? strrchr(kernel, '(') + 1 : kernel;
    return copy_text(ctx, start, strcspn(start, ",)"));
}

/* A file that is nowhere to be found may have been moved, and so may be the kernel's. */
static bool may_be_its_file(Context *ctx, const char *file, const Kernel *kernel,
                            const char *records)
{
    if (!*file)
        return true;
    if (is_in_catalogue(kernel) || same_text(file, CATALOGUE_FILE))
        return is_in_catalogue(kernel) && same_text(file, CATALOGUE_FILE);
    const char *found = real_path(ctx, format_text(ctx, "%s/%s", directory_of(ctx, records), file));
    found = found ? found : real_path(ctx, file);
    return !found || same_text(found, real_path(ctx, kernel->position.source->name));
}

typedef struct Renaming {
    Request request;
    const char *name; /* the present one; the request has the former */
    const Kernel *kernel;
} Renaming;

static void instantiate_renamed(Context *ctx, void *data)
{
    Renaming *renaming = data;
    const Source *source = renaming->kernel->position.source;
    Lexer lexer = lexer_start(ctx, source);
    Text text = {ctx};
    int copied = 0;
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        const char *word =
            copy_text(ctx, source->text + token.start, (size_t)(token.end - token.start));
        if (!same_text(word, renaming->name))
            continue;
        text_format(&text, "%.*s%s", token.start - copied, source->text + copied,
                    renaming->request.name);
        copied = token.end;
    }
    text_add(&text, source->text + copied);
    Source renamed = {source->name, text.bytes, text.length};
    renaming->request.module = module_load(ctx, duplicate(ctx, &renamed, sizeof renamed));
    renaming->kernel = transform_request(ctx, &renaming->request);
}

/* A kernel's name is no part of its code, but a function's is: its helper is named for it. */
static const Kernel *as_formerly_named(Context *ctx, const Request *request, const Kernel *kernel,
                                       const char *former)
{
    if (same_text(former, request->name) ||
        module_entry(ctx, request->module, request->name).is_kernel)
        return kernel;
    Renaming renaming = {*request, request->name, kernel};
    renaming.request.name = former;
    context_try(ctx, instantiate_renamed, &renaming);
    return renaming.kernel;
}

static Names defined_names(Context *ctx, const Module *module)
{
    Entries entries = module_entries(ctx, module);
    Names names = {0};
    EACH (entry, entries)
        PUSH(ctx, names, entry->name);
    return names;
}

Relatives find_relatives(Context *ctx, Database *database, const char *records,
                         const Request *request, const Kernel *kernel, const char *device)
{
    bool is_fixed = is_in_catalogue(kernel);
    Filter filter = {is_fixed ? identify_kernel(ctx, request) : NULL,
                     identify_bindings(ctx, request, kernel), device};
    Problems problems = database_problems(ctx, database, filter);
    Names defined = is_fixed ? (Names){0} : defined_names(ctx, request->module);
    Map by_name = {0};
    Relatives relatives = {0};
    EACH (problem, problems) {
        Request former = *request;
        former.name = bare_name(ctx, problem->kernel);
        if (!same_text(identify_kernel(ctx, &former), problem->kernel))
            continue;
        bool has_file = may_be_its_file(ctx, problem->file, kernel, records);
        bool has_name = same_text(former.name, request->name);
        bool has_export = *problem->export && same_text(problem->export, request->export_name);
        if (!has_name && !(has_file && (has_export || !names_have(defined, former.name))))
            continue;
        const Kernel *named = map_get_named(&by_name, former.name);
        named = named ? named : as_formerly_named(ctx, request, kernel, former.name);
        map_put_named(ctx, &by_name, former.name, (void *)named);
        PUSH(ctx, relatives, (Relative){*problem, named, has_file && (has_name || has_export)});
    }
    return relatives;
}
