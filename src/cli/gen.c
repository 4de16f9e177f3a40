/* kiln gen: writes the generated files, or says which of them are out of date. */
#include <stdio.h>
#include <string.h>

#include "cli/bind.h"
#include "tune/choices.h"
#include "tune/database.h"

static const char *shell_quoted(Context *ctx, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=,.:/@%";
    if (word[0] && !word[strspn(word, plain)])
        return word;
    Text text = {ctx};
    text_add(&text, "'");
    for (const char *c = word; *c; c++) {
        if (*c == '\'')
            text_add(&text, "'\\''");
        else
            text_add_bytes(&text, c, 1);
    }
    text_add(&text, "'");
    return text_string(&text);
}

/* Rebuilt from the options, so that neither their order nor `tune -o` changes the files. */
static const char *remaking_command(Context *ctx, const Options *options, const Unit *unit)
{
    Text text = {ctx};
    text_add(&text, "kiln gen");
    EACH (word, unit->words)
        text_format(&text, " %s", shell_quoted(ctx, *word));
    if (options->targets & ~(1u << TARGET_C))
        text_format(&text, " -t %s", set_text(ctx, options->targets, target_names, TARGET_COUNT));
    if (options->isas)
        text_format(&text, " --isa %s", set_text(ctx, options->isas, isa_names, ISA_COUNT));
    if (options->arch)
        text_format(&text, " --arch sm_%d", options->arch);
    if (options->device)
        text_format(&text, " --device %s", shell_quoted(ctx, options->device));
    if (options->config.count)
        text_format(&text, " --config %s", shell_quoted(ctx, config_text(ctx, options->config)));
    if (options->binds_torch)
        text_add(&text, " --bind torch");
    return text_string(&text);
}

static void add_entries(Context *ctx, FileSet *set, Jobs jobs, Config config, Tuning *tuning)
{
    EACH (job, jobs) {
        EntryPoint entry = {job->kernel, job->kernel->name, job->bindings, config};
        if (tuning->path && !config.count)
            entry.choices = choices_find(ctx, tuning, &job->request, job->kernel);
        PUSH(ctx, set->entries, entry);
    }
}

static GeneratedFiles generate_unit(Context *ctx, const Options *options, const Unit *unit,
                                    Tuning *tuning)
{
    FileSet set = {
        .name = unit->name,
        .command = remaking_command(ctx, options, unit),
        .targets = options->targets,
        .isas = options->isas,
        .arch = options->arch,
        .compile_ptx = compile_ptx,
    };
    add_entries(ctx, &set, unit->jobs, options->config, tuning);
    if (!options->binds_torch)
        return generate_files(ctx, &set);

    Jobs derived = {0};
    TorchOps ops = bind_torch(ctx, unit->jobs, &derived);
    add_entries(ctx, &set, derived, (Config){0}, tuning);
    GeneratedFiles files = generate_files(ctx, &set);
    GeneratedFile module = torch_file(ctx, &set, files, ops);
    PUSH(ctx, files, module);
    return files;
}

static const char *path_in(Context *ctx, const char *directory, const char *name)
{
    if (same_text(directory, "."))
        return name;
    bool has_slash = directory[strlen(directory) - 1] == '/';
    return format_text(ctx, "%s%s%s", directory, has_slash ? "" : "/", name);
}

static Files generate_all(Context *ctx, const Options *options, Units units, Tuning *tuning)
{
    Files files = {0};
    Map owners = {0};
    EACH (unit, units) {
        GeneratedFiles generated = generate_unit(ctx, options, unit, tuning);
        EACH (file, generated) {
            const char *path = path_in(ctx, options->output, file->name);
            const Unit *owner = map_get_named(&owners, path);
            if (owner)
                fail(ctx, NOWHERE, "'%s' and '%s' would both write %s", owner->words.items[0],
                     unit->words.items[0], path);
            map_put_named(ctx, &owners, path, unit);
            PUSH(ctx, files, (File){path, file->text, strlen(file->text)});
        }
    }
    return files;
}

static void add_make_path(Text *text, const char *path)
{
    if (strchr(path, '\n'))
        fail(text->ctx, NOWHERE, "a dependency file cannot name a path with a line break");
    for (const char *c = path; *c; c++)
        text_format(text, "%s%c", *c == '$' ? "$" : strchr(" \t#:", *c) ? "\\" : "", *c);
}

/* A rule in the part of Make's syntax that Ninja and CMake also read. */
static File dependency_file(Context *ctx, const char *path, Files files, Names inputs)
{
    Text text = {ctx};
    EACH (file, files) {
        text_add(&text, file == files.items ? "" : " ");
        add_make_path(&text, file->path);
    }
    text_add(&text, ":");
    EACH (input, inputs) {
        text_add(&text, " ");
        add_make_path(&text, *input);
    }
    text_add(&text, "\n");
    return (File){path, text.bytes, text.length};
}

static Names input_paths(Context *ctx, Units units, const Tuning *tuning)
{
    Names paths = {0};
    EACH (unit, units)
        EACH (path, unit->paths)
            PUSH(ctx, paths, *path);
    if (tuning->path)
        PUSH(ctx, paths, tuning->path);
    return paths;
}

static bool is_current(Context *ctx, const File *file)
{
    if (!file_exists(file->path))
        return false;
    File old = file_read(ctx, file->path, file->length);
    return old.length == file->length && memcmp(old.bytes, file->bytes, old.length) == 0;
}

static void print_paths(Context *ctx, const Options *options, Names paths)
{
    if (options->json)
        print_json(ctx, json_names(ctx, paths));
    else
        EACH (path, paths)
            puts(*path);
}

const char *records_path(Context *ctx, const Options *options)
{
    if (!options->database)
        return file_exists(DEFAULT_DATABASE) ? DEFAULT_DATABASE : NULL;
    if (!file_exists(options->database))
        fail(ctx, NOWHERE, "the database '%s' does not exist", options->database);
    return options->database;
}

int generate_units(Context *ctx, const Options *options, Units units, bool quiet)
{
    Tuning tuning = {records_path(ctx, options), options->device, options->targets, options->isas};
    Files files = generate_all(ctx, options, units, &tuning);
    EACH (warning, tuning.warnings)
        warn("%s", *warning);
    if (options->strict && tuning.warnings.count)
        fail_with_note(ctx, NOWHERE, "`kiln tune` measures them again",
                       "some tuning records are stale, and --strict was given");

    Names listed = {0};
    EACH (file, files)
        if (!options->diff || !is_current(ctx, file))
            PUSH(ctx, listed, file->path);
    if (!options->diff) {
        if (options->depfile) {
            Names inputs = input_paths(ctx, units, &tuning);
            File rule = dependency_file(ctx, options->depfile, files, inputs);
            PUSH(ctx, files, rule);
        }
        files_write(ctx, files);
    }
    if (!quiet)
        print_paths(ctx, options, listed);
    return options->diff && listed.count;
}

int command_gen(Context *ctx, const Options *options)
{
    if (options->interprets)
        fail_usage(ctx, "-t interp is only for kiln run");
    if (!options->output)
        fail_usage(ctx, "kiln gen needs a directory to write to: -o DIR");
    return generate_units(ctx, options, resolve_units(ctx, options), false);
}
