/* A build tool: prints the man page or a shell's completions, from the command's own tables. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "cli/commands.h"

/* ---- The man page ---- */

typedef struct Item {
    const char *term, *meaning;
} Item;

static const Item variables[] = {
    {"CC, CXX, NVCC", "The compilers for C, for the CUDA simulator and for CUDA."},
    {"CUDA_HOME, CUDA_PATH", "Where the CUDA Toolkit is, if nvcc is not on the PATH."},
    {"TMPDIR", "Where code is built to be run."},
    {"KILN_SIM_ORDER", "reverse runs the blocks and threads of the CUDA simulator last to first."},
    {"NO_COLOR", "Turns colour off. There is never any unless the output is a terminal."},
    {0},
};

static const Item statuses[] = {
    {"0", "Success."},
    {"1", "The work failed, or gen --diff found a difference."},
    {"2", "The command line is wrong."},
    {"3", "run --first-nan found a NaN."},
    {0},
};

/* Left alone, roff would make dashes of hyphens and curl the quotes, and examples would not paste.
 */
static void print_roff(const char *before, const char *text, const char *after)
{
    printf("%s\\&", before);
    for (const char *c = text; *c; c++) {
        const char *escape = *c == '-' ? "\\-" : *c == '\'' ? "\\(aq" : *c == '`' ? "\\(ga" : NULL;
        printf("%.*s", escape ? (int)strlen(escape) : 1, escape ? escape : c);
    }
    fputs(after, stdout);
}

static void print_item(Item item)
{
    print_roff(".TP\n\\fB", item.term, "\\fR\n");
    print_roff("", item.meaning, "\n");
}

static void print_items(const char *heading, const Item *items)
{
    printf(".SH %s\n", heading);
    for (; items->term; items++)
        print_item(*items);
}

static Names option_spellings(Context *ctx, OptionList options)
{
    Names names = {0};
    EACH (option, options) {
        PUSH(ctx, names, (*option)->name);
        if ((*option)->alias)
            PUSH(ctx, names, (*option)->alias);
    }
    return names;
}

static const char *command_spellings(Context *ctx, const Command *command)
{
    return join_names(ctx, option_spellings(ctx, options_named(ctx, command->options)), " ");
}

static void print_man_page(Context *ctx)
{
    printf(".TH KILN 1 \"\" \"kiln " KILN_VERSION "\"\n.nh\n.ad l\n.SH NAME\nkiln \\- %s\n"
           ".SH SYNOPSIS\n\\fBkiln\\fR COMMAND [OPTION...]\n.br\n"
           "\\fBkiln\\fR [COMMAND] \\-\\-help\n.br\n\\fBkiln\\fR \\-\\-version\n",
           kiln_summary);
    print_roff(".SH DESCRIPTION\n", what_help, "");
    print_roff(".PP\n", input_help, ".SH COMMANDS\n");
    for (const Command *command = commands; command->name; command++) {
        print_item((Item){command_usage(ctx, command), format_text(ctx, "%s.", command->summary)});
        print_roff(".IP\nOptions: ", command_spellings(ctx, command), "\n");
        print_roff(".IP\nExample: ", command->example, "\n");
    }
    puts(".SH OPTIONS");
    OptionList options = options_named(ctx, NULL);
    EACH (option, options)
        print_item((Item){option_form(ctx, *option), (*option)->help});
    print_items("ENVIRONMENT", variables);
    print_items("EXIT STATUS", statuses);
}

/* ---- Completions ---- */

static const char *op_names(Context *ctx)
{
    Entries entries = module_entries(ctx, module_catalogue(ctx));
    Names names = {0};
    EACH (entry, entries)
        PUSH(ctx, names, entry->name);
    return join_names(ctx, names, " ");
}

/* Where the usage lists alternatives, as in "list | import FILE...", the first word of each. */
static const char *action_names(Context *ctx, const Command *command)
{
    Names words = {0}, names = {0};
    command_add_words(ctx, &words, command->operands);
    EACH (word, words)
        if (islower((unsigned char)**word))
            PUSH(ctx, names, *word);
    return join_names(ctx, names, " ");
}

/* What may stand among a command's operands, besides files. Every script sets $ops. */
static const char *operand_words(Context *ctx, const Command *command)
{
    return command_takes_what(command) || command->run == command_ops ? "$ops"
                                                                      : action_names(ctx, command);
}

static const char *choice_words(Context *ctx, const Option *option)
{
    return option->choices ? join_names(ctx, option->choices(ctx), " ") : "";
}

/* Sets $offered to the candidates for $current, from $previous and $command: in bash and zsh alike.
 */
static void print_candidates(Context *ctx)
{
    printf("    local ops='%s'\n    case $command,$previous in\n    ,* | help,*) offered='%s' ;;\n",
           op_names(ctx), join_names(ctx, command_names(ctx), " "));
    OptionList options = options_named(ctx, NULL);
    EACH (option, options) {
        Names spellings = option_spellings(ctx, (OptionList){option, 1});
        if (option_needs_value(*option))
            printf("    *,%s) offered='%s' ;;\n", join_names(ctx, spellings, " | *,"),
                   choice_words(ctx, *option));
    }
    for (const Command *command = commands; command->name; command++)
        printf("    %s,*) [[ $current == -* ]] && offered='%s --help' || offered=\"%s\" ;;\n",
               command->name, command_spellings(ctx, command), operand_words(ctx, command));
    puts("    esac\n    [[ -n $command || $current != -* ]] || offered='--help --version'");
}

static void print_bash(Context *ctx)
{
    puts("_kiln() {\n"
         "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
         "    local command='' offered='' stem=''\n"
         "    ((COMP_CWORD < 2)) || command=${COMP_WORDS[1]}");
    print_candidates(ctx);
    puts(
        "    [[ $current != *,* ]] || stem=${current%,*},\n"
        "    mapfile -t COMPREPLY < <(compgen -P \"$stem\" -W \"$offered\" -- \"${current##*,}\")\n"
        "    [[ $offered != \"$ops\" ]] || {\n"
        "        compopt -o filenames 2>/dev/null\n"
        "        mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- \"$current\")\n"
        "    }\n"
        "}\n"
        "complete -o default -F _kiln kiln");
}

static void print_zsh(Context *ctx)
{
    puts("#compdef kiln\n"
         "local current=$words[CURRENT] previous=$words[CURRENT-1] command='' offered=''\n"
         "((CURRENT < 3)) || command=$words[2]");
    print_candidates(ctx);
    puts("compset -P '*,'\n"
         "compadd -- ${=offered}\n"
         "[[ -z $command || $previous == -* && -n $offered ]] || _files");
}

static void print_fish_option(Context *ctx, const Command *command, const Option *option)
{
    printf("complete -c kiln -n '__fish_seen_subcommand_from %s'", command->name);
    Names spellings = option_spellings(ctx, (OptionList){&option, 1});
    EACH (name, spellings)
        printf(" %s %s", (*name)[1] == '-' ? "-l" : "-s", *name + strspn(*name, "-"));
    if (option_needs_value(option))
        printf(" %s -a '%s'", option->choices ? "-x" : "-r", choice_words(ctx, option));
    printf(" -d \"%s\"\n", option->help);
}

static void print_fish(Context *ctx)
{
    printf("set -l ops '%s'\n", op_names(ctx));
    for (const Command *command = commands; command->name; command++) {
        printf("complete -c kiln -n __fish_use_subcommand -f -a %s -d \"%s\"\n", command->name,
               command->summary);
        printf("complete -c kiln -n '__fish_seen_subcommand_from %s' -a \"%s\"\n", command->name,
               operand_words(ctx, command));
        OptionList options = options_named(ctx, command->options);
        EACH (option, options)
            print_fish_option(ctx, command, *option);
    }
}

static const struct Page {
    const char *name;
    void (*print)(Context *ctx);
} pages[] = {
    {"kiln.1", print_man_page},
    {"kiln.bash", print_bash},
    {"_kiln", print_zsh},
    {"kiln.fish", print_fish},
};

static void print_page(Context *ctx, void *name)
{
    for (int i = 0; i < COUNT_OF(pages); i++) {
        if (same_text(pages[i].name, name)) {
            pages[i].print(ctx);
            return;
        }
    }
    fail_usage(ctx, "usage: manual NAME-OF-FILE");
}

int main(int argc, char **argv)
{
    Context *ctx = context_create();
    if (!ctx)
        return EXIT_FAILURE;
    bool succeeded = context_try(ctx, print_page, argc == 2 ? argv[1] : NULL);
    if (!succeeded)
        print_diagnostic(ctx, &ctx->error);
    context_destroy(ctx);
    return succeeded && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
