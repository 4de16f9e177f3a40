/* From the WHATs of a command line to kernels, grouped by the files that they will share. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/inputs.h"

/* The language refuses far less than this, by name; this only stops an endless read. */
enum { MOST_SOURCE_BYTES = 2 << 20 };

static bool names_a_file(const char *word)
{
    return strpbrk(word, "./") != NULL;
}

static bool is_identifier(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            return false;
    return text[0] != '\0';
}

/* Build systems pass absolute paths, which would make generated files differ between checkouts. */
static const char *shortest_path(Context *ctx, const char *path)
{
    char directory[4096];
    if (getcwd(directory, sizeof directory)) {
        const char *prefix = format_text(ctx, "%s/", directory);
        if (strncmp(path, prefix, strlen(prefix)) == 0)
            path += strlen(prefix);
    }
    if (strncmp(path, "./", 2) == 0)
        path += 2;
    return names_a_file(path) && path[0] != '-' ? path : format_text(ctx, "./%s", path);
}

/* "my-kernels.kiln" gives "my_kernels": the name goes into C identifiers too. */
static const char *stem_of(Context *ctx, const char *path)
{
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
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

static void add_named(Context *ctx, Unit *unit, const Module *module, const char *name)
{
    Requests exports = module_exports(module);
    EACH (export, exports) {
        if (same_text(export->export_name, name)) {
            PUSH(ctx, unit->jobs, (Job){*export});
            return;
        }
    }
    PUSH(ctx, unit->jobs, (Job){{module, module_entry(ctx, module, name).name}});
}

/* Its exports; if it has none, its kernels; if it has none, its last function. */
static void add_whole(Context *ctx, Unit *unit, const Module *module, const char *label)
{
    Requests exports = module_exports(module);
    EACH (export, exports)
        PUSH(ctx, unit->jobs, (Job){*export});
    if (exports.count)
        return;
    Entries entries = module_entries(ctx, module);
    if (!entries.count)
        fail(ctx, NOWHERE, "%s defines no kernel, function or export", label);
    EACH (entry, entries)
        if (entry->is_kernel)
            PUSH(ctx, unit->jobs, (Job){{module, entry->name}});
    if (!unit->jobs.count)
        PUSH(ctx, unit->jobs, (Job){{module, entries.items[entries.count - 1].name}});
}

static Unit unit_of_file(Context *ctx, const char *word)
{
    const char *colon = strrchr(word, ':');
    const char *name = colon && is_identifier(colon + 1) ? colon + 1 : NULL;
    const char *path = shortest_path(ctx, name ? copy_text(ctx, word, colon - word) : word);
    File file = file_read(ctx, path, MOST_SOURCE_BYTES);
    const Module *module = load_module(ctx, path, file.bytes, file.length);
    Unit unit = {stem_of(ctx, path)};
    PUSH(ctx, unit.paths, path);
    PUSH(ctx, unit.words, name ? format_text(ctx, "%s:%s", path, name) : path);
    if (name)
        add_named(ctx, &unit, module, name);
    else
        add_whole(ctx, &unit, module, path);
    return unit;
}

/* A name is looked up in the source of -e, if there is one. NULL takes all of that source. */
static Unit unit_of_name(Context *ctx, const char *source, const char *name)
{
    Unit unit = {"kernels"};
    const Module *module =
        source ? load_module(ctx, "-e", source, strlen(source)) : module_catalogue(ctx);
    if (source) {
        PUSH(ctx, unit.words, "-e");
        PUSH(ctx, unit.words, source);
    }
    if (name) {
        PUSH(ctx, unit.words, name);
        add_named(ctx, &unit, module, name);
    } else {
        add_whole(ctx, &unit, module, "the source of -e");
    }
    return unit;
}

/* After the first WHAT, a word that is neither a name nor a .kiln file can only be an ARG. */
static bool is_input(const Options *options, const char *word, bool has_what)
{
    if (!options->takes_inputs)
        return false;
    return word_is_input(word) || (has_what && !is_identifier(word) && !strcasestr(word, ".kiln"));
}

static Units find_units(Context *ctx, const Options *options, Names *inputs)
{
    Units units = {0};
    bool needs_source = options->source != NULL;
    EACH (word, options->words) {
        if (is_input(options, *word, units.count || options->source)) {
            PUSH(ctx, *inputs, *word);
        } else if (names_a_file(*word)) {
            PUSH(ctx, units, unit_of_file(ctx, *word));
        } else {
            PUSH(ctx, units, unit_of_name(ctx, options->source, *word));
            needs_source = false;
        }
    }
    if (needs_source)
        PUSH(ctx, units, unit_of_name(ctx, options->source, NULL));
    if (!units.count)
        fail_usage(ctx, "no kernel is named: give an op, FILE.kiln, FILE.kiln:NAME or -e 'SOURCE'");
    return units;
}

Requests resolve_requests(Context *ctx, const Options *options)
{
    Names inputs = {0};
    Units units = find_units(ctx, options, &inputs);
    Requests requests = {0};
    EACH (unit, units)
        EACH (job, unit->jobs)
            PUSH(ctx, requests, job->request);
    return requests;
}

#define APPEND(ctx, list, more) \
    EACH (item, more)           \
    PUSH(ctx, list, *item)

/* --name makes one unit of all. It also names a lone kernel, unless an export has done that. */
static Units named_unit(Context *ctx, Units units, const char *name)
{
    Unit all = {name};
    EACH (unit, units) {
        APPEND(ctx, all.words, unit->words);
        APPEND(ctx, all.paths, unit->paths);
        APPEND(ctx, all.jobs, unit->jobs);
    }
    if (all.jobs.count == 1 && !all.jobs.items[0].request.export_name)
        all.jobs.items[0].request.export_name = name;
    Units named = {0};
    PUSH(ctx, named, all);
    return named;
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
    APPEND(ctx, request->bindings, own.bindings);
    APPEND(ctx, request->shapes, own.shapes);
    APPEND(ctx, request->shapes, options->shapes);
    APPEND(ctx, request->transforms, own.transforms);
    APPEND(ctx, request->transforms, options->transforms);
    if (options->sizes.count)
        hint_at_size(ctx, request, options->sizes.items[0]);
}

/* A binding goes to the kernels that have its name. If none has, the language says so. */
static void apply_binding(Context *ctx, Units units, Binding binding)
{
    bool is_used = false;
    EACH (unit, units) {
        EACH (job, unit->jobs) {
            if (request_can_bind(ctx, &job->request, binding.name)) {
                PUSH(ctx, job->request.bindings, binding);
                is_used = true;
            }
        }
    }
    if (!is_used)
        PUSH(ctx, units.items[0].jobs.items[0].request.bindings, binding);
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
    return join_names(ctx, parts, ", ");
}

/* Adds an option to the unit's words, unless it is there already. */
static void spell(Context *ctx, Unit *unit, const char *option, const char *value)
{
    for (int i = 1; i < unit->words.count; i++)
        if (same_text(unit->words.items[i - 1], option) && same_text(unit->words.items[i], value))
            return;
    PUSH(ctx, unit->words, option);
    PUSH(ctx, unit->words, value);
}

/* Spells out as options whatever the command line and its ARGs added to a request. */
static void spell_request(Context *ctx, Unit *unit, const Request *request)
{
    EACH (binding, request->bindings) {
        if (binding->position.source)
            continue;
        const char *value = bound_value(request->bindings, binding->name);
        if (same_text(binding->name, "T"))
            spell(ctx, unit, "--dtype", value);
        else
            spell(ctx, unit, "-D", format_text(ctx, "%s=%s", binding->name, value));
    }
    EACH (shape, request->shapes) {
        const char *dims = shape->dims.count ? join_names(ctx, shape->dims, ",") : "[]";
        if (!shape->position.source)
            spell(ctx, unit, "--shape", format_text(ctx, "%s=%s", shape->operand, dims));
    }
}

static void instantiate_unit(Context *ctx, const Options *options, Unit *unit, Names inputs)
{
    EACH (job, unit->jobs) {
        job_instantiate(ctx, options, job, inputs);
        job->bindings = bindings_text(ctx, &job->request);
        spell_request(ctx, unit, &job->request);
        if (unit->jobs.count == 1 && !options->name)
            unit->name = job->kernel->name;
    }
    EACH (transform, options->transforms)
        PUSH(ctx, unit->words,
             format_text(ctx, "--%s%s%s", transform_names[transform->kind],
                         transform->operands.count ? "=" : "",
                         join_names(ctx, transform->operands, ",")));
    if (options->name)
        spell(ctx, unit, "--name", options->name);
}

static Units instantiate_units(Context *ctx, const Options *options, Units units, Names inputs)
{
    if (options->name)
        units = named_unit(ctx, units, options->name);
    EACH (unit, units)
        EACH (job, unit->jobs)
            apply_options(ctx, options, &job->request);
    EACH (binding, options->bindings)
        apply_binding(ctx, units, *binding);
    EACH (unit, units)
        instantiate_unit(ctx, options, unit, inputs);
    return units;
}

Units resolve_units(Context *ctx, const Options *options)
{
    Names inputs = {0};
    Units units = find_units(ctx, options, &inputs);
    return instantiate_units(ctx, options, units, inputs);
}

Job resolve_job(Context *ctx, const Options *options)
{
    Names inputs = {0}, names = {0};
    Units units = find_units(ctx, options, &inputs);
    EACH (unit, units)
        EACH (job, unit->jobs)
            PUSH(ctx, names,
                 job->request.export_name ? job->request.export_name : job->request.name);
    if (names.count > 1) {
        const Unit *unit = &units.items[0];
        const char *fix = units.count > 1     ? ""
                          : unit->paths.count ? format_text(ctx, "; choose as in %s:%s",
                                                            unit->paths.items[0], names.items[0])
                                              : "; name one after the source";
        fail_usage(ctx, "one kernel is needed, but there are %d (%.600s)%s", names.count,
                   join_names(ctx, names, ", "), fix);
    }
    return instantiate_units(ctx, options, units, inputs).items[0].jobs.items[0];
}
