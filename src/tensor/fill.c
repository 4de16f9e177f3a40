/* Made-up contents for tensors. How the kernel uses an integer tensor decides what suits it. */
#include "tensor/fill.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "ir/access.h"
#include "tensor/parts.h"

enum { SMALL_INTEGER = 100, FEW_ITERATIONS = 12 };

typedef struct Recipe {
    Type type;
    int64_t low, high; /* of plain integers */
    bool counts;       /* the integers may say how long a loop runs, so they must stay small */
    int64_t rarity;    /* one element in this many is special; 0 for none */
} Recipe;

/* Whether a loop's length depends on data: in a function, any loop's may. */
static bool loops_on_data(Block block, bool is_function)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        if (is_function && (stmt->kind == STMT_FOR || stmt->kind == STMT_WHILE))
            return true;
        EACH (range, stmt->ranges)
            if (range->end->reads)
                return true;
        if (loops_on_data(stmt->body, is_function) || loops_on_data(stmt->otherwise, is_function))
            return true;
    }
    return false;
}

static int64_t largest_dimension(const Arguments *arguments)
{
    int64_t largest = 1;
    EACH_ARGUMENT (argument, arguments)
        for (int d = 0; argument->tensor && d < argument->tensor->rank; d++)
            largest = argument->buffer.dims[d] > largest ? argument->buffer.dims[d] : largest;
    return largest;
}

/* The shortest dimension that `tensor` subscripts, or 0. Those of locals do not count, nor does a
 * table's where any value is in range, as in LEVELS[q & 15]. */
static int64_t subscripted_dimension(Context *ctx, const Arguments *arguments, Exprs nodes,
                                     const Tensor *tensor)
{
    int64_t shortest = 0;
    EACH (node, nodes) {
        const Expr *load = *node;
        for (int d = 0; load->op == OP_LOAD && d < load->count; d++) {
            bool is_checked = load->detail >> d & 1;
            if (load->tensor->role == ROLE_LOCAL || (load->tensor->values && !is_checked) ||
                !touches(expr_find(ctx, load->args[d], OP_LOAD), tensor))
                continue;
            int64_t dim = arguments_evaluate(arguments, load->tensor->dims[d]).integer;
            shortest = !shortest || dim < shortest ? dim : shortest;
        }
    }
    return shortest;
}

static void choose_integers(Context *ctx, const Arguments *arguments, const Tensor *tensor,
                            Recipe *recipe)
{
    Exprs nodes = block_collect_deep(ctx, arguments->kernel->body);
    bool has_loaded_range = loops_on_data(arguments->kernel->body, false), calls_loop = false;
    EACH (node, nodes) {
        has_loaded_range |= (*node)->op == OP_REDUCE && (*node)->args[2]->reads;
        calls_loop |= (*node)->op == OP_CALL && loops_on_data((*node)->function->body, true);
    }
    int64_t dimension = subscripted_dimension(ctx, arguments, nodes, tensor);
    recipe->counts = has_loaded_range || calls_loop;
    if (dimension > 0) {
        recipe->high = dimension - 1;
    } else if (recipe->counts) {
        recipe->high = has_loaded_range ? largest_dimension(arguments) : FEW_ITERATIONS;
    } else if (tensor->field && type_info[tensor->type].bytes == 1) {
        /* A struct's bytes hold packed fields, of which every bit counts. */
        recipe->low = type_lowest(tensor->type).integer;
        recipe->high = type_highest(tensor->type).integer;
    } else {
        recipe->high = SMALL_INTEGER;
        recipe->low = type_info[tensor->type].is_signed ? -SMALL_INTEGER : 0;
    }
    if ((uint64_t)recipe->high > type_highest(tensor->type).bits)
        recipe->high = type_highest(tensor->type).integer;
}

static Value special_integer(const Recipe *recipe, Random *random)
{
    const Value values[] = {
        {.integer = 0},
        {.integer = recipe->high + 1},
        {.integer = type_info[recipe->type].is_signed ? -1 : 1},
        type_lowest(recipe->type),
        type_highest(recipe->type),
    };
    /* The greatest would make an endless range as its end, and the least as its start. */
    return values[random_below(random, COUNT_OF(values) - (recipe->counts ? 2 : 0))];
}

static Value special_float(Type type, Random *random)
{
    const TypeInfo *info = &type_info[type];
    const double magnitudes[] = {
        0,
        1,
        0.5,
        INFINITY,
        NAN,
        info->largest,
        value_decode(1, type).real,
        value_decode(UINT64_C(1) << info->fraction_bits, type).real,
        ldexp(1 + random_unit(random), (int)random_below(random, 41) - 20),
        100 * random_unit(random),
    };
    double magnitude = magnitudes[random_below(random, COUNT_OF(magnitudes))];
    return (Value){.real = random_below(random, 2) ? magnitude : -magnitude};
}

static Value make_up(const Recipe *recipe, Random *random)
{
    bool is_special = recipe->rarity && random_below(random, recipe->rarity) == 0;
    if (recipe->type == TYPE_BOOL)
        return (Value){.integer = random_below(random, 2)};
    if (type_is_float(recipe->type))
        return is_special ? special_float(recipe->type, random)
                          : (Value){.real = 4 * random_unit(random) - 2};
    if (is_special)
        return special_integer(recipe, random);
    return (Value){.integer = recipe->low + random_below(random, recipe->high - recipe->low + 1)};
}

/* A NaN in every row would hide whatever else is wrong with a reduction. */
static int64_t special_rarity(Context *ctx, const Arguments *arguments)
{
    Exprs nodes = block_collect_deep(ctx, arguments->kernel->body);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE)
            return 4 + largest_dimension(arguments);
    return 4;
}

static void fill_part(Context *ctx, const Arguments *arguments, const Argument *argument,
                      Setup setup)
{
    const Tensor *tensor = argument->tensor;
    const Buffer *buffer = &argument->buffer;
    Recipe recipe = {tensor->type};
    if (type_is_integer(tensor->type))
        choose_integers(ctx, arguments, tensor, &recipe);
    if (setup.fill == FILL_SPECIAL)
        recipe.rarity = special_rarity(ctx, arguments);

    Random random = {hash_bytes(HASH_SEED ^ setup.seed, tensor->name, strlen(tensor->name))};
    int64_t count = shape_count(tensor->rank, buffer->dims), subscripts[MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++, shape_step(tensor->rank, buffer->dims, subscripts))
        element_set(buffer->data, tensor->type, buffer_offset(buffer, tensor->rank, subscripts),
                    make_up(&recipe, &random));
}

void fill_made_up(Context *ctx, const Arguments *arguments, const Argument *argument, Setup setup)
{
    Parts parts = argument_parts(ctx, argument);
    EACH (part, parts)
        fill_part(ctx, arguments, part, setup);
}
