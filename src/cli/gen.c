/* kiln gen: writes the generated files, or says which of them are out of date. */
#include <stdio.h>
#include <string.h>

#include "api/files.h"
#include "cli/cli.h"
#include "tune/choices.h"
#include "tune/database.h"

static void add_make_path(Text *text, const char *path)
{
    if (strpbrk(path, "\t\n\r\\;|"))
        fail(text->ctx, NOWHERE,
             "a dependency file cannot name '%s': build tools misread a path with a tab, a line "
             "break, a backslash, ';' or '|'",
             path);
    for (const char *c = path; *c; c++)
        text_format(text, "%s%c", *c == '$' ? "$" : strchr(" #:", *c) ? "\\" : "", *c);
}

/* A rule in the part of Make's syntax that Ninja and CMake also read. Each input then has an
 * empty rule, so that Make does not stop once that file is renamed or deleted. */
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
    EACH (input, inputs) {
        add_make_path(&text, *input);
        text_add(&text, ":\n");
    }
    return (File){path, text.bytes, text.length};
}

static Names input_paths(Context *ctx, Bundles bundles, const Tuning *tuning)
{
    Names paths = {0};
    EACH (bundle, bundles)
        EACH (path, bundle->paths)
            names_add_once(ctx, &paths, *path);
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

static Choices recorded_choices(Context *ctx, void *tuning, const Job *job)
{
    return choices_find(ctx, tuning, &job->request, job->kernel);
}

int generate_bundles(Context *ctx, const Options *options, Bundles bundles, bool quiet)
{
    Tuning tuning = {records_path(ctx, options), options->device, options->targets, options->isas};
    Services services = {tuning.path ? recorded_choices : NULL, &tuning, compile_ptx};
    Files files = bundle_files(ctx, options, bundles, services);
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
            Names inputs = input_paths(ctx, bundles, &tuning);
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
    if (!options->output)
        fail_usage(ctx, "kiln gen needs a directory to write to: -o DIR");
    return generate_bundles(ctx, options, resolve_bundles(ctx, options), false);
}
