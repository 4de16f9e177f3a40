/* The settings that a configuration may hold, and reading them. */
#include "base/text.h"
#include "ir/sizes.h"
#include "schedule/choose/choose.h"

#include <inttypes.h>
#include <string.h>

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
    {"fill", 0, 1 << 14},
    {"chunk", 1, 1 << 16, true},
    {"columns", 16, 1 << 16, true},
    {"edge", 8, 512, true},
    {"pack", 0, 1},
    {"unpack", 0, 1},
    {"block_m", 1, 4096},
    {"block_n", 1, 4096},
    {"block_k", 1, 4096},
    {"tile_m", 1, 16},
    {"tile_n", 1, 8},
    {"tile_last", 0, 16},
    {"prefetch", 0, 1},
    {"matrix", 0, 1},
    {"stages", 1, 4},
    {"async", 0, 1},
    {"bulk", 0, 1},
    {"hold", 0, 1 << 16, true},
    {"subgroup", 0, 32, true},
    {"place", PLACE_INLINED, PLACE_LAUNCH},
    {"chain", 0, 4096},
    {"band", 1, 64},
    {"tables", 0, 1},
    {"host", 0, 1},
    {"levels", 0, 6},
    {"nest", 0, 1},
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
    const char *dot = strrchr(setting->name, '.');
    const char *name = dot ? dot + 1 : setting->name;
    Names known = {0};
    for (int i = 0; i < COUNT_OF(settings); i++) {
        const SettingInfo *info = &settings[i];
        PUSH(ctx, known, info->name);
        if (!same_text(info->name, name))
            continue;
        int64_t value = setting->value;
        if (value < info->least || value > info->most ||
            (info->is_power_of_two && (value & (value - 1))))
            fail(ctx, NOWHERE,
                 "%s=%" PRId64 " is not allowed: it must be %sfrom %" PRId64 " to %" PRId64,
                 info->name, value, info->is_power_of_two ? "a power of two " : "", info->least,
                 info->most);
        if (dot && same_text(name, "subgroup"))
            fail(ctx, NOWHERE, "%s is not allowed: subgroup is set for the whole kernel",
                 setting->name);
        return;
    }
    EACH (tune, kernel->tunes)
        PUSH(ctx, known, (*tune)->name);
    const char *nearest = nearest_name(name, known);
    const char *note = nearest ? format_text(ctx, "did you mean '%s'?", nearest)
                               : "kiln variants lists the configurations";
    fail_with_note(ctx, NOWHERE, note, "there is no setting named '%s'", name);
}

/* A known setting that this kernel or target has no use for is ignored, so that one configuration
 * can serve several. */
void check_settings(Context *ctx, const Kernel *kernel, Config config)
{
    EACH (setting, config)
        if (!check_tune(ctx, kernel, setting))
            check_setting(ctx, kernel, setting);
}

/* A stage is named after a tensor, which other settings may have inlined or fused away. */
void check_stages(const Chooser *c, const Kernel *kernel)
{
    Context *ctx = c->ctx;
    Names known = {0};
    EACH (setting, c->asked) {
        const char *dot = strrchr(setting->name, '.');
        if (!dot)
            continue;
        if (!known.count) {
            known = (Names){c->stages.items, c->stages.count, c->stages.count};
            Exprs writes = block_accesses(ctx, kernel->body).writes;
            EACH (write, writes)
                PUSH(ctx, known, (*write)->tensor->name);
        }
        const char *stage = copy_text(ctx, setting->name, (size_t)(dot - setting->name));
        if (!names_have(known, stage))
            fail_with_note(ctx, NOWHERE, "kiln show --stage schedule lists the stages",
                           "%s has no stage named '%s'%s", kernel->name, stage,
                           suggestion(ctx, stage, known));
    }
}

const char *qualified_name(Context *ctx, const Choice *choice)
{
    return choice->stage ? format_text(ctx, "%s.%s", choice->stage, choice->name) : choice->name;
}

Config chosen_config(const Chooser *c)
{
    const char *stage = NULL;
    bool has_several = false;
    EACH (choice, c->offered) {
        has_several |= stage && choice->stage && !same_text(stage, choice->stage);
        stage = choice->stage ? choice->stage : stage;
    }
    Config config = {0};
    EACH (choice, c->offered)
        PUSH(c->ctx, config,
             (Setting){has_several ? qualified_name(c->ctx, choice) : choice->name, choice->value});
    return config;
}

void note_stage(Chooser *c, const char *stage)
{
    if (!map_get_named(&c->stage_set, stage)) {
        map_put_named(c->ctx, &c->stage_set, stage, (void *)stage);
        PUSH(c->ctx, c->stages, stage);
    }
}

static const Choice *find_offered(const Chooser *c, const char *name)
{
    const int *number = map_get_named(&c->numbers, name);
    return number ? &c->offered.items[*number] : NULL;
}

/* A stage's own setting comes before a bare one. */
static int64_t asked_value(Chooser *c, const char *qualified, const char *name, int64_t fallback)
{
    if (!c->asked_values.count)
        for (int i = c->asked.count - 1; i >= 0; i--)
            map_put_named(c->ctx, &c->asked_values, c->asked.items[i].name,
                          &c->asked.items[i].value);
    const int64_t *value = map_get_named(&c->asked_values, qualified);
    value = value ? value : map_get_named(&c->asked_values, name);
    return value ? *value : fallback;
}

int64_t asked_setting(Chooser *c, const char *name, int64_t fallback)
{
    return asked_value(c, qualified_name(c->ctx, &(Choice){c->stage, name}), name, fallback);
}

/* Within a stage the first to ask decides what is on offer. A `tune` constant may take a setting's
 * name, and then its place. */
static Choice offer(Chooser *c, Choice choice, Integers values)
{
    Context *ctx = c->ctx;
    const char *qualified = qualified_name(ctx, &choice);
    const Choice *known = find_offered(c, choice.name);
    known = known ? known : find_offered(c, qualified);
    if (known)
        return *known;
    for (int i = 0; i < values.count; i++)
        if ((i == 0 || !choice.stage || (values.items[i] >= 0 && !c->is_idle)) &&
            !is_among(choice.values, values.items[i]))
            PUSH(ctx, choice.values, values.items[i]);
    choice.value = asked_value(c, qualified, choice.name, values.items[0]);
    map_put_named(ctx, &c->numbers, qualified, duplicate(ctx, &c->offered.count, sizeof(int)));
    PUSH(ctx, c->offered, choice);
    if (choice.stage)
        note_stage(c, choice.stage);
    return choice;
}

int64_t choose_for(Chooser *c, const char *stage, const char *name, const char *reason,
                   Integers values)
{
    return offer(c, (Choice){stage, name, reason, .shapes_graph = true}, values).value;
}

void keep_departures(Chooser *c, Choices earlier)
{
    EACH (choice, earlier)
        if (choice->value != choice->values.items[0])
            choose_for(c, choice->stage, choice->name, choice->reason,
                       (Integers){&choice->value, 1, 1});
}

/* A value that is only the first schedule's default says nothing about those for other sizes. */
static Choice follow(Chooser *c, Choice choice, int64_t usual)
{
    const char *qualified = qualified_name(c->ctx, &choice);
    const Choice *first = find_offered(c, qualified);
    bool is_usual = c->mode == MODE_DEFAULTS || (first && first->value == first->values.items[0]);
    choice.value = is_usual ? usual : asked_value(c, qualified, choice.name, usual);
    PUSH(c->ctx, choice.values, usual);
    return choice;
}

int64_t choose(Chooser *c, const char *name, const char *reason, const int64_t *values, int count)
{
    EACH (made, c->choices)
        if (same_text(made->name, name))
            return made->value;
    Choice choice = {c->stage, name, reason};
    bool is_new = c->mode == MODE_ADDS && !find_offered(c, qualified_name(c->ctx, &choice));
    choice = c->mode == MODE_OFFERS || is_new
                 ? offer(c, choice, (Integers){(int64_t *)values, count, count})
                 : follow(c, choice, values[0]);
    PUSH(c->ctx, c->choices, choice);
    return choice.value;
}

/* Whether the condition is sure to hold at the sizes being tuned for. It must only steer what is
 * offered, and never the code. */
bool holds_when_tuning(Chooser *c, Expr *condition)
{
    return expr_is_int(at_sizes(c->ctx, condition, c->sizes), true);
}

bool may_assume(const Chooser *c, Assumption assumption)
{
    return c->allowed & assumption;
}

void assume(Chooser *c, Assumption assumption, Expr *condition)
{
    Expr *assumed = index_also(c->ctx, c->assumed, condition);
    c->made |= assumed != c->assumed ? assumption : 0;
    c->assumed = assumed;
}
