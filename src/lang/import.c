/* Loading a user's file, and the files that it imports. */
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "lang/syntax.h"

typedef struct OpenFile {
    const char *identity;
    const char *name;
    Position imported_at;
} OpenFile;

static Module *load(Context *ctx, Importer *importer, const Source *source, OpenFile file)
{
    Module *module = NEW(ctx, Module);
    module->catalogue = module_catalogue(ctx);
    PUSH(ctx, importer->open, file);
    parse_source(ctx, module, source, importer);
    importer->open.count--;
    return module;
}

const Module *module_load(Context *ctx, const Source *source)
{
    return load(ctx, &(Importer){0}, source,
                (OpenFile){path_real(ctx, source->name), source->name});
}

Sources module_imports(const Module *module)
{
    return module->imports;
}

static const char *path_beside(Context *ctx, const char *file, const char *path)
{
    const char *slash = strrchr(file, '/');
    return path[0] == '/' || !slash ? path
                                    : format_text(ctx, "%.*s/%s", (int)(slash - file), file, path);
}

static void refuse_cycle(Context *ctx, const Importer *importer, OpenFile file)
{
    Names cycle = {0};
    Position first = file.imported_at;
    EACH (open, importer->open) {
        first = cycle.count == 1 ? open->imported_at : first;
        if (cycle.count || same_text(open->identity, file.identity))
            PUSH(ctx, cycle, open->name);
    }
    if (cycle.count)
        fail_with_note(ctx, file.imported_at,
                       format_text(ctx, "it starts at %s; move what they share to another file",
                                   position_text(ctx, first)),
                       "a cycle of imports: %s -> %s", join_names(ctx, cycle, " -> "),
                       cycle.items[0]);
    if (importer->open.count > MAX_IMPORT_DEPTH)
        fail(ctx, file.imported_at, "imports are limited to %d deep", MAX_IMPORT_DEPTH);
}

static void read_source(Context *ctx, void *data)
{
    Source *source = data;
    File file = file_read(ctx, source->name, MAX_SOURCE_BYTES);
    *source = (Source){source->name, file.bytes, file.length};
}

static Module *load_import(Context *ctx, Importer *importer, OpenFile file)
{
    Source *source = NEW(ctx, Source);
    source->name = file.name;
    if (!context_try(ctx, read_source, source))
        fail_with_note(ctx, file.imported_at, "a path is relative to the file that imports it",
                       "%s", copy_string(ctx, ctx->error.message));
    Module *module = load(ctx, importer, source, file);
    PUSH(ctx, module->imports, source);
    return module;
}

static void add_import(Context *ctx, Module *module, const Source *source)
{
    EACH (known, module->imports)
        if (*known == source)
            return;
    PUSH(ctx, module->imports, source);
}

void import_file(Context *ctx, Importer *importer, Module *module, const char *path,
                 Position position)
{
    path = path_beside(ctx, position.source->name, path);
    const char *identity = path_real(ctx, path);
    OpenFile file = {identity ? identity : path, path, position};
    refuse_cycle(ctx, importer, file);
    Module *imported = map_get_named(&importer->loaded, file.identity);
    if (!imported) {
        imported = load_import(ctx, importer, file);
        map_put_named(ctx, &importer->loaded, file.identity, imported);
    }
    EACH (source, imported->imports)
        add_import(ctx, module, *source);
    for (Section section = 0; section < SECTION_COUNT; section++)
        EACH (definition, imported->named[section])
            module_add(ctx, module, section, (Definition *)*definition, (*definition)->position);
}
