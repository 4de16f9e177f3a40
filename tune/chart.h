/* The report's pictures, as inline SVG. */
#ifndef KILN_TUNE_CHART_H
#define KILN_TUNE_CHART_H

#include "base/text.h"
#include "tune/summary.h"

/* As text in HTML or SVG, or within a quoted attribute. */
const char *markup_escaped(Context *ctx, const char *text);

/* One device's limits, with a mark for each winner that bears its summary's number, from 1. */
void chart_roofline(Text *page, Summaries summaries);

/* A tick for each variant's time, and the scale that those ticks share. */
void chart_spread(Text *page, const Summary *summary);
void chart_spread_scale(Text *page);

#endif
