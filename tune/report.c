/* The report's text and tables. Whatever comes from the database goes through markup_escaped(). */
#include "tune/report.h"

#include "base/template.h"
#include "tune/chart.h"
#include "tune/identity.h"

enum { MOST_FAILURES_SHOWN = 100 };

static void add_cell(Text *page, const char *style, const char *text)
{
    text_format(page, "<td class=%s>", style);
    /* A long list of settings may break after any comma. */
    for (const char *at = markup_escaped(page->ctx, text); *at; at++)
        text_format(page, "%c%s", *at, *at == ',' && at[1] != ' ' ? "<wbr>" : "");
    text_add(page, "</td>");
}

static void add_row(Text *page, const Summary *summary, int number)
{
    Context *ctx = page->ctx;
    const Problem *problem = &summary->problem;
    const Measurement *winner = summary->winner;
    double gain = summary_gain(summary);
    text_format(page, "<tr><td><span class=number>%d</span></td>", number);
    add_cell(page, "name", problem_kernel_text(ctx, problem));
    add_cell(page, "plain", problem_target_text(ctx, problem));
    add_cell(page, "code", problem_size_text(ctx, problem));
    add_cell(page, "figure",
             winner              ? duration_text(ctx, winner->median)
             : summary->is_stale ? "stale"
                                 : "none passed");
    add_cell(page, "figure", gain > 0 ? format_text(ctx, "%.2fx", gain) : "-");
    add_cell(page, "figure", winner ? share_text(ctx, winner) : "-");
    add_cell(page, "figure", format_text(ctx, "%d", summary->timed.count));
    text_add(page, "<td>");
    chart_spread(page, summary);
    text_add(page, "</td>");
    add_cell(page, "code", winner ? winner->config : "");
    text_add(page, "</tr>\n");
}

static void add_table(Text *page, Summaries summaries)
{
    text_add(page, "<div class=scroll><table>\n<tr><th></th><th>Kernel</th><th>Target</th>"
                   "<th>Size</th><th class=figure>Time</th><th class=figure>Gain over default</th>"
                   "<th class=figure>Share of limit</th><th class=figure>Variants</th>"
                   "<th>Spread of their times<br>");
    chart_spread_scale(page);
    text_add(page, "</th><th>Winner</th></tr>\n");
    for (int i = 0; i < summaries.count; i++)
        add_row(page, &summaries.items[i], i + 1);
    text_add(page, "</table></div>\n");
}

static void add_failures(Text *page, const Summary *summary, int number)
{
    Context *ctx = page->ctx;
    int count = summary->failed.count;
    text_format(page,
                "<details%s><summary><span class=number>%d</span> %s at %s: "
                "<span class=failed>%d failed</span></summary>\n<table>\n",
                summary->winner && count > 5 ? "" : " open", number,
                markup_escaped(ctx, problem_kernel_text(ctx, &summary->problem)),
                markup_escaped(ctx, problem_size_text(ctx, &summary->problem)), count);
    for (int i = 0; i < count && i < MOST_FAILURES_SHOWN; i++) {
        const Measurement *failure = &summary->failed.items[i];
        text_add(page, "<tr>");
        add_cell(page, "code", failure->config);
        add_cell(page, "failed", status_names[failure->status]);
        add_cell(page, "reason", failure->reason);
        text_add(page, "</tr>\n");
    }
    text_add(page, "</table>\n");
    if (count > MOST_FAILURES_SHOWN)
        text_format(page, "<p>And %d more, which <code>kiln db list --json</code> gives.</p>\n",
                    count - MOST_FAILURES_SHOWN);
    text_add(page, "</details>\n");
}

static void add_device(Text *page, Summaries summaries)
{
    Context *ctx = page->ctx;
    const DeviceRecord *device = &summaries.items[0].problem.device;
    text_format(page, "<section>\n<h2>%s</h2>\n<p class=facts>%s &middot; %s</p>\n",
                markup_escaped(ctx, device->name), markup_escaped(ctx, device->key),
                markup_escaped(ctx, device->properties));
    chart_roofline(page, summaries);
    add_table(page, summaries);
    const char *heading = "<h3>Failures</h3>\n";
    for (int i = 0; i < summaries.count; i++) {
        if (summaries.items[i].failed.count) {
            text_add(page, heading);
            heading = "";
            add_failures(page, &summaries.items[i], i + 1);
        }
    }
    text_add(page, "</section>\n");
}

typedef LIST(Summaries) Sections;

static Summaries *section_of(Context *ctx, Sections *sections, const DeviceRecord *device)
{
    EACH (section, *sections)
        if (same_device(&section->items[0].problem.device, device))
            return section;
    PUSH(ctx, *sections, (Summaries){0});
    return &sections->items[sections->count - 1];
}

const char *report_page(Context *ctx, Summaries summaries)
{
    Sections sections = {0};
    EACH (summary, summaries) {
        Summaries *section = section_of(ctx, &sections, &summary->problem.device);
        PUSH(ctx, *section, *summary);
    }
    Text page = {ctx};
    text_add(&page, template_text(ctx, "report/head.html"));
    if (!sections.count)
        text_add(&page, "<p>There are no measurements yet.</p>\n");
    EACH (section, sections)
        add_device(&page, *section);
    text_add(&page, "</body>\n</html>\n");
    return text_string(&page);
}
