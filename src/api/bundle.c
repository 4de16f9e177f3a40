/* Finds the kernels that WHATs name, binds them, and spells out how to ask for them again. */
#include "api/bundle.h"

#include <ctype.h>
#include <string.h>

#include "base/path.h"
#include "transform/transform.h"

/* The language refuses far less than this, by name; this only stops an endless read. */
enum { MOST_SOURCE_BYTES = 2 << 20 };

bool names_a_file(const char *word)
{
    return strpbrk(word, "./") != NULL;
}

const char *source_path_of(Context *ctx, const char *word)
{
    const char *colon = strrchr(word, ':');
    return colon && is_identifier(colon + 1) ? copy_text(ctx, word, colon - word) : word;
}

const char *path_argument(Context *ctx, const char *path)
{
    path = path_relative(ctx, path);
    return path[0] == '-' ? format_text(ctx, "./%s", path) : path;
}

/* "my-kernels.kiln" gives "my_kernels": the name goes into C identifiers too. */
static const char *stem_of(Context *ctx, const char *path)
{
    const char *base = path_base(path);
    const char *dot = strrchr(base, '.');
    char *stem = copy_text(ctx, base, dot ? (size_t)(dot - base) : strlen(base));
    for (char *c = stem; *c; c++)
        if (!isalnum((unsigned char)*c))
            *c = '_';
    return isalpha((unsigned char)stem[0]) ? stem : format_text(ctx, "kernels_%s", stem);
}

static const Module *load_module(Context *ctx, const char *name, const char *text, size_t length)
{
    Source source = {name, text, length};
    return module_load(ctx, duplicate(ctx, &source, sizeof source));
}

static void add_named(Context *ctx, Bundle *bundle, const Module *module, const char *name)
{
    Requests exports = module_exports(module);
    EACH (export, exports) {
        if (same_text(export->export_name, name)) {
            PUSH(ctx, bundle->jobs, (Job){*export});
            return;
        }
    }
    PUSH(ctx, bundle->jobs, (Job){{module, module_entry(ctx, module, name).name}});
}

/* Its exports; if it has none, its kernels; if it has none, its last function. */
static void add_whole(Context *ctx, Bundle *bundle, const Module *module, const char *label)
{
    Requests exports = module_exports(module);
    EACH (export, exports)
        PUSH(ctx, bundle->jobs, (Job){*export});
    if (exports.count)
        return;
    Entries entries = module_entries(ctx, module);
    if (!entries.count)
        fail(ctx, NOWHERE, "%s defines no kernel, function or export", label);
    EACH (entry, entries)
        if (entry->is_kernel)
            PUSH(ctx, bundle->jobs, (Job){{module, entry->name}});
    if (!bundle->jobs.count)
        PUSH(ctx, bundle->jobs, (Job){{module, entries.items[entries.count - 1].name}});
}

static Bundle bundle_of_file(Context *ctx, const char *word, const char *text)
{
    const char *given = source_path_of(ctx, word);
    const char *name = given == word ? NULL : word + strlen(given) + 1;
    const char *path = path_argument(ctx, given);
    if (!names_a_file(path))
        path = format_text(ctx, "./%s", path);
    File file = text ? (File){path, text, strlen(text)} : file_read(ctx, path, MOST_SOURCE_BYTES);
    const Module *module = load_module(ctx, path, file.bytes, file.length);
    Bundle bundle = {stem_of(ctx, path)};
    PUSH(ctx, bundle.paths, given);
    PUSH(ctx, bundle.words, name ? format_text(ctx, "%s:%s", path, name) : path);
    if (name)
        add_named(ctx, &bundle, module, name);
    else
        add_whole(ctx, &bundle, module, path);
    return bundle;
}

/* A name is looked up in the source of -e, if there is one. NULL takes all of that source. */
static Bundle bundle_of_name(Context *ctx, const char *source, const char *name)
{
    Bundle bundle = {"kernels"};
    const Module *module =
        source ? load_module(ctx, "-e", source, strlen(source)) : module_catalogue(ctx);
    if (source) {
        size_t length = strlen(source);
        while (length && source[length - 1] == '\n')
            length--;
        PUSH(ctx, bundle.words, "-e");
        PUSH(ctx, bundle.words, copy_text(ctx, source, length));
    }
    if (name) {
        PUSH(ctx, bundle.words, name);
        add_named(ctx, &bundle, module, name);
    } else {
        add_whole(ctx, &bundle, module, "the source of -e");
    }
    return bundle;
}

Bundles bundles_find(Context *ctx, const Options *options, const char *text)
{
    Bundles bundles = {0};
    bool needs_source = options->source != NULL;
    EACH (word, options->words) {
        if (names_a_file(*word)) {
            PUSH(ctx, bundles, bundle_of_file(ctx, *word, text));
        } else {
            PUSH(ctx, bundles, bundle_of_name(ctx, options->source, *word));
            needs_source = false;
        }
    }
    if (needs_source)
        PUSH(ctx, bundles, bundle_of_name(ctx, options->source, NULL));
    if (!bundles.count)
        fail_usage(ctx, "no kernel is named: give an op, FILE.kiln, FILE.kiln:NAME or -e 'SOURCE'");
    return bundles;
}

/* --name makes one bundle of all. It also names a lone kernel, unless an export has done that. */
static Bundles named_bundle(Context *ctx, Bundles bundles, const char *name)
{
    Bundle all = {name};
    EACH (bundle, bundles) {
        APPEND(ctx, all.words, bundle->words);
        APPEND(ctx, all.paths, bundle->paths);
        APPEND(ctx, all.jobs, bundle->jobs);
    }
    if (all.jobs.count == 1 && !all.jobs.items[0].request.export_name)
        all.jobs.items[0].request.export_name = name;
    Bundles named = {0};
    PUSH(ctx, named, all);
    return named;
}

Names bundle_imports(Context *ctx, const Bundle *bundle)
{
    Names paths = {0};
    EACH (job, bundle->jobs) {
        Sources imports = module_imports(job->request.module);
        EACH (source, imports)
            names_add_once(ctx, &paths, path_relative(ctx, (*source)->name));
    }
    return paths;
}

Names bundle_inputs(Context *ctx, const Bundle *bundle)
{
    Names paths = {0}, imports = bundle_imports(ctx, bundle);
    bool is_absolute = false;
    EACH (path, bundle->paths) {
        is_absolute |= (*path)[0] == '/';
        names_add_once(ctx, &paths, *path);
    }
    EACH (path, imports)
        names_add_once(ctx, &paths, is_absolute ? path_resolve(ctx, *path) : *path);
    return paths;
}

void hint_at_size(Context *ctx, Request *request, Config sizes)
{
    Bindings own = request->hints;
    request->hints = (Bindings){0};
    APPEND(ctx, request->hints, own);
    EACH (size, sizes)
        PUSH(ctx, request->hints,
             (Binding){size->name, format_text(ctx, "%lld", (long long)size->value)});
}

/* The lists are rebuilt, since an export's belong to its module. */
static void apply_options(Context *ctx, const Options *options, Request *request)
{
    Request own = *request;
    request->bindings = (Bindings){0};
    request->shapes = (Shapes){0};
    request->transforms = (Transforms){0};
    request->packs = (Mentions){0};
    APPEND(ctx, request->bindings, own.bindings);
    APPEND(ctx, request->shapes, own.shapes);
    APPEND(ctx, request->shapes, options->shapes);
    APPEND(ctx, request->transforms, own.transforms);
    APPEND(ctx, request->transforms, options->transforms);
    APPEND(ctx, request->packs, own.packs);
    if (options->sizes.count)
        hint_at_size(ctx, request, options->sizes.items[0]);
}

/* A binding goes to the kernels that have its name. If none has, the language says so. */
static void apply_binding(Context *ctx, Bundles bundles, Binding binding)
{
    bool is_used = false;
    EACH (bundle, bundles) {
        EACH (job, bundle->jobs) {
            if (request_can_bind(ctx, &job->request, binding.name)) {
                PUSH(ctx, job->request.bindings, binding);
                is_used = true;
            }
        }
    }
    if (!is_used)
        PUSH(ctx, bundles.items[0].jobs.items[0].request.bindings, binding);
}

static bool has_parameter(Context *ctx, const Request *request, const char *name)
{
    Declareds parameters = request_parameters(ctx, request);
    EACH (parameter, parameters)
        if (same_text(parameter->name, name))
            return true;
    return false;
}

static void add_pack(Context *ctx, Request *request, const char *name)
{
    if (!request_packs(request, name))
        PUSH(ctx, request->packs, (Mention){name});
}

/* So does --pack. */
static void apply_pack(Context *ctx, Bundles bundles, const char *name)
{
    bool is_used = false;
    EACH (bundle, bundles) {
        EACH (job, bundle->jobs) {
            if (has_parameter(ctx, &job->request, name)) {
                add_pack(ctx, &job->request, name);
                is_used = true;
            }
        }
    }
    if (!is_used)
        add_pack(ctx, &bundles.items[0].jobs.items[0].request, name);
}

Bundles bundles_bind(Context *ctx, const Options *options, Bundles bundles)
{
    if (options->name)
        bundles = named_bundle(ctx, bundles, options->name);
    EACH (bundle, bundles)
        EACH (job, bundle->jobs)
            apply_options(ctx, options, &job->request);
    EACH (binding, options->bindings)
        apply_binding(ctx, bundles, *binding);
    EACH (name, options->packs)
        apply_pack(ctx, bundles, *name);
    return bundles;
}

const char *bound_value(Bindings bindings, const char *name)
{
    const Binding *binding = find_binding(bindings, name);
    return binding ? binding->value : NULL;
}

static const char *bindings_text(Context *ctx, const Request *request)
{
    Names parts = {0};
    if (!bound_value(request->bindings, "T") && request_can_bind(ctx, request, "T"))
        PUSH(ctx, parts, "T = f32");
    Map seen = {0};
    EACH (binding, request->bindings) {
        if (map_get_named(&seen, binding->name))
            continue;
        map_put_named(ctx, &seen, binding->name, binding);
        const char *value = bound_value(request->bindings, binding->name);
        PUSH(ctx, parts, format_text(ctx, "%s = %s", binding->name, value));
    }
    EACH (shape, request->shapes)
        PUSH(ctx, parts,
             format_text(ctx, "%s = [%s]", shape->operand, join_names(ctx, shape->dims, ", ")));
    EACH (packed, request->packs)
        PUSH(ctx, parts, format_text(ctx, "%s packed", packed->name));
    return join_names(ctx, parts, ", ");
}

/* Adds an option to the bundle's words, unless it is there already. */
static void spell(Context *ctx, Bundle *bundle, const char *option, const char *value)
{
    for (int i = 1; i < bundle->words.count; i++)
        if (same_text(bundle->words.items[i - 1], option) &&
            same_text(bundle->words.items[i], value))
            return;
    PUSH(ctx, bundle->words, option);
    PUSH(ctx, bundle->words, value);
}

/* Spells out as options whatever the command line and its ARGs added to a request. */
static void spell_request(Context *ctx, Bundle *bundle, const Request *request)
{
    EACH (binding, request->bindings) {
        if (binding->position.source)
            continue;
        const char *value = bound_value(request->bindings, binding->name);
        if (same_text(binding->name, "T"))
            spell(ctx, bundle, "--dtype", value);
        else
            spell(ctx, bundle, "-D", format_text(ctx, "%s=%s", binding->name, value));
    }
    EACH (shape, request->shapes) {
        const char *dims = shape->dims.count ? join_names(ctx, shape->dims, ",") : "[]";
        if (!shape->position.source)
            spell(ctx, bundle, "--shape", format_text(ctx, "%s=%s", shape->operand, dims));
    }
    EACH (packed, request->packs)
        if (!packed->position.source)
            spell(ctx, bundle, "--pack", packed->name);
}

/* The sizes that block kernels took from --size or from the ARGs, and so no longer have. */
static void spell_hints(Context *ctx, Bundle *bundle)
{
    Names pairs = {0};
    EACH (job, bundle->jobs) {
        const Request *request = &job->request;
        EACH (hint, request->hints)
            if (hint == find_binding(request->hints, hint->name) &&
                !kernel_has_size(job->kernel, hint->name) &&
                !bound_value(request->bindings, hint->name) &&
                request_can_bind(ctx, request, hint->name))
                names_add_once(ctx, &pairs, format_text(ctx, "%s=%s", hint->name, hint->value));
    }
    if (pairs.count)
        spell(ctx, bundle, "--size", join_names(ctx, pairs, ","));
}

static void instantiate_bundle(Context *ctx, const Options *options, Bundle *bundle)
{
    EACH (job, bundle->jobs) {
        if (!job->kernel)
            job->kernel = transform_request(ctx, &job->request);
        job->bindings = bindings_text(ctx, &job->request);
        spell_request(ctx, bundle, &job->request);
        if (bundle->jobs.count == 1 && !options->name)
            bundle->name = job->kernel->name;
    }
    spell_hints(ctx, bundle);
    EACH (transform, options->transforms)
        PUSH(ctx, bundle->words,
             format_text(ctx, "--%s%s%s", transform_names[transform->kind],
                         transform->operands.count ? "=" : "",
                         join_names(ctx, transform->operands, ",")));
    if (options->name)
        spell(ctx, bundle, "--name", options->name);
}

void bundles_instantiate(Context *ctx, const Options *options, Bundles bundles)
{
    EACH (bundle, bundles)
        instantiate_bundle(ctx, options, bundle);
}
