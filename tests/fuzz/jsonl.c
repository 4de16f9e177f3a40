/* Fuzzes the reader of exported measurements, and what then lists, reports and generates from them.
 * It writes its files in the working directory. */
#include "fuzz.h"

#include <string.h>

#include "base/text.h"
#include "tune/choices.h"
#include "tune/exchange.h"
#include "tune/report.h"

static void add_to_text(void *text, const char *piece)
{
    text_add(text, piece);
}

static const char *exported(Context *ctx, Database *database)
{
    Text text = {ctx};
    export_lines(ctx, database, (Filter){0}, (Writer){add_to_text, &text});
    return text_string(&text);
}

static void import_again(Context *ctx, void *text)
{
    file_write(ctx, "again.jsonl", text, strlen(text));
    if (!same_text(text, exported(ctx, open_measurements(ctx, "again.jsonl"))))
        fuzz_fault("an export changed when it was imported");
}

/* The seeds' records are renamed to this op, which is quick to generate. */
static void generate_neg(Context *ctx, const char *path)
{
    Request request = {fuzz_catalogue(ctx), "neg"};
    EntryPoint entry = {request_instantiate(ctx, &request), "tuned"};
    Tuning tuning = {path, .targets = 1U << TARGET_C | 1U << TARGET_CUDA | 1U << TARGET_OPENCL};
    entry.choices = choices_find(ctx, &tuning, &request, entry.kernel);
    FileSet set = {"tuned", "kiln gen", {&entry, 1, 1}, .isas = 1U << ISA_PORTABLE};
    EACH (choice, entry.choices) {
        set.targets |= 1U << choice->machine.target;
        set.isas |= 1U << choice->machine.isa;
    }
    if (set.targets)
        generate_files(ctx, &set);
}

void fuzz_read(Context *ctx, File input)
{
    const char *path = "input.jsonl";
    file_write(ctx, path, input.bytes, input.length);
    Database *database = open_measurements(ctx, path);
    if (!context_try(ctx, import_again, (void *)exported(ctx, database)))
        fuzz_fault(ctx->error.message);
    export_t4(ctx, database, (Filter){0}, (Writer){add_to_text, &(Text){ctx}});
    Summaries summaries = summarize_all(ctx, database, "kiln.db", (Filter){0});
    json_decref(summaries_json(ctx, summaries));
    report_page(ctx, summaries);
    generate_neg(ctx, path);
}
