/* The tuning records as one web page. */
#ifndef KILN_TUNE_REPORT_H
#define KILN_TUNE_REPORT_H

#include "tune/summary.h"

/* HTML that has no script and loads nothing. */
const char *report_page(Context *ctx, Summaries summaries);

#endif
