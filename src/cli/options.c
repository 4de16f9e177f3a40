/* The table of options, and the reading of their values. */
#include "cli/options.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 4096, MOST_SHARDS = 1000000 };

typedef struct Option Option;

/* One use of an option. */
typedef struct Use {
    Context *ctx;
    Options *options;
    const Option *option;
    const char *value;
} Use;

struct Option {
    const char *name, *alias;
    const char *value; /* its form; NULL if there is none, and in brackets if it is optional */
    const char *help;
    void (*take)(const Use *use);
    size_t detail; /* for `take`: which field, or which transformation */
};

static _Noreturn void refuse(const Use *use, const char *wanted)
{
    fail_usage(use->ctx, "%s takes %s, not '%s'", use->option->name, wanted, use->value);
}

static const char *trimmed(Context *ctx, const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return copy_text(ctx, start, (size_t)(end - start));
}

static Names split(Context *ctx, const char *text, char separator)
{
    Names parts = {0};
    for (const char *end; text; text = *end ? end + 1 : NULL) {
        end = strchrnul(text, separator);
        PUSH(ctx, parts, trimmed(ctx, text, end));
    }
    return parts;
}

static Binding split_pair(const Use *use, const char *text)
{
    Names parts = split(use->ctx, text, '=');
    if (parts.count != 2 || !parts.items[0][0] || !parts.items[1][0])
        refuse(use, use->option->value);
    return (Binding){parts.items[0], parts.items[1]};
}

static int read_integer(const Use *use, const char *text, int low, int high)
{
    int64_t number;
    if (!size_from_text(text, &number) || number < low || number > high)
        refuse(use, format_text(use->ctx, "a whole number from %d to %d", low, high));
    return (int)number;
}

const char *suggestion(Context *ctx, const char *name, Names candidates)
{
    const char *nearest = nearest_name(name, candidates);
    return nearest ? format_text(ctx, "; did you mean '%s'?", nearest) : "";
}

int find_choice(Context *ctx, const char *option, const char *text, Names choices)
{
    for (int i = 0; i < choices.count; i++)
        if (strcasecmp(text, choices.items[i]) == 0)
            return i;
    fail_usage(ctx, "%s takes %s, not '%s'%s", option, join_names(ctx, choices, ", "), text,
               suggestion(ctx, text, choices));
}

/* Bit i stands for names[i], and the next for `extra`. */
static unsigned read_set(const Use *use, const char *const *names, int count, const char *extra)
{
    Names choices = {0}, parts = split(use->ctx, use->value, ',');
    for (int i = 0; i < count; i++)
        PUSH(use->ctx, choices, names[i]);
    if (extra)
        PUSH(use->ctx, choices, extra);
    unsigned bits = 0;
    EACH (part, parts)
        bits |= 1u << find_choice(use->ctx, use->option->name, *part, choices);
    return bits;
}

static void *field_of(const Use *use)
{
    return (char *)use->options + use->option->detail;
}

static void take_flag(const Use *use)
{
    *(bool *)field_of(use) = true;
}

static void take_text(const Use *use)
{
    const char **field = field_of(use);
    if (!use->value[0])
        fail_usage(use->ctx, "the value of %s is empty", use->option->name);
    if (*field && !same_text(*field, use->value))
        fail_usage(use->ctx, "%s is given twice", use->option->name);
    *field = use->value;
}

static void take_targets(const Use *use)
{
    unsigned bits = read_set(use, target_names, TARGET_COUNT, "interp");
    use->options->interprets |= (bits >> TARGET_COUNT) != 0;
    use->options->targets |= bits & ((1u << TARGET_COUNT) - 1);
}

static void take_isas(const Use *use)
{
    use->options->isas |= read_set(use, isa_names, ISA_COUNT, NULL);
}

static void take_arch(const Use *use)
{
    const char *digits = use->value + (strncasecmp(use->value, "sm_", 3) == 0 ? 3 : 0);
    int64_t arch;
    if (!size_from_text(digits, &arch) || arch < 50 || arch > 999)
        refuse(use, "a CUDA architecture such as sm_90");
    use->options->arch = (int)arch;
}

/* A type gets kiln's own spelling, so that generated files do not depend on which was typed. */
static void add_binding(const Use *use, Binding binding)
{
    Type type;
    if (type_from_name(binding.value, &type))
        binding.value = type_name(type);
    PUSH(use->ctx, use->options->bindings, binding);
}

static void take_bindings(const Use *use)
{
    Names pairs = split(use->ctx, use->value, ',');
    EACH (pair, pairs)
        add_binding(use, split_pair(use, *pair));
}

static void take_dtype(const Use *use)
{
    Type type;
    if (!type_from_name(use->value, &type)) {
        Names names = {0};
        for (int i = 0; i < TYPE_COUNT; i++)
            PUSH(use->ctx, names, type_name((Type)i));
        type = (Type)find_choice(use->ctx, use->option->name, use->value, names);
    }
    add_binding(use, (Binding){"T", type_name(type)});
}

static void take_shape(const Use *use)
{
    Binding pair = split_pair(use, use->value);
    const char *start = pair.value, *end = start + strlen(start);
    if (*start == '[' && end[-1] == ']')
        start++, end--;
    const char *dims = trimmed(use->ctx, start, end);
    Shape shape = {pair.name, dims[0] ? split(use->ctx, dims, ',') : (Names){0}};
    EACH (dim, shape.dims)
        if (!(*dim)[0])
            refuse(use, use->option->value);
    PUSH(use->ctx, use->options->shapes, shape);
}

static Config read_settings(const Use *use, Config settings)
{
    Names pairs = split(use->ctx, use->value, ',');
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

static void take_config(const Use *use)
{
    use->options->config = read_settings(use, use->options->config);
}

static void take_size(const Use *use)
{
    PUSH(use->ctx, use->options->sizes, read_settings(use, (Config){0}));
}

static void take_transform(const Use *use)
{
    Transform transform = {(TransformKind)use->option->detail};
    if (use->value)
        transform.operands = split(use->ctx, use->value, ',');
    PUSH(use->ctx, use->options->transforms, transform);
}

static void take_budget(const Use *use)
{
    char *end;
    double seconds = strtod(use->value, &end);
    if (!isfinite(seconds) || seconds <= 0 || (*end && !same_text(end, "s")))
        refuse(use, "a positive number of seconds");
    use->options->budget = seconds;
}

static void take_threads(const Use *use)
{
    use->options->threads = read_integer(use, use->value, 1, MOST_THREADS);
}

static void take_shard(const Use *use)
{
    Names parts = split(use->ctx, use->value, '/');
    if (parts.count != 2)
        refuse(use, use->option->value);
    int shards = use->options->shards = read_integer(use, parts.items[1], 1, MOST_SHARDS);
    use->options->shard = read_integer(use, parts.items[0], 0, shards) % shards;
}

static void take_bind(const Use *use)
{
    if (strcasecmp(use->value, "torch") != 0)
        refuse(use, "torch");
    use->options->binds_torch = true;
}

#define TEXT(field) take_text, offsetof(Options, field)
#define FLAG(field) take_flag, offsetof(Options, field)

static const Option option_table[] = {
    {"-e", NULL, "SOURCE", "the source itself, in place of a file", TEXT(source)},
    {"-o", "--output", "PATH", "where to write", TEXT(output)},
    {"-t", "--target", "TARGET,...", "c (the default), cuda, ptx, opencl; to run, also interp",
     take_targets},
    {"--isa", NULL, "ISA,...", "avx512, avx2, neon, portable", take_isas},
    {"--device", NULL, "ID", "an id from `kiln devices`, or part of a name", TEXT(device)},
    {"--arch", NULL, "sm_NN", "the CUDA architecture", take_arch},
    {"-D", NULL, "NAME=VALUE", "bind a type variable, size or scalar", take_bindings},
    {"--dtype", NULL, "TYPE", "the same as -D T=TYPE (default f32)", take_dtype},
    {"--shape", NULL, "NAME=DIM,...", "the shape of a function's operand", take_shape},
    {"--jvp", NULL, NULL, "add forward derivatives", take_transform, TRANSFORM_JVP},
    {"--vjp", NULL, NULL, "the backward kernel", take_transform, TRANSFORM_VJP},
    {"--batch", NULL, "[=NAME,...]", "add a leading dimension", take_transform, TRANSFORM_BATCH},
    {"--check", NULL, NULL, "report bad subscripts, division by zero and failed asserts",
     take_transform, TRANSFORM_CHECK},
    {"--config", NULL, "KEY=VALUE,...", "pin a variant from `kiln variants`", take_config},
    {"--name", NULL, "NAME", "of the entry point, or of files that hold several", TEXT(name)},
    {"--stage", NULL, "STAGE", "source (the default), tensor, block or loop", TEXT(stage)},
    {"--size", NULL, "NAME=SIZE,...", "sizes to measure at; may be repeated", take_size},
    {"--budget", NULL, "SECONDS", "how long to search", take_budget},
    {"--threads", NULL, "N", "CPU threads (default 1)", take_threads},
    {"--shard", NULL, "I/N", "do part I of N, counted from 0 or from 1", take_shard},
    {"--db", NULL, "PATH", "the tuning database (default kiln.db)", TEXT(database)},
    {"--diff", NULL, NULL, "write nothing; list the files that differ, and exit 1 if any do",
     FLAG(diff)},
    {"--strict", NULL, NULL, "fail if a tuning record is stale", FLAG(strict)},
    {"--depfile", NULL, "PATH", "also write a Make rule that names the inputs", TEXT(depfile)},
    {"--bind", NULL, "torch", "also write NAME_torch.py, of PyTorch custom ops", take_bind},
    {"--format", NULL, "FORMAT", "of an export: jsonl (the default) or t4", TEXT(format)},
    {"--json", NULL, NULL, "print JSON", FLAG(json)},
};

static bool takes(Context *ctx, const Command *command, const Option *option)
{
    return strstr(format_text(ctx, " %s ", command->options),
                  format_text(ctx, " %s ", option->name)) != NULL;
}

static bool needs_value(const Option *option)
{
    return option->value && option->value[0] != '[';
}

static const Option *find_option(Context *ctx, const Command *command, const char *name)
{
    Names known = {0};
    for (int i = 0; i < COUNT_OF(option_table); i++) {
        const Option *option = &option_table[i];
        bool is_taken = takes(ctx, command, option);
        if (same_text(name, option->name) || same_text(name, option->alias)) {
            if (!is_taken)
                fail_usage(ctx, "kiln %s does not take %s", command->name, name);
            return option;
        }
        if (is_taken && (option->alias || option->name[1] == '-'))
            PUSH(ctx, known, option->alias ? option->alias : option->name);
    }
    fail_usage(ctx, "unknown option '%s'%s", name, suggestion(ctx, name, known));
}

/* Takes "--name=value" and "-Xvalue" apart; the value is NULL if none is attached. */
static Binding split_argument(Context *ctx, const char *argument)
{
    size_t length = argument[1] == '-' ? strcspn(argument, "=") : 2;
    const char *rest = argument + length;
    return (Binding){copy_text(ctx, argument, length), *rest ? rest + (*rest == '=') : NULL};
}

static bool is_option(const char *argument)
{
    return argument[0] == '-' && argument[1] && !array_is_literal(argument);
}

Options options_parse(Context *ctx, const Command *command, int count, char **arguments)
{
    Options options = {.takes_inputs = command->takes_inputs};
    bool only_words = false;
    for (int i = 0; i < count; i++) {
        if (!only_words && same_text(arguments[i], "--")) {
            only_words = true;
        } else if (only_words || !is_option(arguments[i])) {
            PUSH(ctx, options.words, arguments[i]);
        } else {
            Binding given = split_argument(ctx, arguments[i]);
            const Option *option = find_option(ctx, command, given.name);
            if (given.value && !option->value)
                fail_usage(ctx, "%s takes no value", given.name);
            if (!given.value && needs_value(option)) {
                if (++i == count)
                    fail_usage(ctx, "%s needs a value: %s", given.name, option->value);
                given.value = arguments[i];
            }
            option->take(&(Use){ctx, &options, option, given.value});
        }
    }
    return options;
}

void options_describe(Context *ctx, const Command *command)
{
    for (int i = 0; i < COUNT_OF(option_table); i++) {
        const Option *option = &option_table[i];
        if (!takes(ctx, command, option))
            continue;
        Text form = {ctx};
        text_add(&form, option->name);
        if (option->alias)
            text_format(&form, ", %s", option->alias);
        if (option->value)
            text_format(&form, "%s%s", needs_value(option) ? " " : "", option->value);
        printf("  %-25s %s\n", text_string(&form), option->help);
    }
}
