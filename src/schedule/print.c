/* Schedules as text, for `kiln show --stage schedule`. */
#include "ir/print.h"

#include <inttypes.h>

#include "base/text.h"
#include "schedule/attempt.h"
#include "schedule/build/build.h"
#include "schedule/schedule.h"

static const char *const form_names[FORM_COUNT] = {
    [FORM_LOOPS] = "tiled loops",
    [FORM_TRANSPOSE] = "transposition through shared memory",
    [FORM_ROW_TEAMS] = "a team of workers for each row",
    [FORM_ROW_BATCHES] = "batches of short rows",
    [FORM_COLUMNS] = "sweeps down columns",
    [FORM_PANELS] = "product with packed panels",
    [FORM_DOTS] = "dot products in place",
    [FORM_BLOCKS] = "product of blocks",
    [FORM_SHARED_TILES] = "product through shared memory",
    [FORM_TENSOR_CORES] = "product on tensor cores",
    [FORM_RECURRENCE] = "recurrence",
    [FORM_SCAN] = "scan",
    [FORM_GRID] = "block kernel",
    [FORM_PIPELINE] = "pipeline",
    [FORM_CHAIN] = "chain, a block of rows at a time",
};

typedef struct Page {
    Context *ctx;
    const Machine *machine;
    Text text;
    int depth;
} Page;

static Text *new_line(Page *page)
{
    text_format(&page->text, "%s%*s", page->text.length ? "\n" : "", 4 * page->depth, "");
    return &page->text;
}

static void add_choice(Page *page, const Choice *choice)
{
    Text *line = new_line(page);
    const char *setting =
        format_text(page->ctx, "%s=%" PRId64, qualified_name(page->ctx, choice), choice->value);
    text_format(line, "%-20s # ", setting);
    if (choice->value != choice->values.items[0])
        text_format(line, "the default is %" PRId64 ": ", choice->values.items[0]);
    text_add(line, choice->reason);
}

static void add_spread(Text *line, Spread spread)
{
    if (spread.workers > 1)
        text_format(line, ", %d workers", spread.workers);
    if (spread.width > 1)
        text_format(line, ", %d x %d lanes", spread.tiles, spread.width);
    else if (spread.tiles > 1)
        text_format(line, ", unrolled %d times", spread.tiles);
}

static void add_loop(Page *page, const char *kind, Range range, const Expr *length)
{
    Text *line = new_line(page);
    text_format(line, "%s %s < %s", kind, range.index->name, expr_text(page->ctx, range.end));
    if (length && length->high > 1 && length->high < INT32_MAX)
        text_format(line, ", tiles of %s%" PRId64, length->op == OP_CONST ? "" : "up to ",
                    length->high);
    add_spread(line, range.index->spread);
}

static void add_inner_loops(Page *page, Block body)
{
    EACH (stmt, body) {
        EACH (range, (*stmt)->ranges)
            add_loop(page, "  for", *range, NULL);
        Exprs reductions =
            (*stmt)->value ? expr_find(page->ctx, (*stmt)->value, OP_REDUCE) : (Exprs){0};
        EACH (reduction, reductions)
            add_loop(page,
                     format_text(page->ctx, "  %s", reduction_info[(*reduction)->detail].name),
                     reduction_range(*reduction), NULL);
        add_inner_loops(page, (*stmt)->body);
    }
}

static void add_instruction(Page *page, const Schedule *schedule)
{
    const Product *product = &schedule->product;
    const Expr *sum = product->sums.items[0].sum;
    Exprs dots = expr_find(page->ctx, product->sums.items[0].sum, OP_DOT);
    bool has_fragments = schedule->form == FORM_TENSOR_CORES;
    const Multiply *multiply =
        machine_multiply(page->machine, has_fragments ? product->operand : sum->type,
                         has_fragments ? LAYOUT_FRAGMENTS : LAYOUT_ELEMENTS);
    DotChain chain;
    EACH (dot, dots)
        if (has_fragments && find_dot_chain(&(Scheduler){page->ctx, page->machine},
                                            product->sums.items, *dot, &chain))
            multiply = chain.multiply;
    if (dots.count && !has_fragments)
        text_format(new_line(page), "instruction %s", dots.items[0]->name);
    else if (multiply && schedule->form != FORM_DOTS)
        text_format(new_line(page), "instruction %s, %d x %d x %d of %s", multiply->name,
                    multiply->m, multiply->n, multiply->k, type_name(multiply->operand));
}

static void add_product(Page *page, const Schedule *schedule)
{
    const Product *product = &schedule->product;
    const Contraction *first = product->sums.items;
    if (first->row.index)
        text_format(new_line(page), "blocks of %" PRId64 " x %" PRId64 " over %s and %s",
                    product->block.m, product->block.n, first->row.index->name,
                    first->column.index->name);
    else
        text_format(new_line(page), "blocks of %" PRId64 " over %s", product->block.n,
                    first->column.index->name);
    if (schedule->form != FORM_DOTS)
        text_format(&page->text, ", in K-blocks of %" PRId64, product->block.k);
    add_instruction(page, schedule);
}

static void add_stage(Page *page, const Stage *stage, int rolling)
{
    Text extents = {page->ctx};
    bool rolls = false;
    for (int a = 0; a < stage->axes.count; a++) {
        text_format(&extents, "%s%" PRId64, a ? " x " : "", stage->extents[a]);
        rolls |= rolling >= 0 && stage->regions[a].axis == rolling;
    }
    EACH (result, stage->results)
        text_format(new_line(page), "%s: in a %s of %s", (*result)->tensor->name,
                    rolls ? "line buffer" : "tile with its halo,", text_string(&extents));
}

static void add_schedule(Page *page, const Schedule *schedule)
{
    Context *ctx = page->ctx;
    text_format(new_line(page), "%s %s: %s  # structure %016" PRIx64,
                page->depth ? "link" : "launch", schedule_title(ctx, schedule),
                form_names[schedule->form], schedule->hash);
    page->depth++;
    for (const HostLoop *loop = schedule->loop; loop; loop = loop->outer)
        text_format(new_line(page), "once for each %s < %s, on the host", loop->range.index->name,
                    expr_text(ctx, loop->range.end));
    if (!expr_is_int(schedule->when, true))
        text_format(new_line(page), "when %s", expr_text(ctx, schedule->when));
    for (int a = 0; a < schedule->axes.count; a++)
        add_loop(page, "for", schedule->axes.items[a],
                 schedule->lengths ? schedule->lengths[a] : NULL);
    if (schedule->form >= FORM_PANELS && schedule->form <= FORM_TENSOR_CORES)
        add_product(page, schedule);
    else
        add_inner_loops(page, schedule->body);
    EACH (row, schedule->kept)
        text_format(new_line(page), "%s: on chip, in rows of up to %" PRId64, row->tensor->name,
                    row->room);
    EACH (stage, schedule->pipeline.stages)
        add_stage(page, stage, schedule->pipeline.rolling);
    EACH (choice, schedule->choices)
        add_choice(page, choice);
    EACH (link, schedule->chain.links)
        add_schedule(page, link);
    page->depth--;
}

const char *schedule_text(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    Attempt attempt = attempt_that_fits(ctx, kernel, machine, config);
    Page page = {ctx, machine, {ctx}};
    text_format(new_line(&page), "# %s, for %s", kernel->name, machine_processor(machine)->name);
    Names inlined = {0};
    EACH (placement, attempt.chooser.placements)
        if ((*placement)->place == PLACE_INLINED)
            PUSH(ctx, inlined, (*placement)->tensor->name);
    if (inlined.count)
        text_format(new_line(&page), "inlined: %s", join_names(ctx, inlined, ", "));
    EACH (choice, attempt.chooser.offered)
        if (choice->shapes_graph)
            add_choice(&page, choice);
    EACH (schedule, attempt.schedules) {
        new_line(&page);
        add_schedule(&page, schedule);
    }
    new_line(&page);
    return text_string(&page.text);
}
