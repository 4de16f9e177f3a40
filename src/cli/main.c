/* Picks the command, prints its help or runs it, and gives the exit code. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/protect.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

static void print_overview(FILE *stream)
{
    fprintf(stream, "kiln %s.\n\nusage: kiln COMMAND [OPTION...]\n\n", kiln_summary);
    for (const Command *command = commands; command->name; command++)
        fprintf(stream, "  %-9s %s\n", command->name, command->summary);
    fprintf(stream,
            "\n%s`kiln COMMAND --help` lists a command's options; `kiln --version` gives the "
            "version.\n\nexample: kiln gen gelu -o generated\n",
            what_help);
}

static void print_help(Context *ctx, const Command *command)
{
    printf("usage: %s\n\n%s.\n", command_usage(ctx, command), command->summary);
    if (command_takes_what(command))
        printf("\n%s%s", what_help, command->takes_inputs ? input_help : "");
    putchar('\n');
    OptionList options = options_named(ctx, command->options);
    EACH (option, options)
        printf("  %-25s %s\n", option_form(ctx, *option), (*option)->help);
    printf("\nexample: %s\n", command->example);
}

static const Command *find_command(Context *ctx, const char *name)
{
    for (const Command *command = commands; command->name; command++)
        if (same_text(name, command->name))
            return command;
    fail_usage(ctx, "unknown command '%s'%s", name, suggestion(ctx, name, command_names(ctx)));
}

typedef struct Invocation {
    Names arguments; /* after the program's name */
    const Command *command;
    int status;
} Invocation;

static bool is_help_option(const char *argument)
{
    return same_text(argument, "--help") || same_text(argument, "-h");
}

static bool asks_for_help(Names arguments)
{
    for (int i = 0; i < arguments.count && !same_text(arguments.items[i], "--"); i++)
        if (is_help_option(arguments.items[i]))
            return true;
    return false;
}

static int run_command(Context *ctx, const Command *command, Names arguments)
{
    const char *taker = format_text(ctx, "kiln %s", command->name);
    if (names_have(arguments, "-"))
        fail_usage(ctx, "'-' does not stand for a stream here: write /dev/stdin or /dev/stdout");
    Options options = options_parse(ctx, taker, command->options, arguments);
    if (!command->operands[0] && options.words.count)
        fail_usage(ctx, "%s does not take '%s'", taker, options.words.items[0]);
    if (command->takes_inputs)
        separate_inputs(ctx, &options);
    if (options.output)
        protect_inputs(ctx, &options, (Names){&options.output, 1});
    return command->run(ctx, &options);
}

static int dispatch(Context *ctx, Invocation *invocation)
{
    const char *first = invocation->arguments.items[0];
    Names rest = {invocation->arguments.items + 1, invocation->arguments.count - 1};
    if (same_text(first, "--version")) {
        puts("kiln " KILN_VERSION);
        return 0;
    }
    if (same_text(first, "help") || is_help_option(first)) {
        if (rest.count)
            print_help(ctx, find_command(ctx, rest.items[0]));
        else
            print_overview(stdout);
        return 0;
    }
    invocation->command = find_command(ctx, first);
    if (!asks_for_help(rest))
        return run_command(ctx, invocation->command, rest);
    print_help(ctx, invocation->command);
    return 0;
}

static void invoke(Context *ctx, void *data)
{
    Invocation *invocation = data;
    invocation->status = dispatch(ctx, invocation);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(ctx, NOWHERE, "cannot write to standard output: %s", strerror(errno));
}

/* A closed stream's number would go to the next file opened, and so would what is printed. What
 * takes its place is read-only, so that printing still fails. */
static void fill_closed_streams(void)
{
    int descriptor;
    do
        descriptor = open("/dev/null", O_RDONLY);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    close(descriptor);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    fill_closed_streams();
    /* A write past the limit on file sizes then fails like any other, and is undone. */
    signal(SIGXFSZ, SIG_IGN);
    /* End quietly under `| head`, even if started by Python, which passes this on as ignored. */
    signal(SIGPIPE, SIG_DFL);
    Context *ctx = context_create();
    if (!ctx) {
        fputs("kiln: error: out of memory\n", stderr);
        return EXIT_FAILED;
    }
    Invocation invocation = {{(const char **)argv + 1, argc - 1}};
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
