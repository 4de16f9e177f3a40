/* The settings that a configuration may hold, and reading them. */
#include "base/text.h"
#include "schedule/scheduler.h"

#include <inttypes.h>

typedef struct SettingInfo {
    const char *name;
    int64_t least, most;
    bool is_power_of_two;
} SettingInfo;

/* docs/variants.md says what each one means. */
static const SettingInfo settings[] = {
    {"block", 1, 1 << 24},
    {"width", 1, 16, true},
    {"tiles", 1, 16},
    {"rows", 1, 1024, true},
    {"stream", 0, 2},
    {"short", 0, 1},
    {"along", 0, 1},
    {"sweep", 1, 256},
    {"digits", 0, 1},
    {"keep", 0, 1},
    {"across", 0, 1},
    {"split", 1, 4096},
    {"columns", 16, 1 << 16, true},
    {"edge", 8, 512, true},
    {"pack", 0, 1},
    {"block_m", 1, 4096},
    {"block_n", 1, 4096},
    {"block_k", 1, 4096},
    {"tile_m", 1, 16},
    {"tile_n", 1, 8},
    {"prefetch", 0, 1},
    {"matrix", 0, 1},
    {"stages", 1, 4},
    {"async", 0, 1},
    {"bulk", 0, 1},
    {"hold", 0, 1 << 16, true},
    {"subgroup", 0, 32, true},
};

static bool is_among(Integers values, int64_t value)
{
    EACH (item, values)
        if (*item == value)
            return true;
    return false;
}

static bool check_tune(Context *ctx, const Kernel *kernel, const Setting *setting)
{
    EACH (tune, kernel->tunes) {
        if (!same_text((*tune)->name, setting->name))
            continue;
        if (!is_among((*tune)->choices, setting->value))
            fail(ctx, (*tune)->position, "%" PRId64 " is not among the choices for %s",
                 setting->value, setting->name);
        return true;
    }
    return false;
}

static void check_setting(Context *ctx, const Kernel *kernel, const Setting *setting)
{
    Names known = {0};
    for (int i = 0; i < COUNT_OF(settings); i++) {
        const SettingInfo *info = &settings[i];
        PUSH(ctx, known, info->name);
        if (!same_text(info->name, setting->name))
            continue;
        int64_t value = setting->value;
        if (value < info->least || value > info->most ||
            (info->is_power_of_two && (value & (value - 1))))
            fail(ctx, NOWHERE,
                 "%s=%" PRId64 " is not allowed: it must be %sfrom %" PRId64 " to %" PRId64,
                 info->name, value, info->is_power_of_two ? "a power of two " : "", info->least,
                 info->most);
        return;
    }
    EACH (tune, kernel->tunes)
        PUSH(ctx, known, (*tune)->name);
    const char *nearest = nearest_name(setting->name, known);
    const char *note = nearest ? format_text(ctx, "did you mean '%s'?", nearest)
                               : "kiln variants lists the configurations";
    fail_with_note(ctx, NOWHERE, note, "there is no setting named '%s'", setting->name);
}

/* A known setting that this kernel or target has no use for is ignored, so that one configuration
 * can serve several. */
void check_settings(Context *ctx, const Kernel *kernel, Config config)
{
    EACH (setting, config)
        if (!check_tune(ctx, kernel, setting))
            check_setting(ctx, kernel, setting);
}

/* Passes share a setting, and the first to ask decides what is on offer. A negative value is a
 * place left empty. */
int64_t choose(Scheduler *s, const char *name, const int64_t *values, int count)
{
    if (s->is_fallback)
        return values[0];
    EACH (setting, s->chosen)
        if (same_text(setting->name, name))
            return setting->value;
    Knob knob = {name};
    for (int i = 0; i < count; i++)
        if ((i == 0 || (values[i] >= 0 && !s->is_idle)) && !is_among(knob.values, values[i]))
            PUSH(s->ctx, knob.values, values[i]);
    int64_t value = config_get(s->asked, name, values[0]);
    PUSH(s->ctx, s->knobs, knob);
    PUSH(s->ctx, s->chosen, (Setting){name, value});
    return value;
}

static Expr *bind_size(Rewriter *rewriter, Expr *expr)
{
    const Config *sizes = rewriter->data;
    int64_t size = expr->op == OP_VAR && expr->var->kind == VAR_SIZE
                       ? config_get(*sizes, expr->var->name, -1)
                       : -1;
    return size < 0 ? expr : expr_int(rewriter->ctx, size);
}

/* Whether the condition is sure to hold at the sizes being tuned for. It must only steer what is
 * offered, and never the code. */
bool holds_when_tuning(Scheduler *s, Expr *condition)
{
    return expr_is_int(rewrite(&(Rewriter){s->ctx, bind_size, &s->sizes}, condition), true);
}

void schedule_only_when(Scheduler *s, Regime regime, Expr *condition)
{
    Expr *when = index_also(s->ctx, s->when, condition);
    s->regimes |= (when != s->when) << regime;
    s->when = when;
}

Config config_for_other_sizes(const Scheduler *s, Config config)
{
    static const char *const switches[] = {
        [IF_SHORT] = "short", [IF_DIVISIBLE] = "digits", [IF_KEPT] = "keep"};
    Regime first = IF_SHORT;
    while (first < IF_KEPT && !(s->regimes >> first & 1))
        first++;
    return config_with(s->ctx, config, switches[first], 0);
}

bool has_vectors(const Scheduler *s)
{
    return machine_processor(s->machine)->vector_bits > 0;
}

int64_t power_of_two_above(int64_t count)
{
    int64_t power = 1;
    while (power < count && power < INT32_MAX)
        power *= 2;
    return power;
}

int64_t smaller_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int64_t round_up(int64_t count, int64_t step)
{
    return (count + step - 1) / step * step;
}

/* The lanes that make the narrowest tensor's accesses 16 bytes. */
static int lanes_in_16_bytes(Context *ctx, Block body)
{
    Accesses accesses = block_accesses(ctx, body);
    Exprs loads = all_accesses(ctx, accesses);
    int bytes = 8;
    EACH (load, loads)
        bytes = (int)smaller_of(bytes, type_info[(*load)->stored].bytes);
    return (int)smaller_of(16 / bytes, 8);
}

/* A section of a C file takes the widest vector that it has within the setting. */
int choose_width(Scheduler *s, Block body)
{
    if (s->is_gpu) {
        int wide = lanes_in_16_bytes(s->ctx, body);
        return (int)CHOOSE(s, "width", wide, wide / 2, 1);
    }
    const Processor *processor = machine_processor(s->machine);
    const int *widths = processor->widths;
    int64_t width =
        CHOOSE(s, "width", widths[0], widths[1] ? widths[1] : -1, widths[2] ? widths[2] : -1);
    while (processor->has_fixed_widths && *widths > width)
        widths++;
    return processor->has_fixed_widths ? *widths : (int)width;
}

/* For work that is all arithmetic, where a C section's widest vector always wins. */
int choose_vector_width(Scheduler *s, Block body)
{
    bool was_idle = s->is_idle;
    s->is_idle |= machine_processor(s->machine)->has_fixed_widths;
    int width = choose_width(s, body);
    s->is_idle = was_idle;
    return width;
}

int choose_workers(Scheduler *s)
{
    int64_t most = s->machine->max_workers;
    int64_t usual = smaller_of(256, power_of_two_above(most + 1) / 2);
    int64_t workers = CHOOSE(s, "block", usual, usual / 2,
                             2 * usual <= most ? 2 * usual : usual / 4 + (usual < 4));
    if (workers > most || (workers & (workers - 1)))
        fail(s->ctx, NOWHERE,
             "block=%" PRId64 " is not allowed on %s: it must be a power of two up to %" PRId64,
             workers, target_names[s->machine->target], most);
    return (int)workers;
}
