/* Finds a kernel's records by its file, its name, its export's name and its code. */
#include "tune/lineage.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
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
    const char *found = path_real(ctx, format_text(ctx, "%s/%s", path_parent(ctx, records), file));
    found = found ? found : path_real(ctx, file);
    return !found || same_text(found, path_real(ctx, kernel->position.source->name));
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
        PUSH(ctx, relatives, (Relative){*problem, has_file && (has_name || has_export)});
    }
    return relatives;
}
