/* kiln report: writes the tuning records as one web page. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "tune/exchange.h"
#include "tune/identity.h"
#include "tune/report.h"

int command_report(Context *ctx, const Options *options)
{
    if (!options->output)
        fail_usage(ctx, "kiln report needs a file to write to: -o report.html");
    const char *path = database_path(options);
    Filter filter = {.device = device_filter(ctx, options->device)};
    Summaries summaries = summarize_all(ctx, open_measurements(ctx, path), path, filter);
    const char *page = report_page(ctx, summaries);
    file_write(ctx, options->output, page, strlen(page));
    if (options->json)
        print_json(ctx, summaries_json(ctx, summaries));
    else
        puts(options->output);
    return 0;
}
