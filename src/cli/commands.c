/* The table of commands, and the wording of their usage. */
#include "cli/commands.h"

#include <string.h>

#include "api/files.h"

#define KERNEL KERNEL_OPTIONS "--device --json "

const Command commands[] = {
    {"ops", command_ops, "[PART-OF-NAME...]",
     "List the catalogue, with signatures, types and error bounds", "--json", "kiln ops gelu"},
    {"show", command_show, "WHAT", "Print a kernel's source, or a stage of its compilation",
     KERNEL "--arch --stage --config --size", "kiln show softmax --stage loop --isa avx2"},
    {"gen", command_gen, "WHAT... -o DIR", "Write C, CUDA, PTX or OpenCL files",
     FILE_OPTIONS "--device --size --json -o --db --diff --strict --depfile",
     "kiln gen gelu --dtype bf16 -t c,cuda,opencl -o generated"},
    {"run", command_run, "WHAT ARG...", "Run a kernel on data, and print or save its outputs",
     KERNEL "-o --config --threads --team --runner --show --first-nan",
     "kiln run add '[[1,2],[3,4]]' '[10,20]'", true},
    {"variants", command_variants, "WHAT", "List a kernel's variants, one --config value a line",
     KERNEL "--arch", "kiln variants silu -t opencl"},
    {"tune", command_tune, "WHAT... [ARG...]",
     "Check and time variants, and record them; with -o, also generate",
     KERNEL
     "-o --arch --name --config --size --budget --threads --team --split --cold --runner --shard "
     "--db --strict",
     "kiln tune rms_norm --size M=512,N=4096 -o generated", true},
    {"bench", command_bench, "WHAT... [ARG...]",
     "Time a kernel against the device's measured limits",
     KERNEL "--config --size --threads --team --cold --runner --launches --db",
     "kiln bench gelu --size N=1e6", true},
    {"devices", command_devices, "", "List the devices found, with their ids", "--json",
     "kiln devices --json"},
    {"db", command_db, "list | export | import FILE... | merge DB... | prune | drop [KERNEL...]",
     "Inspect and exchange tuning records", "-o --db --device --size --format --json",
     "kiln db export -o tuning.jsonl"},
    {"report", command_report, "-o FILE.html", "Write the tuning records as a web page",
     "-o --db --device --json", "kiln report -o report.html"},
    {0},
};

const char kiln_summary[] = "generates and tunes compute kernels in C, CUDA and OpenCL";
const char what_help[] =
    "WHAT is an op of the catalogue, FILE.kiln, FILE.kiln:NAME, or -e 'SOURCE'.\n";
const char input_help[] =
    "ARG is VALUE, in the order of the parameters, or NAME=VALUE. A value is a number,\n"
    "a list such as [[1,nan],[-inf,0]], FILE.npy, FILE.npz[:NAME], FILE.safetensors[:NAME]\n"
    "or FILE.gguf[:NAME].\n";

Names command_names(Context *ctx)
{
    Names names = {0};
    for (const Command *command = commands; command->name; command++)
        PUSH(ctx, names, command->name);
    return names;
}

bool command_takes_what(const Command *command)
{
    return strstr(command->operands, "WHAT") != NULL;
}

const char *command_usage(Context *ctx, const Command *command)
{
    return format_text(ctx, "kiln %s %s%s[OPTION...]", command->name, command->operands,
                       command->operands[0] ? " " : "");
}

const char *option_form(Context *ctx, const Option *option)
{
    Text form = {ctx};
    text_add(&form, option->name);
    if (option->alias)
        text_format(&form, ", %s", option->alias);
    if (option->value)
        text_format(&form, "%s%s", option_needs_value(option) ? " " : "", option->value);
    return text_string(&form);
}
