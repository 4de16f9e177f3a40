/* From bundles of kernels to their files, each with the command that remakes it. */
#include "api/files.h"

#include <string.h>

#include "api/bind.h"
#include "api/remake.h"

static void add_entries(Context *ctx, FileSet *set, Jobs jobs, Config config, Services services)
{
    EACH (job, jobs) {
        EntryPoint entry = {job->kernel, job->kernel->name, job->bindings, config};
        if (services.find_choices && !config.count)
            entry.choices = services.find_choices(ctx, services.records, job);
        PUSH(ctx, set->entries, entry);
    }
}

static GeneratedFiles generate_bundle(Context *ctx, const Options *options, const Bundle *bundle,
                                      Services services)
{
    FileSet set = {
        .name = bundle->name,
        .command = remaking_command(ctx, options, bundle),
        .targets = options->targets,
        .imports = bundle_imports(ctx, bundle),
        .isas = options->isas,
        .lacks = options_lacks(options),
        .arch = options->arch,
        .is_split = options->split,
        .teams = options->team ? ~0U : 0,
        .compile_ptx = services.compile_ptx,
    };
    add_entries(ctx, &set, bundle->jobs, options->config, services);
    if (!options->framework)
        return generate_files(ctx, &set);

    if (same_text(options->framework, "numpy")) {
        GeneratedFiles files = generate_files(ctx, &set);
        PUSH(ctx, files, numpy_file(ctx, &set, bind_numpy(ctx, bundle->jobs)));
        return files;
    }

    set.teams |= 1U << TARGET_CUDA; /* for PyTorch's allocator */
    Jobs derived = {0};
    TorchOps ops = bind_torch(ctx, bundle->jobs, &derived);
    add_entries(ctx, &set, derived, (Config){0}, services);
    GeneratedFiles files = generate_files(ctx, &set);
    /* The module holds a hash of these, which must not depend on where they are written. */
    GeneratedFiles hashed = {0};
    EACH (file, files)
        PUSH(ctx, hashed, (GeneratedFile){file->name, without_places(ctx, file->text)});
    GeneratedFile module = torch_file(ctx, &set, hashed, ops);
    PUSH(ctx, files, module);
    return files;
}

static const char *path_in(Context *ctx, const char *directory, const char *name)
{
    if (!directory || same_text(directory, "."))
        return name;
    bool has_slash = directory[strlen(directory) - 1] == '/';
    return format_text(ctx, "%s%s%s", directory, has_slash ? "" : "/", name);
}

Files bundle_files(Context *ctx, const Options *options, Bundles bundles, Services services)
{
    if (options->interprets)
        fail_usage(ctx, "-t interp is only for kiln run");
    if (options->split && options->framework)
        fail_usage(ctx, "--bind builds one C file, so it does not take --split");
    Files files = {0};
    Map owners = {0};
    EACH (bundle, bundles) {
        GeneratedFiles generated = generate_bundle(ctx, options, bundle, services);
        EACH (file, generated) {
            const char *path = path_in(ctx, options->output, file->name);
            const Bundle *owner = map_get_named(&owners, path);
            if (owner)
                fail(ctx, NOWHERE, "'%s' and '%s' would both write %s", owner->words.items[0],
                     bundle->words.items[0], path);
            map_put_named(ctx, &owners, path, bundle);
            PUSH(ctx, bundle->outputs, path);
            PUSH(ctx, files, (File){path, file->text, strlen(file->text)});
        }
    }
    return files;
}
