/* Prints the worst error of each function against MPFR, for docs/accuracy.md. */
#include <stdio.h>
#include <stdlib.h>

#include "measure.h"
#include "support/support.h"

static const char usage[] =
    "usage: worst_errors [--samples N] [--type TYPE] [--all-f32] [--where] [FUNCTION...]\n"
    "\n"
    "  --samples N   seeded inputs for each function and type (default 100000)\n"
    "  --type TYPE   only this float type\n"
    "  --all-f32     only the unary functions in f32, with all 2^32 inputs\n"
    "  --where       instead of the table, the input with the worst error\n";

static const Type types[] = {TYPE_F32, TYPE_F64, TYPE_F16, TYPE_BF16, TYPE_F8E4M3, TYPE_F8E5M2};

static const char *const unit_names[BOUND_COUNT] = {
    [BOUND_EXACT] = "exact",       [BOUND_ELEMENTARY] = "ULP",    [BOUND_ACTIVATION] = "activation",
    [BOUND_RELATIVE] = "relative", [BOUND_CROSSING] = "crossing", [BOUND_RECURRENCE] = "recurrence",
    [BOUND_COMPLEX] = "complex",
};

typedef struct Settings {
    Effort effort;
    Type only; /* or TYPE_COUNT */
    bool shows_inputs;
    Subjects subjects;
} Settings;

static bool add_named(Context *ctx, Subjects *chosen, const char *name)
{
    int before = chosen->count;
    Subjects all = all_subjects(ctx);
    EACH (subject, all)
        if (same_text((*subject)->name, name))
            PUSH(ctx, *chosen, *subject);
    return chosen->count > before;
}

/* They are the ones with a screen. */
static Subjects unary_subjects(Context *ctx, Subjects subjects)
{
    Subjects unary = {0};
    EACH (subject, subjects)
        if ((*subject)->screen)
            PUSH(ctx, unary, *subject);
    return unary;
}

static bool read_settings(Context *ctx, char **words, Settings *settings)
{
    for (; *words; words++) {
        if (same_text(*words, "--samples") && words[1]) {
            settings->effort.samples = strtoll(*++words, NULL, 10);
        } else if (same_text(*words, "--type") && words[1]) {
            if (!type_from_name(*++words, &settings->only) || !type_is_float(settings->only))
                return false;
        } else if (same_text(*words, "--all-f32")) {
            settings->effort.sweeps_f32 = true;
            settings->only = TYPE_F32;
        } else if (same_text(*words, "--where")) {
            settings->shows_inputs = true;
        } else if (!add_named(ctx, &settings->subjects, *words)) {
            return false;
        }
    }
    if (!settings->subjects.count)
        settings->subjects = all_subjects(ctx);
    if (settings->effort.sweeps_f32)
        settings->subjects = unary_subjects(ctx, settings->subjects);
    return settings->effort.samples > 0 && settings->subjects.count > 0;
}

static void print_cell(const Finding *finding)
{
    double error = finding->error;
    if (!finding->inputs)
        printf(" |");
    else if (error == 0)
        printf(" 0 |");
    else
        printf(error < 0.005 ? " %.1e |" : " %.2f |", error);
}

static void print_table(Subjects subjects, Finding *const *columns, int count)
{
    printf("| Function | Measure |");
    for (int t = 0; t < count; t++)
        printf(" %s |", type_name(columns[t]->sample.type));
    printf("\n|---|---|");
    for (int t = 0; t < count; t++)
        printf("--:|");
    for (int i = 0; i < subjects.count; i++) {
        printf("\n| `%s` | %s |", subjects.items[i]->name, unit_names[subjects.items[i]->bound]);
        for (int t = 0; t < count; t++)
            print_cell(&columns[t][i]);
    }
    printf("\n");
}

int main(int count, char **words)
{
    (void)count;
    support_start();
    Context *ctx = test_context();
    Settings settings = {{.samples = 100000}, TYPE_COUNT};
    if (!read_settings(ctx, words + 1, &settings)) {
        (void)fputs(usage, stderr);
        return 2;
    }
    LIST(Finding *) columns = {0};
    int failures = 0;
    for (int t = 0; t < COUNT_OF(types); t++) {
        if (settings.only != TYPE_COUNT && settings.only != types[t])
            continue;
        Finding *findings = measure(ctx, settings.subjects, types[t], settings.effort);
        PUSH(ctx, columns, findings);
        for (const Finding *one = findings; one < findings + settings.subjects.count; one++) {
            failures += !is_within_bound(one);
            if (!is_within_bound(one))
                (void)fprintf(stderr, "out of bounds: %s\n", finding_text(ctx, one));
            else if (settings.shows_inputs && one->inputs)
                printf("%s\n", finding_text(ctx, one));
        }
    }
    if (!settings.shows_inputs)
        print_table(settings.subjects, columns.items, columns.count);
    return failures > 0;
}
