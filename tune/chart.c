/* The report's pictures. Their colours are in templates/report/head.html. */
#include "tune/chart.h"

#include <math.h>

#include "tune/identity.h"

enum { WIDTH = 900, HEIGHT = 340, LEFT = 60, RIGHT = 890, TOP = 14, BOTTOM = 296 };
enum { STRIP_WIDTH = 200, STRIP_MARGIN = 10, STRIP_DOUBLINGS = 3 };

/* Where a kernel with no float arithmetic is drawn, in FLOP a byte. */
static const double LEAST_INTENSITY = 1.0 / 32;

const char *markup_escaped(Context *ctx, const char *text)
{
    static const char *const entities[128] = {
        ['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&quot;", ['\''] = "&#39;"};
    Text escaped = {ctx};
    for (const char *at = printable_text(ctx, text); *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < COUNT_OF(entities) && entities[byte])
            text_add(&escaped, entities[byte]);
        else
            text_add_bytes(&escaped, at, 1);
    }
    return text_string(&escaped);
}

/* Logarithmic, from `low` at pixel `from` to `high` at pixel `to`. */
typedef struct Axis {
    double from, to;
    double low, high;
} Axis;

static double place(Axis axis, double value)
{
    double share = log(value / axis.low) / log(axis.high / axis.low);
    return axis.from + (axis.to - axis.from) * fmin(fmax(share, 0), 1);
}

static void widen(Axis *axis, double value, double room)
{
    if (value > 0 && isfinite(value)) {
        axis->low = fmin(axis->low, fmax(value / room, 1e-9));
        axis->high = fmax(axis->high, fmin(value * room, 1e9));
    }
}

static bool is_drawn(const Summary *summary)
{
    return summary->winner && summary->winner->bytes > 0;
}

static double intensity(const Measurement *measurement)
{
    return fmax(measurement->flops / measurement->bytes, LEAST_INTENSITY);
}

/* GFLOP/s; or, at the least intensity, what puts it as far below the roof as its bandwidth is. */
static double height(const Measurement *measurement)
{
    return intensity(measurement) * measurement->bytes / measurement->median;
}

/* The limits vary with the working set and the threads, so the highest and lowest are drawn. */
typedef struct Plot {
    Axis x, y;
    double bandwidth[2], compute[2];
} Plot;

static Plot plan_plot(Summaries summaries)
{
    Plot plot = {{LEFT, RIGHT, 0.1, 30}, {BOTTOM, TOP, INFINITY, 0}, {0, INFINITY}, {0, INFINITY}};
    EACH (summary, summaries) {
        if (!is_drawn(summary))
            continue;
        const Conditions *peaks = &summary->winner->conditions;
        widen(&plot.x, intensity(summary->winner), 2);
        widen(&plot.y, height(summary->winner), 2.5);
        if (peaks->peak_bandwidth > 0 && peaks->peak_compute > 0) {
            widen(&plot.x, peaks->peak_compute / peaks->peak_bandwidth, 3);
            widen(&plot.y, peaks->peak_compute, 1.8);
            widen(&plot.y, peaks->peak_bandwidth * 0.1, 2);
            plot.bandwidth[0] = fmax(plot.bandwidth[0], peaks->peak_bandwidth);
            plot.bandwidth[1] = fmin(plot.bandwidth[1], peaks->peak_bandwidth);
            plot.compute[0] = fmax(plot.compute[0], peaks->peak_compute);
            plot.compute[1] = fmin(plot.compute[1], peaks->peak_compute);
        }
    }
    return plot;
}

static void draw_gridline(Text *page, const Plot *plot, double value)
{
    if (value >= plot->x.low && value <= plot->x.high) {
        double x = place(plot->x, value);
        text_format(page,
                    "<path class=grid d='M%.1f %dV%d'/>"
                    "<text x=%.1f y=%d text-anchor=middle>%g</text>\n",
                    x, TOP, BOTTOM, x, BOTTOM + 16, value);
    }
    if (value >= plot->y.low && value <= plot->y.high) {
        double y = place(plot->y, value);
        text_format(
            page, "<path class=grid d='M%d %.1fH%d'/><text x=%d y=%.1f text-anchor=end>%g</text>\n",
            LEFT, y, RIGHT, LEFT - 6, y + 4, value);
    }
}

static void draw_axes(Text *page, const Plot *plot)
{
    for (int power = -9; power <= 9; power++) {
        draw_gridline(page, plot, pow(10, power));
        draw_gridline(page, plot, 3 * pow(10, power));
    }
    text_format(
        page,
        "<path class=axis d='M%d %dV%dH%d'/>"
        "<text x=%d y=%d text-anchor=middle>FLOP per byte</text>"
        "<text transform='translate(12 %d) rotate(-90)' text-anchor=middle>GFLOP/s</text>\n",
        LEFT, TOP, BOTTOM, RIGHT, (LEFT + RIGHT) / 2, HEIGHT - 6, (TOP + BOTTOM) / 2);
}

static void draw_roof(Text *page, const Plot *plot, int which)
{
    double bandwidth = plot->bandwidth[which], compute = plot->compute[which];
    double start = fmax(plot->x.low, plot->y.low / bandwidth), ridge = compute / bandwidth;
    double x = place(plot->x, start), y = place(plot->y, start * bandwidth);
    double ridge_x = place(plot->x, ridge), ridge_y = place(plot->y, compute);
    text_format(page, "<path class='roof%s' d='M%.1f %.1fL%.1f %.1fH%d'/>\n", which ? " low" : "",
                x, y, ridge_x, ridge_y, RIGHT);
    double degrees = atan2(ridge_y - y, ridge_x - x) * 180 / M_PI;
    text_format(page,
                "<text transform='translate(%.1f %.1f) rotate(%.1f)' x=110 y=-6>%g GB/s</text>", x,
                y, degrees, bandwidth);
    if (!which || plot->compute[0] > 1.5 * compute)
        text_format(page, "<text x=%d y=%.1f text-anchor=end>%g GFLOP/s</text>\n", RIGHT,
                    ridge_y - 6, compute);
}

static void draw_winner(Text *page, const Plot *plot, const Summary *summary, int number)
{
    Context *ctx = page->ctx;
    const Measurement *winner = summary->winner;
    const char *title = format_text(
        ctx, "%s at %s: %s, %.3g GB/s, %.3g GFLOP/s", problem_kernel_text(ctx, &summary->problem),
        problem_size_text(ctx, &summary->problem), duration_text(ctx, winner->median),
        winner->bytes / winner->median, winner->flops / winner->median);
    text_format(page,
                "<g class='mark%s' transform='translate(%.1f %.1f)'><title>%s</title>"
                "<circle r='9'/><text y=4 text-anchor=middle>%d</text></g>\n",
                winner->flops < LEAST_INTENSITY * winner->bytes ? " moves" : "",
                place(plot->x, intensity(winner)), place(plot->y, height(winner)),
                markup_escaped(ctx, title), number);
}

void chart_roofline(Text *page, Summaries summaries)
{
    Plot plot = plan_plot(summaries);
    if (!(plot.y.low < plot.y.high))
        return;
    text_format(page, "<svg class=roofline viewBox='0 0 %d %d' role=img aria-label=Roofline>\n",
                WIDTH, HEIGHT);
    draw_axes(page, &plot);
    if (plot.bandwidth[0] > 0)
        draw_roof(page, &plot, 0);
    if (plot.bandwidth[0] > 1.5 * plot.bandwidth[1] || plot.compute[0] > 1.5 * plot.compute[1])
        draw_roof(page, &plot, 1);
    for (int i = 0; i < summaries.count; i++)
        if (is_drawn(&summaries.items[i]))
            draw_winner(page, &plot, &summaries.items[i], i + 1);
    text_add(page, "</svg>\n");
}

static int strip_place(double ratio)
{
    Axis axis = {STRIP_MARGIN, STRIP_WIDTH - STRIP_MARGIN, 1, 1 << STRIP_DOUBLINGS};
    return (int)lround(place(axis, ratio));
}

void chart_spread(Text *page, const Summary *summary)
{
    if (!summary->winner)
        return;
    Context *ctx = page->ctx;
    double fastest = summary->timed.items[0].median;
    text_format(page, "<svg width=%d height=22 role=img><title>%d variants, from %s to %s</title>",
                STRIP_WIDTH, summary->timed.count, duration_text(ctx, fastest),
                duration_text(ctx, summary->timed.items[summary->timed.count - 1].median));
    text_add(page, "<path class=ticks d='");
    int last = -1;
    EACH (measurement, summary->timed) {
        int x = strip_place(measurement->median / fastest);
        if (x != last)
            text_format(page, "M%d.5 5v12", x);
        last = x;
    }
    text_add(page, "'/>");
    if (summary->untuned)
        text_format(page, "<path class=untuned d='M%d.5 1v20'/>",
                    strip_place(summary->untuned->median / fastest));
    text_format(page, "<circle class=winner cx=%d.5 cy=11 r='4'/></svg>",
                strip_place(summary->winner->median / fastest));
}

void chart_spread_scale(Text *page)
{
    text_format(page, "<svg width=%d height=14>", STRIP_WIDTH);
    for (int i = 0; i <= STRIP_DOUBLINGS; i++)
        text_format(page, "<text x=%d y=11 text-anchor=middle>%d&times;</text>",
                    strip_place(1 << i), 1 << i);
    text_add(page, "</svg>");
}
