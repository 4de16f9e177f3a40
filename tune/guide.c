/* A Gaussian process over the knobs, which predicts each variant's time and says how unsure it is.
 * The next to try are those that could plausibly be fastest. */
#include "tune/guide.h"

#include <math.h>
#include <stdlib.h>

/* The model's cost grows with the square of this; the fastest are the ones kept. */
enum { MOST_OBSERVED = 256 };

static const double NOISE = 0.02;    /* the variance of a measurement; the prior's is 1 */
static const double DARING = 1.5;    /* in standard deviations */
static const double HOPELESS = 3;    /* times the best: anything slower counts as only this slow */
static const double KNOB_DECAY = 1;  /* similarity lost over a knob's whole range, as a logarithm */
static const double KNOB_STEP = 0.2; /* and by any change to it at all */

typedef struct Model {
    int count, knobs;
    double *places; /* of each variant on each knob, from 0 to 1 */
    double *mean, *variance;
    LIST(double *) factors; /* the prior's covariance less their products is the posterior's */
} Model;

static void place_on_knob(Model *model, Variants variants, int knob, const char *name)
{
    double low = INFINITY, high = -INFINITY;
    for (int i = 0; i < variants.count; i++) {
        double value = (double)config_get(variants.items[i]->config, name, 0);
        double place = model->places[i * model->knobs + knob] = asinh(value);
        low = fmin(low, place);
        high = fmax(high, place);
    }
    for (int i = 0; i < variants.count; i++) {
        double *place = &model->places[i * model->knobs + knob];
        *place = high > low ? (*place - low) / (high - low) : 0;
    }
}

/* Not every variant has every knob. */
static Config all_knobs(Context *ctx, Variants variants)
{
    Config knobs = {0};
    EACH (variant, variants)
        EACH (setting, (*variant)->config)
            if (!config_get(knobs, setting->name, 0))
                PUSH(ctx, knobs, (Setting){setting->name, 1});
    return knobs;
}

static Model model_new(Context *ctx, Variants variants)
{
    Config knobs = all_knobs(ctx, variants);
    Model model = {variants.count, knobs.count};
    model.places = NEW_ARRAY(ctx, double, (size_t)variants.count *(size_t)knobs.count);
    model.mean = NEW_ARRAY(ctx, double, variants.count);
    model.variance = NEW_ARRAY(ctx, double, variants.count);
    for (int i = 0; i < variants.count; i++)
        model.variance[i] = 1;
    for (int knob = 0; knob < knobs.count; knob++)
        place_on_knob(&model, variants, knob, knobs.items[knob].name);
    return model;
}

static double prior_covariance(const Model *model, int a, int b)
{
    double distance = 0;
    for (int knob = 0; knob < model->knobs; knob++) {
        double gap =
            fabs(model->places[a * model->knobs + knob] - model->places[b * model->knobs + knob]);
        distance += gap > 0 ? KNOB_STEP + KNOB_DECAY * gap : 0;
    }
    return exp(-distance);
}

/* One step of a Cholesky factorisation: conditions every prediction on one more result. */
static void observe(Context *ctx, Model *model, int seen, double result)
{
    double scale = sqrt(model->variance[seen] + NOISE);
    double surprise = (result - model->mean[seen]) / scale;
    double *factor = NEW_ARRAY(ctx, double, model->count);
    for (int i = 0; i < model->count; i++)
        factor[i] = prior_covariance(model, seen, i);
    EACH (earlier, model->factors)
        for (int i = 0; i < model->count; i++)
            factor[i] -= (*earlier)[seen] * (*earlier)[i];
    for (int i = 0; i < model->count; i++) {
        factor[i] /= scale;
        model->mean[i] += factor[i] * surprise;
        model->variance[i] = fmax(0, model->variance[i] - factor[i] * factor[i]);
    }
    PUSH(ctx, model->factors, factor);
}

typedef struct Result {
    int variant;
    double cost;
} Result;

typedef LIST(Result) Results;

static int compare_results(const void *first, const void *second)
{
    const Result *a = first, *b = second;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost) : a->variant - b->variant;
}

static bool is_tried(const Variant *variant)
{
    return variant->score > 0 || variant->status != STATUS_OK;
}

/* The logarithms of the times, fastest first, with mean 0 and variance 1. */
static Results standard_results(Context *ctx, Variants variants)
{
    Results results = {0};
    for (int i = 0; i < variants.count; i++) {
        const Variant *variant = variants.items[i];
        if (is_tried(variant))
            PUSH(ctx, results, (Result){i, variant->status ? INFINITY : log(variant->score)});
    }
    if (!results.count)
        return results;
    qsort(results.items, (size_t)results.count, sizeof(Result), compare_results);
    double best = isfinite(results.items[0].cost) ? results.items[0].cost : 0, mean = 0, square = 0;
    EACH (result, results) {
        result->cost = fmin(result->cost - best, log(HOPELESS));
        mean += result->cost / results.count;
    }
    EACH (result, results)
        square += (result->cost - mean) * (result->cost - mean) / results.count;
    EACH (result, results)
        result->cost = (result->cost - mean) / fmax(sqrt(square), 0.02);
    return results;
}

static int most_promising(const Model *model, const bool *is_taken)
{
    int best = -1;
    double least = INFINITY;
    for (int i = 0; i < model->count; i++) {
        double hope = model->mean[i] - DARING * sqrt(model->variance[i]);
        if (!is_taken[i] && hope < least) {
            best = i;
            least = hope;
        }
    }
    return best;
}

typedef struct Suggestion {
    Variants variants, chosen;
} Suggestion;

static void suggest(Context *ctx, void *data)
{
    Suggestion *suggestion = data;
    Variants variants = suggestion->variants, *chosen = &suggestion->chosen;
    Model model = model_new(ctx, variants);
    Results results = standard_results(ctx, variants);
    for (int i = 0; i < results.count && i < MOST_OBSERVED; i++)
        observe(ctx, &model, results.items[i].variant, results.items[i].cost);
    bool *is_taken = NEW_ARRAY(ctx, bool, variants.count);
    EACH (result, results)
        is_taken[result->variant] = true;
    for (int next;
         chosen->count < chosen->capacity && (next = most_promising(&model, is_taken)) >= 0;) {
        is_taken[next] = true;
        chosen->items[chosen->count++] = variants.items[next];
        /* Believing the prediction makes its neighbours less uncertain, and so less attractive. */
        observe(ctx, &model, next, model.mean[next]);
    }
}

Variants guide_suggest(Context *ctx, Variants variants, int count)
{
    Suggestion suggestion = {variants, {NEW_ARRAY(ctx, Variant *, count), 0, count}};
    if (variants.count)
        context_scoped(ctx, suggest, &suggestion);
    return suggestion.chosen;
}
