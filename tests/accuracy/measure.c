/* Builds the catalogue's functions for this CPU, and finds their worst errors against MPFR.
 *
 * MPFR is too slow for every input of a type. So where a function has a screen, MPFR judges only
 * the results that the screen takes for the worst yet, and a regular share of the others. */
#include "measure.h"

#include <math.h>
#include <string.h>

#include "base/process.h"
#include "samples.h"
#include "screen.h"
#include "support/devices.h"
#include "support/language.h"

/* A batch is odd, so that the loop's tail is measured too. */
enum { BATCH = 2039, AUDITS = 256, SCREENED_FACTOR = 16, SEED = 3 };

Subjects all_subjects(Context *ctx)
{
    const Subject *const lists[] = {exact_subjects, elementary_subjects, special_subjects,
                                    polynomial_subjects, complex_subjects};
    Subjects subjects = {0};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (const Subject *subject = lists[i]; subject->name; subject++)
            PUSH(ctx, subjects, subject);
    return subjects;
}

/* ---- Building ---- */

typedef struct Section {
    const Device *device;
    const Loaded *loaded;
} Section;

typedef LIST(Section) Sections;

static Expr *skewed_quotient(Context *ctx, Expr *quotient, int steps)
{
    Type type = quotient->type, raw = type == TYPE_F32 ? TYPE_I32 : TYPE_I64;
    Expr *bits = expr_add(ctx, expr_bitcast(ctx, raw, quotient), expr_number(ctx, raw, steps));
    Expr *size = expr_unary(ctx, OP_ABS, quotient);
    Expr *has_room =
        expr_and(ctx, expr_less(ctx, expr_number(ctx, type, smallest_normal(type)), size),
                 expr_less(ctx, size, expr_number(ctx, type, type_info[type].largest / 2)));
    return expr_select(ctx, has_room, expr_bitcast(ctx, type, bits), quotient);
}

/* Functions are copied, since other kernels share them. */
static Expr *skew_division(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    const Subject *subject = rewriter->data;
    if (expr->op == OP_DIV)
        return skewed_quotient(ctx, expr, subject->skew);
    if (expr->op != OP_CALL)
        return expr;
    Function *copy = duplicate(ctx, expr->function, sizeof(Function));
    copy->body = block_rewrite(rewriter, copy->body);
    return expr_call(ctx, copy, expr->args);
}

static const Kernel *kernel_of(Context *ctx, const Subject *subject, Type type)
{
    if (subject->bound == BOUND_COMPLEX)
        type = type == TYPE_F32 ? TYPE_C64 : TYPE_C128;
    const char *source =
        format_text(ctx, "%s\nexport it = %s with T = %s%s%s",
                    subject->definition ? subject->definition : "", subject->name, type_name(type),
                    subject->bindings ? ", " : "", subject->bindings ? subject->bindings : "");
    Kernel *kernel = duplicate(ctx, instantiate_text(ctx, source, ""), sizeof(Kernel));
    if (subject->skew)
        kernel->body =
            block_rewrite(&(Rewriter){ctx, skew_division, (void *)subject}, kernel->body);
    return kernel;
}

static Section build_section(Context *ctx, const Device *device, EntryPoints entries,
                             const char *flag, bool is_swept)
{
    Binary *binary =
        binary_new(ctx, device, (FileSet){.entries = entries, .machine = &device->machine});
    PUSH(ctx, binary->flags, flag);

    /* These change no value, and let the compiler vectorise most of the portable section. */
    if (is_swept && device->machine.isa == ISA_PORTABLE)
        command_add_words(ctx, &binary->flags,
                          "-O3 -march=native -fno-trapping-math -fno-math-errno");
    binaries_build(ctx, &binary, 1, 1);
    return (Section){device, binary_load(ctx, binary)};
}

static Sections build_sections(Context *ctx, EntryPoints entries, Type type, Effort effort)
{
    void *kind = "cpu";
    Devices devices = devices_under_test(&kind);
    bool takes_one = effort.is_hasty && type_is_narrow(type) && devices.count > 1;
    bool prefers_plain = type_info[type].bytes == 1;

    /* -Og compiles soonest, but for the pairs of registers that hold f64. */
    const char *flag = !effort.is_hasty ? "-O2" : type == TYPE_F64 ? "-O1" : "-Og";
    Sections sections = {0};
    EACH (device, devices)
        if (!takes_one || ((*device)->machine.isa >= ISA_VECTOR) == prefers_plain)
            PUSH(ctx, sections, build_section(ctx, *device, entries, flag, effort.sweeps_f32));
    if (!sections.count)
        fail_test("the CPU can run no section");
    return sections;
}

/* ---- Running ---- */

/* One operand or result, or one part of a complex one. */
typedef struct Column {
    char *data;
    Type type;
    int stride, part;
} Column;

typedef LIST(Column) Columns;

typedef struct Trial {
    Sections sections;
    int entry;
    const Kernel *kernel;
    Resident *resident;
    Columns inputs, outputs;
    Sample samples[BATCH];
    double results[BATCH][ISA_COUNT][MOST_RESULTS];
    Finding *worst;
} Trial;

static double column_get(const Column *column, int row)
{
    int index = row * column->stride + column->part;
    Value value = element_get(column->data, column->type, index);
    return type_is_float(column->type) ? value.real : (double)value.integer;
}

static void column_set(const Column *column, int row, double number)
{
    Value value = {.real = number};
    if (!type_is_float(column->type))
        value = value_convert(value, TYPE_F64, column->type);
    element_set(column->data, column->type, row * column->stride + column->part, value);
}

static void lay_out(Context *ctx, Trial *trial, int length)
{
    Arguments *arguments = arguments_new(ctx, trial->kernel);
    arguments_set_size(ctx, arguments, "N", length);
    trial->inputs = trial->outputs = (Columns){0};
    arguments_complete(ctx, arguments, (Setup){.fill = FILL_PLAIN});
    trial->resident = resident_new(ctx, trial->sections.items[0].device, arguments);
    EACH_ARGUMENT (argument, arguments) {
        const Tensor *tensor = argument->tensor;
        Columns *columns = argument_is_written(argument) ? &trial->outputs : &trial->inputs;
        for (int part = 0; tensor && part < tensor->rank; part++)
            PUSH(ctx, *columns, (Column){argument->buffer.data, tensor->type, tensor->rank, part});
    }
}

/* Leaves the samples as their operands' types round them. */
static void set_inputs(Trial *trial, int count)
{
    for (int row = 0; row < count; row++)
        for (int i = 0; i < trial->inputs.count; i++) {
            column_set(&trial->inputs.items[i], row, trial->samples[row].x[i]);
            trial->samples[row].x[i] = column_get(&trial->inputs.items[i], row);
        }
}

static void run_section(Context *ctx, const Trial *trial, int section)
{
    call_run(ctx, (Call){trial->sections.items[section].loaded, trial->entry}, trial->resident);
}

static void run_batch(Context *ctx, Trial *trial)
{
    for (int s = 0; s < trial->sections.count; s++) {
        run_section(ctx, trial, s);
        for (int i = 0; i < trial->outputs.count; i++)
            for (int row = 0; row < BATCH; row++)
                trial->results[row][s][i] = column_get(&trial->outputs.items[i], row);
    }
}

/* ---- Judging ---- */

/* A few instructions that dismiss nearly every f32 result. No unit of error is below `least_unit`.
 */
static bool is_plainly_better(const Trial *trial, double result, double screened)
{
    const Sample *sample = &trial->worst->sample;
    if (isnan(screened))
        return isnan(result);
    if (result == (float)screened)
        return !signbit(result) == !signbit(screened);
    Bound bound = sample->subject->bound;
    double least_unit = fabs(screened) * (bound < BOUND_RELATIVE ? 0x1p-24 : 1);
    if (bound == BOUND_CROSSING && least_unit < 1)
        least_unit = 1;
    return sample->type == TYPE_F32 && fabs(result - screened) < trial->worst->error * least_unit;
}

static bool looks_worst(const Trial *trial, int row)
{
    const Sample *sample = &trial->samples[row];
    const Subject *subject = sample->subject;
    const double screened[] = {subject->screen(sample->x[0]),
                               subject->second_screen ? subject->second_screen(sample->x[0]) : 0};
    for (int s = 0; s < trial->sections.count; s++) {
        const double *results = trial->results[row][s];
        if (is_plainly_better(trial, results[0], screened[0]) &&
            (sample->results == 1 || is_plainly_better(trial, results[1], screened[1])))
            continue;
        Truth truth = screened_values(sample, screened);
        if (!(error_of(sample, &truth, results) <= trial->worst->error))
            return true;
    }
    return false;
}

static void judge(const Trial *trial, int row, bool is_audited)
{
    const Sample *sample = &trial->samples[row];
    Finding *worst = trial->worst;
    bool is_screened = sample->subject->screen && sample->type != TYPE_F64;
    if (is_screened && !is_audited && !isinf(sample->x[0]) && !looks_worst(trial, row))
        return;
    Truth truth = true_values(sample);
    for (int s = 0; s < trial->sections.count; s++) {
        double error = error_of(sample, &truth, trial->results[row][s]);
        if (worst->section && error <= worst->error)
            continue;
        worst->sample = *sample;
        worst->error = isnan(error) ? INFINITY : error;
        worst->section = isa_names[trial->sections.items[s].device->machine.isa];
        memcpy(worst->results, trial->results[row][s], sizeof worst->results);
    }
}

/* Seeded samples, or every input of a unary function of a narrow type. */
static void try_samples(Context *ctx, Trial *trial, Sample blank, Effort effort)
{
    const Subject *subject = blank.subject;
    int64_t drawn = effort.samples / (subject->cost ? subject->cost : 1);
    if (subject->screen && blank.type != TYPE_F64)
        drawn = SCREENED_FACTOR * effort.samples;
    bool takes_all = blank.operands == 1 && type_is_narrow(blank.type);
    int64_t total = takes_all ? (int64_t)1 << 8 * type_info[blank.type].bytes
                              : edge_count(blank.operands) + drawn;
    Random random = {SEED};
    for (int64_t start = 0; start < total; start += BATCH) {
        int count = total - start < BATCH ? (int)(total - start) : BATCH;
        for (int row = 0; row < count; row++) {
            Sample *sample = &trial->samples[row];
            *sample = blank;
            if (takes_all)
                sample->x[0] = value_decode((uint64_t)(start + row), blank.type).real;
            else
                draw_sample(subject, blank.type, blank.operands, start + row, &random, sample->x);
        }
        set_inputs(trial, count);
        run_batch(ctx, trial);
        for (int row = 0; row < count; row++)
            judge(trial, row, (start + row) % (total / AUDITS | 1) == 0);
    }
    trial->worst->inputs = total;
}

/* ---- Sweeping ---- */

/* One call takes many runs. MPFR judges the first input of each 2^19, whatever the screen says. */
enum { SWEPT = 16 * RUN, SWEEP_AUDITS = 1 << 19 };

typedef struct Sweeper {
    Trial *trial;
    int64_t first, end; /* the inputs' bits */
    Screen screen;
    float results[ISA_COUNT][MOST_RESULTS][SWEPT];
    bool is_repeated[ISA_COUNT][MOST_RESULTS]; /* has the bits of the section before */
} Sweeper;

/* Results are f32, or else bool or a small i32, which a float holds too. */
static void copy_results(Type type, const void *restrict data, float *restrict results)
{
    if (type == TYPE_F32)
        memcpy(results, data, SWEPT * sizeof(float));
    else if (type == TYPE_BOOL)
        for (int row = 0; row < SWEPT; row++)
            results[row] = ((const uint8_t *)data)[row];
    else
        for (int row = 0; row < SWEPT; row++)
            results[row] = (float)((const int32_t *)data)[row];
}

static bool has_same_bits(const void *results, const void *others)
{
    return memcmp(results, others, SWEPT * sizeof(float)) == 0;
}

static void run_swept(Context *ctx, Sweeper *sweeper)
{
    const Trial *trial = sweeper->trial;
    for (int s = 0; s < trial->sections.count; s++) {
        run_section(ctx, trial, s);
        for (int i = 0; i < trial->outputs.count; i++) {
            const Column *column = &trial->outputs.items[i];
            copy_results(column->type, column->data, sweeper->results[s][i]);
            sweeper->is_repeated[s][i] =
                s > 0 && has_same_bits(sweeper->results[s][i], sweeper->results[s - 1][i]);
        }
    }
}

static void judge_swept(Sweeper *sweeper, int row, bool is_audited)
{
    Trial *trial = sweeper->trial;
    trial->samples[0].x[0] = column_get(&trial->inputs.items[0], row);
    for (int s = 0; s < trial->sections.count; s++)
        for (int i = 0; i < trial->outputs.count; i++)
            trial->results[0][s][i] = sweeper->results[s][i][row];
    judge(trial, 0, is_audited);
}

static void judge_run(Sweeper *sweeper, int start)
{
    const Trial *trial = sweeper->trial;
    Screen *screen = &sweeper->screen;
    screen_prepare(screen, (const float *)trial->inputs.items[0].data + start, trial->worst->error);
    for (int s = 0; s < trial->sections.count; s++)
        for (int i = 0; i < trial->outputs.count; i++) {
            const float *results = sweeper->results[s][i] + start;
            if (sweeper->is_repeated[s][i] || screen_passes_all(screen, i, results))
                continue;
            for (int row = 0; row < RUN; row++)
                if (!screen_passes(screen, i, results, row))
                    judge_swept(sweeper, start + row, false);
        }
}

/* Nothing is worse than an infinite error, so one ends it. */
static void sweep(Context *ctx, void *data)
{
    Sweeper *sweeper = data;
    Trial *trial = sweeper->trial;
    for (int64_t bits = sweeper->first; bits < sweeper->end && isfinite(trial->worst->error);
         bits += SWEPT) {
        for (int start = 0; start < SWEPT; start += RUN)
            screen_write_run((float *)trial->inputs.items[0].data + start,
                             (uint32_t)(bits + start));
        run_swept(ctx, sweeper);
        for (int start = 0; start < SWEPT; start += RUN)
            judge_run(sweeper, start);
        if (bits % SWEEP_AUDITS == 0)
            judge_swept(sweeper, 0, true);
        trial->worst->inputs += SWEPT;
    }
}

/* Every input, or one call's worth around the hardest. */
static void try_sweep(Context *ctx, Trial *trial, bool takes_all)
{
    static Sweeper sweeper;
    sweeper.trial = trial;
    sweeper.screen.subject = trial->worst->sample.subject;
    uint64_t hardest = value_encode((Value){.real = sweeper.screen.subject->hardest}, TYPE_F32);
    sweeper.first = takes_all ? 0 : (int64_t)(hardest - hardest % SWEPT);
    sweeper.end = takes_all ? (int64_t)1 << 32 : sweeper.first + SWEPT;
    lay_out(ctx, trial, SWEPT);
    context_scoped(ctx, sweep, &sweeper);
}

/* ---- Measuring ---- */

static void run_trial(Context *ctx, Trial *trial, Effort effort)
{
    lay_out(ctx, trial, BATCH);
    Sample blank = trial->worst->sample;
    blank.operands = trial->inputs.count;
    blank.results = trial->outputs.count;

    /* The samples come first, so that the sweep has a large error to dismiss the rest by. */
    try_samples(ctx, trial, blank, effort);
    if (blank.subject->screen && blank.type == TYPE_F32)
        try_sweep(ctx, trial, effort.sweeps_f32);
}

Finding *measure(Context *ctx, Subjects subjects, Type type, Effort effort)
{
    Finding *findings = NEW_ARRAY(ctx, Finding, subjects.count);
    LIST(Finding *) wanted = {0};
    EntryPoints entries = {0};

    /* Unrolling changes no result, and would double the time spent compiling. */
    Config one_tile = config_parse(ctx, "tiles=1");
    for (int i = 0; i < subjects.count; i++) {
        const Subject *subject = subjects.items[i];
        findings[i].sample = (Sample){subject, type};
        if (subject->bound == BOUND_COMPLEX && type_is_narrow(type))
            continue;
        PUSH(ctx, wanted, &findings[i]);
        PUSH(ctx, entries,
             (EntryPoint){kernel_of(ctx, subject, type), format_text(ctx, "f%d", i),
                          .config = one_tile});
    }
    if (!entries.count)
        return findings;
    Sections sections = build_sections(ctx, entries, type, effort);
    Trial *trial = NEW(ctx, Trial);
    for (int i = 0; i < entries.count; i++) {
        *trial = (Trial){sections, i, entries.items[i].kernel, .worst = wanted.items[i]};
        run_trial(ctx, trial, effort);
    }
    return findings;
}

bool is_within_bound(const Finding *finding)
{
    return finding->error <= error_limit(finding->sample.subject->bound, finding->sample.type);
}

static const char *numbers_text(Context *ctx, const double *numbers, int count)
{
    const char *text = "";
    for (int i = 0; i < count; i++)
        text = format_text(ctx, "%s%s%.17g", text, i ? ", " : "", numbers[i]);
    return text;
}

const char *finding_text(Context *ctx, const Finding *finding)
{
    const Sample *sample = &finding->sample;
    Truth truth = true_values(sample);
    const double expected[] = {(double)truth.values[0], (double)truth.values[1]};
    return format_text(ctx, "%s %s on %s: error %.3g at (%s), giving %s for %s",
                       sample->subject->name, type_name(sample->type), finding->section,
                       finding->error, numbers_text(ctx, sample->x, sample->operands),
                       numbers_text(ctx, finding->results, sample->results),
                       numbers_text(ctx, expected, sample->results));
}
