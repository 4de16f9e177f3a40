/* The table of commands, their help, and the exit code. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/options.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* The options that say which kernel is meant, and where it runs. */
#define KERNEL "-e -D --dtype --shape --jvp --vjp --batch --check -t --isa --device --json "

static const Command commands[] = {
    {"ops", command_ops, "[PART-OF-NAME...]",
     "List the catalogue, with signatures, types and error bounds", "--json", "kiln ops gelu"},
    {"show", command_show, "WHAT", "Print a kernel's source, or a stage of its compilation",
     KERNEL "--arch --stage --config", "kiln show softmax --stage loop --isa avx2"},
    {"gen", command_gen, "WHAT... -o DIR", "Write C, CUDA, PTX or OpenCL files",
     KERNEL "-o --arch --name --config --db --diff --strict --depfile --bind",
     "kiln gen gelu --dtype bf16 -t c,cuda,opencl -o generated"},
    {"run", command_run, "WHAT ARG...", "Run a kernel on data, and print or save its outputs",
     KERNEL "-o --config --threads", "kiln run add '[[1,2],[3,4]]' '[10,20]'", true},
    {"variants", command_variants, "WHAT", "List a kernel's variants, one --config value a line",
     KERNEL "--arch", "kiln variants silu -t opencl"},
    {"tune", command_tune, "WHAT... [ARG...]",
     "Check and time variants, and record them; with -o, also generate",
     KERNEL "-o --arch --name --config --size --budget --threads --shard --db --strict",
     "kiln tune rms_norm --size M=512,N=4096 -o generated", true},
    {"bench", command_bench, "WHAT [ARG...]", "Time a kernel against the device's measured limits",
     KERNEL "--config --size --threads --db", "kiln bench gelu --size N=1e6", true},
    {"devices", command_devices, "", "List the devices found, with their ids", "--json",
     "kiln devices --json"},
    {"db", command_db, "list | export | import FILE... | merge DB... | prune",
     "Inspect and exchange tuning records", "-o --db --device --format --json",
     "kiln db export > tuning.jsonl"},
    {"report", command_report, "-o FILE.html", "Write the tuning records as a web page",
     "-o --db --device --json", "kiln report -o report.html"},
};

static const char what_help[] =
    "WHAT is an op of the catalogue, FILE.kiln, FILE.kiln:NAME, or -e 'SOURCE'.\n";
static const char input_help[] =
    "ARG is VALUE, in the order of the parameters, or NAME=VALUE. A value is a number,\n"
    "a list such as [[1,nan],[-inf,0]], FILE.npy, or FILE.safetensors[:TENSOR].\n";

static void print_overview(FILE *stream)
{
    fputs("kiln generates and tunes compute kernels in C, CUDA and OpenCL.\n\n"
          "usage: kiln COMMAND [OPTION...]\n\n",
          stream);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fprintf(stream,
            "\n%s`kiln COMMAND --help` lists a command's options; `kiln --version` gives the "
            "version.\n\nexample: kiln gen gelu -o generated\n",
            what_help);
}

static void print_help(Context *ctx, const Command *command)
{
    printf("usage: kiln %s %s%s[OPTION...]\n\n%s.\n", command->name, command->operands,
           command->operands[0] ? " " : "", command->summary);
    if (strstr(command->operands, "WHAT"))
        printf("\n%s%s", what_help, command->takes_inputs ? input_help : "");
    putchar('\n');
    options_describe(ctx, command);
    printf("\nexample: %s\n", command->example);
}

static const Command *find_command(Context *ctx, const char *name)
{
    Names names = {0};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        if (same_text(name, commands[i].name))
            return &commands[i];
        PUSH(ctx, names, commands[i].name);
    }
    fail_usage(ctx, "unknown command '%s'%s", name, suggestion(ctx, name, names));
}

typedef struct Invocation {
    int count;
    char **arguments; /* after the program's name */
    const Command *command;
    int status;
} Invocation;

static bool asks_for_help(int count, char **arguments)
{
    for (int i = 0; i < count && !same_text(arguments[i], "--"); i++)
        if (same_text(arguments[i], "--help") || same_text(arguments[i], "-h"))
            return true;
    return false;
}

static int dispatch(Context *ctx, Invocation *invocation)
{
    const char *first = invocation->arguments[0];
    int count = invocation->count - 1;
    char **rest = invocation->arguments + 1;
    if (same_text(first, "--version")) {
        puts("kiln " KILN_VERSION);
        return 0;
    }
    if (same_text(first, "help") || asks_for_help(1, invocation->arguments)) {
        if (count)
            print_help(ctx, find_command(ctx, rest[0]));
        else
            print_overview(stdout);
        return 0;
    }
    const Command *command = invocation->command = find_command(ctx, first);
    if (asks_for_help(count, rest)) {
        print_help(ctx, command);
        return 0;
    }
    Options options = options_parse(ctx, command, count, rest);
    if (!command->operands[0] && options.words.count)
        fail_usage(ctx, "kiln %s does not take '%s'", command->name, options.words.items[0]);
    return command->run(ctx, &options);
}

static void invoke(Context *ctx, void *data)
{
    Invocation *invocation = data;
    invocation->status = dispatch(ctx, invocation);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(ctx, NOWHERE, "cannot write to standard output: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    /* A write past the limit on file sizes then fails like any other, and is undone. */
    signal(SIGXFSZ, SIG_IGN);
    Context *ctx = context_create();
    if (!ctx) {
        fputs("kiln: error: out of memory\n", stderr);
        return EXIT_FAILED;
    }
    Invocation invocation = {argc - 1, argv + 1};
    if (!context_try(ctx, invoke, &invocation)) {
        invocation.status = ctx->error.is_usage ? EXIT_USAGE : EXIT_FAILED;
        if (ctx->error.is_usage && !ctx->error.note[0])
            snprintf(ctx->error.note, sizeof ctx->error.note, "see `kiln %s%s--help`",
                     invocation.command ? invocation.command->name : "",
                     invocation.command ? " " : "");
        print_diagnostic(ctx, &ctx->error);
    }
    context_destroy(ctx);
    return invocation.status;
}
