/* What users do to a kernel besides writing it: bind its sizes, transform it, and call it. */
#include "random_cases.h"

#include <math.h>

#include "base/text.h"

enum { RUNS = 6, MOST_WORK = 40000 };

/* Around the widths of vectors and tiles. */
static const int64_t lengths[] = {0,  1,  2,  3,  4,  5,  7,   8,   9,   15,  16,  17,   31,
                                  33, 48, 50, 64, 65, 72, 100, 129, 136, 257, 384, 1030, 5000};

Platform emulated_platform(Context *ctx, const char *name, const Emulator *emulator, Isa isa,
                           unsigned lacks)
{
    Device *device = duplicate(ctx, device_pick(ctx, TARGET_C, NULL), sizeof *device);
    device->machine = machine_default(TARGET_C, isa);
    device->machine.lacks = lacks;
    return (Platform){name, device, emulator};
}

static double work_at(const Invention *invention, Config sizes)
{
    double most = 0;
    EACH (nesting, invention->nestings) {
        double points = 1;
        for (int axis = 0; axis < AXES; axis++)
            points *= pow((double)config_get(sizes, axis_names[axis], 0) + 1, nesting->loops[axis]);
        most = fmax(most, points);
    }
    return most;
}

/* The axes that are not `fixed` get one of the first `reach` lengths, or shorter if need be. */
static Config choose_axes(Context *ctx, Random *random, const Invention *invention, Config fixed,
                          double reach)
{
    for (;; reach *= 0.99) {
        Config sizes = fixed;
        for (int axis = 0; axis < AXES; axis++) {
            int64_t length = lengths[random_below(random, (int64_t)reach + 1) % COUNT_OF(lengths)];
            sizes = config_with(ctx, sizes, axis_names[axis],
                                config_get(fixed, axis_names[axis], length));
        }
        if (work_at(invention, sizes) <= MOST_WORK || reach < 3)
            return sizes;
    }
}

/* Gives the sizes that are now constant. */
static Config bind_sizes(Context *ctx, Random *random, Invention *invention)
{
    Config fixed = invention->constants;
    Config sizes = choose_axes(ctx, random, invention, fixed, COUNT_OF(lengths));
    int64_t share = random_below(random, 2) ? 0 : 1 + random_below(random, 3);
    EACH (size, sizes) {
        if (config_get(fixed, size->name, -1) >= 0 || random_below(random, 3) >= share)
            continue;
        fixed = config_with(ctx, fixed, size->name, size->value);
        PUSH(ctx, invention->bindings,
             (Binding){size->name, format_text(ctx, "%d", (int)size->value)});
    }
    return fixed;
}

static Run choose_run(Context *ctx, Random *random, const Invention *invention, Config fixed,
                      int number)
{
    static const Guard guards[] = {GUARD_PAGE_AFTER, GUARD_PAGE_BEFORE, GUARD_PAGE_AFTER,
                                   GUARD_BYTES};
    /* Small sizes come first, so that the failure shown is a small one. */
    double reach = COUNT_OF(lengths) * (number + 1.0) / (RUNS - 1);
    Run run = {choose_axes(ctx, random, invention, fixed, reach)};
    run.sizes = config_with(ctx, run.sizes, "stride", random_below(random, 24) - 3);
    run.setup = (Setup){.poison = true, .fill = number % 2 ? FILL_SPECIAL : FILL_PLAIN};
    run.setup.guard = guards[random_below(random, COUNT_OF(guards))];
    run.setup.misalign = (int)random_below(random, 3);
    run.setup.seed = random_next(random);
    run.threads = 1 + (int)random_below(random, 3);
    return run;
}

static Invention invent_any(Context *ctx, Random *random)
{
    static const struct {
        Invention (*invent)(Context *, Random *);
        int percent;
    } families[] = {{invent, 37},       {invent_forms, 25},   {invent_integers, 18},
                    {invent_narrow, 8}, {invent_stencils, 6}, {invent_products, 6}};
    int family = 0;
    for (int64_t left = random_below(random, 100); left >= families[family].percent;)
        left -= families[family++].percent;
    return families[family].invent(ctx, random);
}

RandomCase random_case(Context *ctx, uint64_t seed)
{
    Random random = {seed};
    RandomCase test = {seed, invent_any(ctx, &random)};
    Config fixed = bind_sizes(ctx, &random, &test.invention);
    while (test.transforms.count < 2 && random_below(&random, 4) == 0)
        PUSH(ctx, test.transforms,
             (Transform){(TransformKind)random_below(&random, TRANSFORM_COUNT)});
    test.variant = random_below(&random, 3) ? random_next(&random) : 0;
    for (int i = 0; i < RUNS; i++) {
        Run run = choose_run(ctx, &random, &test.invention, fixed, i);
        PUSH(ctx, test.runs, run);
    }
    if (random_below(&random, 5) < 2)
        test.packed = 1 + (random_below(&random, 3) == 0);
    return test;
}

Request case_request(Context *ctx, const RandomCase *test)
{
    Request request = invention_request(ctx, &test->invention);
    Declareds parameters = request_parameters(ctx, &request);
    request.transforms = test->transforms;
    request.shapes = (Shapes){0};
    EACH (shape, test->invention.shapes)
        EACH (parameter, parameters)
            if (same_text(parameter->name, shape->operand))
                PUSH(ctx, request.shapes, *shape);
    request.bindings = (Bindings){0};
    EACH (binding, test->invention.bindings)
        if (request_can_bind(ctx, &request, binding->name))
            PUSH(ctx, request.bindings, *binding);
    return request;
}

const char *case_text(Context *ctx, const Platform *platform, const RandomCase *test)
{
    Request request = case_request(ctx, test);
    Text text = {ctx};
    text_format(&text, "seed %llu on %s\n  kiln run -e '%s'", (unsigned long long)test->seed,
                platform->name, test->invention.source);
    EACH (binding, request.bindings)
        text_format(&text, " -D %s=%s", binding->name, binding->value);
    EACH (shape, request.shapes)
        text_format(&text, " --shape %s=%s", shape->operand, join_names(ctx, shape->dims, ","));
    EACH (transform, test->transforms)
        text_format(&text, " --%s", transform_names[transform->kind]);
    if (test->config.count)
        text_format(&text, " --config %s", config_text(ctx, test->config));
    text_add(&text, platform->device->lends ? " --team" : "");
    if (test->packed)
        text_format(&text, "\n  with --pack for the last %d of the inputs of products, if any",
                    test->packed);
    const Run *run = test->runs.items;
    text_format(&text, "\n  at %s, on %s data and %d thread%s", config_text(ctx, run->sizes),
                run->setup.fill == FILL_PLAIN ? "plain" : "special", run->threads,
                run->threads == 1 ? "" : "s");
    return text_string(&text);
}
