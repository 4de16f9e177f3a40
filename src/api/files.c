/* From bundles of kernels to their files, each with the command that remakes it. */
#include "api/files.h"

#include <string.h>

#include "api/bind.h"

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
static const char *remaking_command(Context *ctx, const Options *options, const Bundle *bundle)
{
    Text text = {ctx};
    text_add(&text, "kiln gen");
    EACH (word, bundle->words)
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
    if (options->framework)
        text_format(&text, " --bind %s", options->framework);
    return text_string(&text);
}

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
        .isas = options->isas,
        .arch = options->arch,
        .compile_ptx = services.compile_ptx,
    };
    add_entries(ctx, &set, bundle->jobs, options->config, services);
    if (!options->framework)
        return generate_files(ctx, &set);

    Jobs derived = {0};
    TorchOps ops = bind_torch(ctx, bundle->jobs, &derived);
    add_entries(ctx, &set, derived, (Config){0}, services);
    GeneratedFiles files = generate_files(ctx, &set);
    GeneratedFile module = torch_file(ctx, &set, files, ops);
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
            PUSH(ctx, files, (File){path, file->text, strlen(file->text)});
        }
    }
    return files;
}
