/* A Gaussian process over the logarithm of a variant's time. It is a sum with a term for each
 * launch, which is 0 at that launch's defaults and may be as large as the launch's share of the
 * call allows. So what one variant shows of a launch holds for all that have those settings there.
 *
 * Before anything is timed, it ranks variants by the cost model alone. The next to try are always
 * those that could plausibly be fastest. */
#include "tune/guide.h"

#include <math.h>
#include <stdlib.h>

/* The model's cost grows with the square of the first and with the second. */
enum { MOST_OBSERVED = 160, MOST_CANDIDATES = 1500 };

/* These are logarithms of ratios of times. */
static const double NOISE = 0.02;   /* of a measurement */
static const double SWAY = 0.15;    /* that a launch's settings have over it */
static const double HOPELESS = 0.3; /* anything further behind the best counts as only this far */

static const double DARING = 1.5;     /* in standard deviations */
static const double CARRY_OVER = 0.5; /* of a launch's term, to a variant with other launches */
static const double LEAST_SHARE = 0.05;

/* What is expected of changing a setting: how far that moves a variant, and what it costs, for each
 * doubling or halving. The defaults are usually right, so most changes cost a little. */
typedef struct Effect {
    const char *setting;
    double reach, cost;
} Effect;

static const Effect effects[] = {
    {"width", 0.8, 0.12},
    {"block", 0.1, 0},
    {"prefetch", 0.3, 0},
    {NULL, 0.5, 0.01},
};

static const Effect *effect_of(const Departure *departure)
{
    const Effect *effect = effects;
    while (effect->setting && !same_text(effect->setting, departure->setting))
        effect++;
    return effect;
}

/* A departure, in numbers. */
typedef struct Move {
    int knob, launch; /* launch 0 stands for the settings that shape the graph */
    double place;     /* in doublings from the default */
    double reach, share;
} Move;

typedef struct Subject {
    Variant *variant;
    LIST(Move) moves;
    double mean, variance;
    bool is_taken;
} Subject;

typedef struct Model {
    LIST(Subject) subjects;
    Map numbers;            /* of the names of knobs and launches */
    LIST(double *) factors; /* the prior's covariance less their products is the posterior's */
} Model;

static int number_of(Context *ctx, Model *model, const char *name)
{
    int *number = name ? map_get_named(&model->numbers, name) : &(int){0};
    if (!number) {
        number = duplicate(ctx, &(int){model->numbers.count + 1}, sizeof *number);
        map_put_named(ctx, &model->numbers, name, number);
    }
    return *number;
}

/* A switch from 0 counts as one doubling. */
static double doublings(int64_t value)
{
    return value > 0 ? log2((double)value) : -1;
}

/* Any change counts for much, and a large one for a little more. */
static double step(double from, double to)
{
    return from == to ? 0 : 0.6 + 0.4 * fmin(fabs(from - to), 3);
}

static const Move *find_move(const Subject *subject, int knob)
{
    EACH (move, subject->moves)
        if (move->knob == knob)
            return move;
    return NULL;
}

/* How alike two variants are in one launch, and each to the default, from 0 to 1. */
typedef struct Likeness {
    double both, first, second;
} Likeness;

static Likeness likeness(const Subject *a, const Subject *b, int launch)
{
    Likeness far = {0};
    EACH (move, a->moves) {
        if (move->launch != launch)
            continue;
        const Move *other = find_move(b, move->knob);
        far.first += move->reach * step(0, move->place);
        far.both += move->reach * step(move->place, other ? other->place : 0);
    }
    EACH (move, b->moves) {
        double distance = move->launch == launch ? move->reach * step(0, move->place) : 0;
        far.second += distance;
        far.both += distance > 0 && !find_move(a, move->knob) ? distance : 0;
    }
    return (Likeness){exp(-far.both), exp(-far.first), exp(-far.second)};
}

/* The covariance of two differences from the default. */
static double beyond_default(Likeness like)
{
    return like.both - like.first - like.second + 1;
}

static const Move *first_in_launch(const Subject *subject, int launch)
{
    EACH (move, subject->moves)
        if (move->launch == launch)
            return move;
    return NULL;
}

/* The 1 is for the default's own time, which is in doubt too. */
static double prior_covariance(const Subject *a, const Subject *b)
{
    Likeness graph = likeness(a, b, 0);
    double launches = 0;
    EACH (move, a->moves) {
        const Move *other = first_in_launch(b, move->launch);
        if (move->launch && other && move == first_in_launch(a, move->launch))
            launches += move->share * other->share * beyond_default(likeness(a, b, move->launch));
    }
    double kept = CARRY_OVER + (1 - CARRY_OVER) * graph.both;
    return SWAY * SWAY * (1 + beyond_default(graph) + kept * launches);
}

static void add_subject(Context *ctx, Model *model, Variant *variant, Departures departures)
{
    Subject subject = {variant, .is_taken = !variant || variant_is_tried(variant)};
    EACH (departure, departures) {
        const Effect *effect = effect_of(departure);
        Move move = {number_of(ctx, model, departure->name),
                     number_of(ctx, model, departure->launch),
                     doublings(departure->value) - doublings(departure->usual), effect->reach,
                     fmax(departure->share, LEAST_SHARE)};
        subject.mean += move.share * effect->cost * fabs(move.place);
        PUSH(ctx, subject.moves, move);
    }
    subject.variance = prior_covariance(&subject, &subject);
    PUSH(ctx, model->subjects, subject);
}

/* One step of a Cholesky factorisation: conditions every prediction on one more result. */
static void observe(Context *ctx, Model *model, int seen, double result)
{
    Subject *subjects = model->subjects.items;
    int count = model->subjects.count;
    double scale = sqrt(subjects[seen].variance + NOISE * NOISE);
    double surprise = (result - subjects[seen].mean) / scale;
    double *factor = NEW_ARRAY(ctx, double, count);
    for (int i = 0; i < count; i++)
        factor[i] = prior_covariance(&subjects[seen], &subjects[i]);
    EACH (earlier, model->factors)
        for (int i = 0; i < count; i++)
            factor[i] -= (*earlier)[seen] * (*earlier)[i];
    for (int i = 0; i < count; i++) {
        factor[i] /= scale;
        subjects[i].mean += factor[i] * surprise;
        subjects[i].variance = fmax(0, subjects[i].variance - factor[i] * factor[i]);
    }
    PUSH(ctx, model->factors, factor);
}

static double cost_of(const Variant *variant)
{
    return variant->status == STATUS_OK ? log(variant->score) : INFINITY;
}

static int compare_costs(const void *first, const void *second)
{
    double a = cost_of(*(Variant *const *)first), b = cost_of(*(Variant *const *)second);
    return (a > b) - (a < b);
}

/* The first subjects are the fastest that were tried. */
static Model model_of_tried(Context *ctx, Variants variants)
{
    Variants tried = {0};
    EACH (variant, variants)
        if (variant_is_tried(*variant))
            PUSH(ctx, tried, *variant);
    SORT(tried, compare_costs);
    Model model = {{NEW_ARRAY(ctx, Subject, MOST_OBSERVED), 0, MOST_OBSERVED}};
    for (int i = 0; i < tried.count && i < MOST_OBSERVED; i++)
        add_subject(ctx, &model, tried.items[i], tried.items[i]->departures);
    return model;
}

/* Times count from the default's, or else from the best. */
static void observe_tried(Context *ctx, Model *model, int count)
{
    double best = count ? cost_of(model->subjects.items[0].variant) : 0;
    best = isfinite(best) ? best : 0;
    double origin = best;
    for (int i = 0; i < count; i++)
        if (model->subjects.items[i].variant->is_default)
            origin = fmin(cost_of(model->subjects.items[i].variant), best + HOPELESS);
    for (int i = 0; i < count; i++)
        observe(ctx, model, i,
                fmin(cost_of(model->subjects.items[i].variant), best + HOPELESS) - origin);
}

static int most_promising(const Model *model)
{
    int best = -1;
    double least = INFINITY;
    for (int i = 0; i < model->subjects.count; i++) {
        const Subject *subject = &model->subjects.items[i];
        double hope = subject->mean - DARING * sqrt(subject->variance);
        if (!subject->is_taken && hope < least) {
            best = i;
            least = hope;
        }
    }
    return best;
}

/* Believing the prediction makes its neighbours less uncertain, and so less attractive. */
static void take(Context *ctx, Model *model, int subject)
{
    model->subjects.items[subject].is_taken = true;
    observe(ctx, model, subject, model->subjects.items[subject].mean);
}

typedef struct Suggestion {
    Context *lasting;
    Variants variants, *chosen;
    int count;
} Suggestion;

/* Where there are too many, the candidates are the latest, which lie near the latest leaders. */
static void suggest(Context *ctx, void *data)
{
    Suggestion *suggestion = data;
    Variants *chosen = suggestion->chosen;
    Model model = model_of_tried(ctx, suggestion->variants);
    int tried = model.subjects.count, given = chosen->count;
    Map is_chosen = {0};
    EACH (variant, *chosen) {
        add_subject(ctx, &model, *variant, (*variant)->departures);
        map_add(ctx, &is_chosen, *variant);
    }
    Variants untried = {0};
    EACH (variant, suggestion->variants)
        if (!variant_is_tried(*variant) && !map_get(&is_chosen, *variant))
            PUSH(ctx, untried, *variant);
    EACH (variant, untried)
        if (untried.items + untried.count - variant <= MOST_CANDIDATES)
            add_subject(ctx, &model, *variant, (*variant)->departures);
    observe_tried(ctx, &model, tried);
    for (int i = 0; i < given; i++)
        take(ctx, &model, tried + i);
    for (int next; chosen->count < suggestion->count && (next = most_promising(&model)) >= 0;) {
        PUSH(suggestion->lasting, *chosen, model.subjects.items[next].variant);
        take(ctx, &model, next);
    }
}

void guide_suggest(Context *ctx, Variants variants, Variants *chosen, int count)
{
    if (chosen->count < count)
        context_scoped(ctx, suggest, &(Suggestion){ctx, variants, chosen, count});
}

const Departure *guide_chief_departure(Context *ctx, Variants variants, const Variant *variant)
{
    Model model = model_of_tried(ctx, variants);
    int tried = model.subjects.count, chief = 0;
    EACH (left_out, variant->departures) {
        Departures rest = {0};
        EACH (departure, variant->departures)
            if (departure != left_out)
                PUSH(ctx, rest, *departure);
        add_subject(ctx, &model, NULL, rest);
    }
    observe_tried(ctx, &model, tried);
    for (int i = 0; i < variant->departures.count; i++)
        if (model.subjects.items[tried + i].mean > model.subjects.items[tried + chief].mean)
            chief = i;
    return variant->departures.count ? &variant->departures.items[chief] : NULL;
}
