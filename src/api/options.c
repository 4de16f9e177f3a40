/* The table of options, and the reading of their values. */
#include "api/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_THREADS = 4096, MOST_SHARDS = 1000000 };

struct OptionUse {
    Context *ctx;
    Options *options;
    const Option *option;
    const char *value;
};

static _Noreturn void refuse(const OptionUse *use, const char *wanted)
{
    fail_usage(use->ctx, "%s takes %s, not '%s'", use->option->name, wanted, use->value);
}

static Binding split_pair(const OptionUse *use, const char *text)
{
    Names parts = split_text(use->ctx, text, '=');
    if (parts.count != 2 || !parts.items[0][0] || !parts.items[1][0])
        refuse(use, use->option->value);
    return (Binding){parts.items[0], parts.items[1]};
}

static int read_integer(const OptionUse *use, const char *text, int low, int high)
{
    int64_t number;
    if (!size_from_text(text, &number) || number < low || number > high)
        refuse(use, format_text(use->ctx, "a whole number from %d to %d", low, high));
    return (int)number;
}

static Names listed(Context *ctx, const char *const *names, int count)
{
    Names list = {0};
    for (int i = 0; i < count; i++)
        PUSH(ctx, list, names[i]);
    return list;
}

static Names target_choices(Context *ctx)
{
    Names names = listed(ctx, target_names, TARGET_COUNT);
    PUSH(ctx, names, "interp");
    return names;
}

static Names isa_choices(Context *ctx)
{
    Names names = listed(ctx, isa_names, ISA_COUNT);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        PUSH(ctx, names, feature_names[feature]);
    return names;
}

static Names type_choices(Context *ctx)
{
    Names names = {0};
    for (int i = 0; i < TYPE_COUNT; i++)
        PUSH(ctx, names, type_name((Type)i));
    return names;
}

static Names stage_choices(Context *ctx)
{
    return split_text(ctx, "source,tensor,schedule,block,loop,launch", ',');
}

static Names format_choices(Context *ctx)
{
    return split_text(ctx, "jsonl,t4", ',');
}

static Names framework_choices(Context *ctx)
{
    return split_text(ctx, "numpy,torch", ',');
}

/* The place of `text` among the option's choices, in any case. */
static int find_choice(const OptionUse *use, const char *text)
{
    Context *ctx = use->ctx;
    Names choices = use->option->choices(ctx);
    for (int i = 0; i < choices.count; i++)
        if (strcasecmp(text, choices.items[i]) == 0)
            return i;
    fail_usage(ctx, "%s takes %s, not '%s'%s", use->option->name, join_names(ctx, choices, ", "),
               text, suggestion(ctx, text, choices));
}

/* Bit i stands for choice i. */
static unsigned read_set(const OptionUse *use)
{
    Names parts = split_text(use->ctx, use->value, ',');
    unsigned bits = 0;
    EACH (part, parts)
        bits |= 1u << find_choice(use, *part);
    return bits;
}

static void *field_of(const OptionUse *use)
{
    return (char *)use->options + use->option->detail;
}

static void take_flag(const OptionUse *use)
{
    *(bool *)field_of(use) = true;
}

static void take_text(const OptionUse *use)
{
    const char **field = field_of(use);
    if (!use->value[0])
        fail_usage(use->ctx, "the value of %s is empty", use->option->name);
    if (*field && !same_text(*field, use->value))
        fail_usage(use->ctx, "%s is given twice", use->option->name);
    *field = use->value;
}

static void take_choice(const OptionUse *use)
{
    OptionUse plain = *use;
    plain.value = use->option->choices(use->ctx).items[find_choice(use, use->value)];
    take_text(&plain);
}

static void take_targets(const OptionUse *use)
{
    unsigned bits = read_set(use);
    use->options->interprets |= (bits >> TARGET_COUNT) != 0;
    use->options->targets |= bits & ((1u << TARGET_COUNT) - 1);
}

/* A feature brings its section. */
static void take_isas(const OptionUse *use)
{
    unsigned bits = read_set(use);
    use->options->isas |= bits & ((1U << ISA_COUNT) - 1);
    use->options->features |= bits >> ISA_COUNT;
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        use->options->isas |= (bits >> (ISA_COUNT + feature) & 1) << feature_sections[feature];
}

unsigned options_lacks(const Options *options)
{
    return options->isas ? ALL_FEATURES & ~options->features : 0;
}

static void take_arch(const OptionUse *use)
{
    const char *digits = use->value + (strncasecmp(use->value, "sm_", 3) == 0 ? 3 : 0);
    int64_t arch;
    if (!size_from_text(digits, &arch) || arch < 50 || arch > 999)
        refuse(use, "a CUDA architecture such as sm_90");
    use->options->arch = (int)arch;
}

/* A type gets kiln's own spelling, so that generated files do not depend on which was typed. */
static void add_binding(const OptionUse *use, Binding binding)
{
    Type type;
    if (type_from_name(binding.value, &type))
        binding.value = type_name(type);
    PUSH(use->ctx, use->options->bindings, binding);
}

static void take_bindings(const OptionUse *use)
{
    Names pairs = split_text(use->ctx, use->value, ',');
    EACH (pair, pairs)
        add_binding(use, split_pair(use, *pair));
}

static void take_dtype(const OptionUse *use)
{
    Type type;
    if (!type_from_name(use->value, &type))
        type = (Type)find_choice(use, use->value);
    add_binding(use, (Binding){"T", type_name(type)});
}

static void take_shape(const OptionUse *use)
{
    Binding pair = split_pair(use, use->value);
    const char *start = pair.value, *end = start + strlen(start);
    if (*start == '[' && end[-1] == ']')
        start++, end--;
    const char *dims = trim_text(use->ctx, start, (size_t)(end - start));
    Shape shape = {pair.name, dims[0] ? split_text(use->ctx, dims, ',') : (Names){0}};
    EACH (dim, shape.dims)
        if (!(*dim)[0])
            refuse(use, use->option->value);
    PUSH(use->ctx, use->options->shapes, shape);
}

static Config read_settings(const OptionUse *use, Config settings)
{
    Names pairs = split_text(use->ctx, use->value, ',');
    EACH (text, pairs) {
        Binding pair = split_pair(use, *text);
        int64_t number;
        if (!size_from_text(pair.value, &number))
            fail_usage(use->ctx, "%s: %s must be a whole number such as 512, 1e6 or 64Ki, not '%s'",
                       use->option->name, pair.name, pair.value);
        EACH (earlier, settings)
            if (same_text(earlier->name, pair.name))
                fail_usage(use->ctx, "%s gives %s twice", use->option->name, pair.name);
        PUSH(use->ctx, settings, (Setting){pair.name, number});
    }
    return settings;
}

static void take_config(const OptionUse *use)
{
    use->options->config = read_settings(use, use->options->config);
}

static void take_size(const OptionUse *use)
{
    PUSH(use->ctx, use->options->sizes, read_settings(use, (Config){0}));
}

static void take_transform(const OptionUse *use)
{
    Transform transform = {(TransformKind)use->option->detail};
    if (use->value)
        transform.operands = split_text(use->ctx, use->value, ',');
    PUSH(use->ctx, use->options->transforms, transform);
}

static void take_names(const OptionUse *use)
{
    Names names = split_text(use->ctx, use->value, ',');
    EACH (name, names)
        names_add_once(use->ctx, field_of(use), *name);
}

static void take_budget(const OptionUse *use)
{
    char *end;
    double seconds = strtod(use->value, &end);
    if (!isfinite(seconds) || seconds <= 0 || (*end && !same_text(end, "s")))
        refuse(use, "a positive number of seconds");
    use->options->budget = seconds;
}

static void take_threads(const OptionUse *use)
{
    use->options->threads = read_integer(use, use->value, 1, MOST_THREADS);
}

static void take_shard(const OptionUse *use)
{
    Names parts = split_text(use->ctx, use->value, '/');
    if (parts.count != 2)
        refuse(use, use->option->value);
    int shards = use->options->shards = read_integer(use, parts.items[1], 1, MOST_SHARDS);
    use->options->shard = read_integer(use, parts.items[0], 0, shards) % shards;
}

#define TEXT(field) take_text, offsetof(Options, field)
#define CHOICE(field) take_choice, offsetof(Options, field)
#define NAMES(field) take_names, offsetof(Options, field)
#define FLAG(field) take_flag, offsetof(Options, field)

static const Option option_table[] = {
    {"-e", NULL, "SOURCE", "the source itself, in place of a file", TEXT(source)},
    {"-o", "--output", "PATH", "where to write", TEXT(output)},
    {"-t", "--target", "TARGET,...", "c (the default), cuda, ptx, opencl; to run, also interp",
     take_targets, .choices = target_choices},
    {"--isa", NULL, "ISA,...",
     "avx512, avx2, neon, wasm128, vector, portable; features such as dotprod", take_isas,
     .choices = isa_choices},
    {"--device", NULL, "ID", "an id from `kiln devices`, or part of a name", TEXT(device)},
    {"--arch", NULL, "sm_NN", "the CUDA architecture", take_arch},
    {"-D", NULL, "NAME=VALUE", "bind a type variable, size or scalar", take_bindings},
    {"--dtype", NULL, "TYPE", "the same as -D T=TYPE (default f32)", take_dtype,
     .choices = type_choices},
    {"--shape", NULL, "NAME=DIM,...", "the shape of a function's operand", take_shape},
    {"--jvp", NULL, NULL, "add forward derivatives", take_transform, TRANSFORM_JVP},
    {"--vjp", NULL, NULL, "the backward kernel", take_transform, TRANSFORM_VJP},
    {"--batch", NULL, "[=NAME,...]", "add a leading dimension", take_transform, TRANSFORM_BATCH},
    {"--check", NULL, NULL, "report bad subscripts, division by zero and failed asserts",
     take_transform, TRANSFORM_CHECK},
    {"--pack", NULL, "NAME,...", "inputs of a product that the caller packs once", NAMES(packs)},
    {"--team", NULL, NULL, "add calls that work on the caller's threads and memory", FLAG(team)},
    {"--split", NULL, NULL, "write a C file for each export and section", FLAG(split)},
    {"--config", NULL, "KEY=VALUE,...", "pin a variant from `kiln variants`", take_config},
    {"--name", NULL, "NAME", "of the entry point, or of files that hold several", TEXT(name)},
    {"--stage", NULL, "STAGE", "source (the default), tensor, schedule, block, loop or launch",
     CHOICE(stage), stage_choices},
    {"--size", NULL, "NAME=SIZE,...", "sizes to measure at; may be repeated", take_size},
    {"--budget", NULL, "SECONDS", "how long to search", take_budget},
    {"--threads", NULL, "N", "CPU threads (default 1)", take_threads},
    {"--cold", NULL, NULL, "time with inputs that are not in the caches", FLAG(cold)},
    {"--launches", NULL, NULL, "also give each launch's time, beside its source", FLAG(launches)},
    {"--runner", NULL, "COMMAND", "build a program with $CC, and run it as COMMAND PROGRAM",
     TEXT(runner)},
    {"--shard", NULL, "I/N", "do part I of N, counted from 0 or from 1", take_shard},
    {"--db", NULL, "PATH", "the tuning database (default kiln.db)", TEXT(database)},
    {"--diff", NULL, NULL, "write nothing; list the files that differ, and exit 1 if any do",
     FLAG(diff)},
    {"--strict", NULL, NULL, "fail if a tuning record is stale", FLAG(strict)},
    {"--depfile", NULL, "PATH", "also write a Make rule that names the inputs", TEXT(depfile)},
    {"--bind", NULL, "FRAMEWORK", "numpy or torch: also write a Python module", CHOICE(framework),
     framework_choices},
    {"--format", NULL, "FORMAT", "of an export: jsonl (the default) or t4", CHOICE(format),
     format_choices},
    {"--show", NULL, "NAME,...", "also give a temporary, as if it were an output; may be repeated",
     NAMES(shown)},
    {"--first-nan", NULL, NULL, "say where the first NaN is made, and exit 3 if there is any",
     FLAG(first_nan)},
    {"--json", NULL, NULL, "print JSON", FLAG(json)},
};

OptionList options_named(Context *ctx, const char *names)
{
    Names wanted = split_text(ctx, names, ' ');
    OptionList list = {0};
    for (int i = 0; i < COUNT_OF(option_table); i++)
        if (!names || names_have(wanted, option_table[i].name))
            PUSH(ctx, list, &option_table[i]);
    return list;
}

bool option_needs_value(const Option *option)
{
    return option->value && option->value[0] != '[';
}

static const Option *option_among(OptionList list, const char *name)
{
    EACH (option, list)
        if (same_text(name, (*option)->name) || same_text(name, (*option)->alias))
            return *option;
    return NULL;
}

static const Option *find_option(Context *ctx, const char *taker, OptionList accepted,
                                 const char *name)
{
    const Option *found = option_among(accepted, name);
    if (found)
        return found;
    if (option_among(options_named(ctx, NULL), name))
        fail_usage(ctx, "%s does not take %s", taker, name);
    Names known = {0};
    EACH (option, accepted)
        if ((*option)->alias || (*option)->name[1] == '-')
            PUSH(ctx, known, (*option)->alias ? (*option)->alias : (*option)->name);
    fail_usage(ctx, "unknown option '%s'%s", name, suggestion(ctx, name, known));
}

/* Takes "--name=value" and "-Xvalue" apart; the value is NULL if none is attached. */
static Binding split_argument(Context *ctx, const char *argument)
{
    size_t length = argument[1] == '-' ? strcspn(argument, "=") : 2;
    const char *rest = argument + length;
    return (Binding){copy_text(ctx, argument, length), *rest ? rest + (*rest == '=') : NULL};
}

/* "-1" and "-inf" are values. */
static bool is_option(const char *argument)
{
    char *end;
    (void)strtod(argument, &end);
    return argument[0] == '-' && argument[1] && end == argument;
}

Options options_parse(Context *ctx, const char *taker, const char *accepted, Names arguments)
{
    OptionList list = options_named(ctx, accepted);
    Options options = {0};
    bool only_words = false;
    for (int i = 0; i < arguments.count; i++) {
        const char *argument = arguments.items[i];
        if (!only_words && same_text(argument, "--")) {
            only_words = true;
        } else if (only_words || !is_option(argument)) {
            PUSH(ctx, options.words, argument);
        } else {
            Binding given = split_argument(ctx, argument);
            const Option *option = find_option(ctx, taker, list, given.name);
            if (given.value && !option->value)
                fail_usage(ctx, "%s takes no value", given.name);
            if (!given.value && option_needs_value(option)) {
                if (++i == arguments.count)
                    fail_usage(ctx, "%s needs a value: %s", given.name, option->value);
                given.value = arguments.items[i];
            }
            option->take(&(OptionUse){ctx, &options, option, given.value});
        }
    }
    return options;
}
