/* Random but valid statements, kernels and functions. */
#include "inventor.h"

#include <string.h>

const char *const axis_names[AXES] = {"M", "N", "K"};

/* Values may call this. Lanes leave its loop at different times. */
static const char helper[] = "fn halve(x) { y = x + 0; for k < 4 { if abs(y) < 0.25 { return y }; "
                             "y = y * 0.5 }; return -y }; ";

/* A load of `store`, reduced over the axes that have no index in scope. */
static const char *invent_use(Inventor *inventor, Store store, Kind kind)
{
    Context *ctx = inventor->ctx;
    Names opened = {0};
    const char *subscripts[MAX_DIMS];
    bool is_plain = true;
    for (int d = 0; d < store.rank; d++) {
        subscripts[d] = index_over(inventor, store.axes[d]);
        if (!subscripts[d] && inventor->depth < MAX_INDICES) {
            subscripts[d] = open_index(inventor, store.axes[d]);
            PUSH(ctx, opened, subscripts[d]);
        }
        is_plain &= subscripts[d] != NULL;
        subscripts[d] = subscripts[d] ? subscripts[d] : "0";
    }
    const char *use = opened.count || !is_plain ? store_element(inventor, &store, subscripts)
                                                : load_old(inventor, store);
    if (opened.count)
        use = format_text(ctx, "sum(%s: %s)", join_names(ctx, opened, ", "), use);
    inventor->depth -= opened.count;
    if (kind == store.kind && (kind == KIND_FLOAT || opened.count == 0))
        return use;
    return format_text(ctx, "%s(%s)", type_name(type_of_kind(inventor, kind)), use);
}

/* Mostly in the order of the axes, as real kernels are, so that statements can fuse. */
static Store invent_target(Inventor *inventor, const char *prefix, const char **subscripts)
{
    static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 2, 2, 3};
    Store store = {fresh_name(inventor, prefix), any_kind(inventor), PICK(inventor, ranks)};
    inventor->depth = 0;
    for (int d = 0; d < store.rank; d++) {
        store.axes[d] = one_in(inventor, 5) ? roll(inventor, AXES) : d;
        subscripts[d] = open_index(inventor, store.axes[d]);
    }
    return store;
}

static void add_statement(Inventor *inventor, const char *target, const char *sign,
                          const char *value)
{
    PUSH(inventor->ctx, inventor->statements,
         format_text(inventor->ctx, "%s %s %s", target, sign, value));
}

/* `unused`, unless it has no name, is a temporary that the value must read. */
static const char *invent_right_side(Inventor *inventor, const Store *target, bool needs_ranges,
                                     Store unused)
{
    int budget = 1 + roll(inventor, 3);
    const char *value = needs_ranges ? invent_anchored(inventor, target->kind, target->rank, budget)
                                     : invent_value(inventor, target->kind, budget);
    return unused.name ? invent_combination(inventor, target->kind, value,
                                            invent_use(inventor, unused, target->kind))
                       : value;
}

static Store add_temporary(Inventor *inventor, Store unused)
{
    const char *subscripts[MAX_DIMS] = {0};
    Store store = invent_target(inventor, "t", subscripts);
    store.is_temporary = true;
    const char *binders[MAX_DIMS] = {subscripts[0], subscripts[1], subscripts[2]};
    if (store.rank == 2 && one_in(inventor, 10))
        binders[1] = format_text(inventor->ctx, "%s < minimum(%s + 1, %s)", subscripts[1],
                                 subscripts[0], inventor->sizes[store.axes[1]]);
    add_statement(inventor, store_element(inventor, &store, binders), "=",
                  invent_right_side(inventor, &store, true, unused));
    PUSH(inventor->ctx, inventor->readable, store);
    if (one_in(inventor, 8))
        add_statement(inventor, store_element(inventor, &store, subscripts), "=",
                      invent_combination(inventor, store.kind, load_old(inventor, store),
                                         invent_leaf(inventor, store.kind)));
    return store;
}

/* A subscript in place of index `d`, which may repeat its values. */
static const char *invent_scatter(Inventor *inventor, int d)
{
    if (one_in(inventor, 4))
        return format_text(inventor->ctx, "%s // 2", inventor->indices[d].name);
    int depth = inventor->depth;
    inventor->depth = d + 1;
    const char *subscript = load_subscript(inventor, 1);
    inventor->depth = depth;
    return subscript;
}

static void add_output(Inventor *inventor, Store unused)
{
    const char *subscripts[MAX_DIMS];
    Store store = invent_target(inventor, "y", subscripts);
    Role role = one_in(inventor, 3) ? ROLE_INOUT : ROLE_OUTPUT;
    bool scatters = store.rank > 0 && one_in(inventor, 5);
    declare_store(inventor, &store, type_of_kind(inventor, store.kind), role);
    if (role == ROLE_OUTPUT && scatters)
        add_statement(inventor, store_element(inventor, &store, subscripts), "=",
                      store.kind == KIND_BOOL ? "false" : "0");
    bool has_contents = role == ROLE_INOUT || scatters;
    if (has_contents)
        PUSH(inventor->ctx, inventor->readable, store);

    int d = store.rank ? roll(inventor, store.rank) : 0;
    if (scatters)
        subscripts[d] = invent_scatter(inventor, d);
    else if (store.rank > 0 && role == ROLE_INOUT && one_in(inventor, 5))
        subscripts[d] = format_text(inventor->ctx, "%s < %s - 2", subscripts[d],
                                    inventor->sizes[store.axes[d]]);
    const char *sign = has_contents && store.kind != KIND_BOOL && !one_in(inventor, 3) ? "+=" : "=";
    add_statement(inventor, store_element(inventor, &store, subscripts), sign,
                  invent_right_side(inventor, &store, scatters, unused));
    if (!has_contents)
        PUSH(inventor->ctx, inventor->readable, store);
}

/* An output whose last dimension is a few channels, each with a statement of its own. */
static void add_channels(Inventor *inventor, Store unused)
{
    Context *ctx = inventor->ctx;
    const char *subscripts[MAX_DIMS] = {0};
    Store store = invent_target(inventor, "y", subscripts);
    int channels = 2 + roll(inventor, 3);
    Text dims = {ctx}, place = {ctx};
    for (int d = 0; d < store.rank; d++) {
        text_format(&dims, "%s, ", inventor->sizes[store.axes[d]]);
        text_format(&place, "%s, ", subscripts[d]);
    }
    PUSH(ctx, inventor->outputs,
         format_text(ctx, "%s: %s[%s%d]", store.name, type_name(type_of_kind(inventor, store.kind)),
                     text_string(&dims), channels));
    for (int c = 0; c < channels; c++)
        add_statement(inventor, format_text(ctx, "%s[%s%d]", store.name, text_string(&place), c),
                      "=",
                      c ? invent_value(inventor, store.kind, 1)
                        : invent_right_side(inventor, &store, false, unused));
}

static Inventor inventor_new(Context *ctx, Random *random)
{
    static const Type integers[] = {TYPE_I32, TYPE_I32, TYPE_I64, TYPE_I64, TYPE_U32,
                                    TYPE_U64, TYPE_I8,  TYPE_U8,  TYPE_I16, TYPE_U16};
    static const int constants[] = {1, 2, 3, 3, 4, 5, 8, 12, 16, 17, 24, 32};
    Inventor inventor = {ctx, random};
    inventor.real = any_float(&inventor);
    inventor.integer = PICK(&inventor, integers);
    for (int axis = 0; axis < AXES; axis++) {
        inventor.sizes[axis] = axis_names[axis];
        if (!one_in(&inventor, 6))
            continue;
        Setting constant = {axis_names[axis], PICK(&inventor, constants)};
        PUSH(ctx, inventor.invention.constants, constant);
        inventor.sizes[axis] = format_text(ctx, "%d", (int)constant.value);
    }
    return inventor;
}

static Invention finish(Inventor *inventor, const char *definition)
{
    inventor->invention.source =
        format_text(inventor->ctx, "%s%s", strstr(definition, "halve") ? helper : "", definition);
    return inventor->invention;
}

static Invention invent_function(Context *ctx, Random *random)
{
    Inventor inventor = inventor_new(ctx, random);
    inventor.is_scalar = true;
    PUSH(ctx, inventor.invention.nestings, (Nesting){{1, 1, 1}});
    Kind kind = any_kind(&inventor);
    const char *first = invent_leaf(&inventor, kind);
    const char *value =
        invent_combination(&inventor, kind, first, invent_value(&inventor, kind, 3));
    return finish(&inventor, format_text(ctx, "fn invented(%s) = %s",
                                         join_names(ctx, inventor.params, ", "), value));
}

static Invention invent_kernel(Context *ctx, Random *random)
{
    Inventor inventor = inventor_new(ctx, random);
    for (int outputs = one_in(&inventor, 3) ? 2 : 1; outputs > 0; outputs--) {
        Store unused = {0};
        for (int temporaries = roll(&inventor, 3); temporaries > 0; temporaries--)
            unused = add_temporary(&inventor, unused);
        (one_in(&inventor, 12) ? add_channels : add_output)(&inventor, unused);
    }
    const char *outputs = join_names(ctx, inventor.outputs, ", ");
    return finish(&inventor, format_text(ctx, "kernel invented(%s)%s { %s }",
                                         join_names(ctx, inventor.params, ", "),
                                         *outputs ? format_text(ctx, " -> (%s)", outputs) : "",
                                         join_names(ctx, inventor.statements, "; ")));
}

Invention invent(Context *ctx, Random *random)
{
    int64_t family = random_below(random, 10);
    if (family == 0) {
        Inventor inventor = inventor_new(ctx, random);
        return finish(&inventor, invent_block_kernel(&inventor));
    }
    return family < 3 ? invent_function(ctx, random) : invent_kernel(ctx, random);
}

static Invention with_named_sizes(Context *ctx, Random *random, const char *(*kernel)(Inventor *))
{
    Inventor inventor = inventor_new(ctx, random);
    inventor.invention.constants = (Config){0};
    return finish(&inventor, kernel(&inventor));
}

Invention invent_forms(Context *ctx, Random *random)
{
    return with_named_sizes(ctx, random, invent_form_kernel);
}

Invention invent_integers(Context *ctx, Random *random)
{
    return with_named_sizes(ctx, random, invent_integer_kernel);
}

Request invention_request(Context *ctx, const Invention *invention)
{
    Source *source = NEW(ctx, Source);
    *source = (Source){"invented.kiln", invention->source, strlen(invention->source)};
    return (Request){module_load(ctx, source), "invented", .bindings = invention->bindings,
                     .shapes = invention->shapes};
}
