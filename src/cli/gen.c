/* kiln gen: writes the generated files, or says which of them are out of date. */
#include <stdio.h>
#include <string.h>

#include "api/files.h"
#include "api/remake.h"
#include "cli/cli.h"
#include "cli/depfile.h"
#include "cli/protect.h"
#include "tune/choices.h"
#include "tune/database.h"

static Names input_paths(Context *ctx, Bundles bundles, const Tuning *tuning)
{
    Names paths = {0};
    EACH (bundle, bundles) {
        Names inputs = bundle_inputs(ctx, bundle);
        EACH (path, inputs)
            names_add_once(ctx, &paths, *path);
    }
    if (tuning->path)
        PUSH(ctx, paths, tuning->path);
    return paths;
}

static bool is_current(Context *ctx, const File *file)
{
    const char *old = text_on_disk(ctx, file->path);
    return old && same_text(without_places(ctx, old), without_places(ctx, file->bytes));
}

/* The others keep their times, so that a build does not compile them again. */
static Files changed_files(Context *ctx, Files files)
{
    Files changed = {0};
    EACH (file, files) {
        bool is_there = text_on_disk(ctx, file->path) != NULL && file_exists(file->path);
        File old = is_there ? file_map(ctx, file->path) : (File){0};
        if (!is_there || old.length != file->length ||
            memcmp(old.bytes, file->bytes, old.length) != 0)
            PUSH(ctx, changed, *file);
    }
    return changed;
}

static void protect_files(Context *ctx, const Options *options, Bundles bundles, Files files)
{
    Names paths = {0};
    EACH (file, files)
        PUSH(ctx, paths, file->path);
    protect_inputs(ctx, options, paths);
    EACH (bundle, bundles)
        EACH (path, bundle->outputs)
            protect_foreign_file(ctx, options, bundle, *path);
    if (options->depfile)
        protect_foreign_depfile(ctx, options->depfile);
}

static void print_paths(Context *ctx, const Options *options, Names paths)
{
    if (options->json)
        print_json(ctx, json_names(ctx, paths));
    else
        EACH (path, paths)
            puts(*path);
}

const char *database_path(const Options *options)
{
    return options->database ? options->database : DEFAULT_DATABASE;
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
            File rule = dependency_file(ctx, options->depfile, listed, inputs);
            PUSH(ctx, files, rule);
        }
        protect_files(ctx, options, bundles, files);
        files_write(ctx, changed_files(ctx, files));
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
