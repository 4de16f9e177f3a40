/* check: before each statement, a search for the first indices at which it goes wrong.
 *
 * The search settles one index at a time: the least that has a fault anywhere under it. Only the
 * first of these steps does any work if there is none. A program of a grid keeps a record of its
 * own, and afterwards the same search finds the first program that has one. */
#include "transform/extent.h"
#include "transform/faults.h"
#include "transform/transform.h"

#include "base/template.h"
#include "base/text.h"

typedef struct Checker {
    Context *ctx;
    FaultFinder *finder;
    Kernel *kernel;
    Tensor *record;    /* the kernel's, or the program's */
    Ranges loops;      /* the grid's and those of `for`, around the statement */
    Block *out;        /* where statements go */
    Position position; /* of the statement at hand */
} Checker;

static Expr *record_field(Context *ctx, Tensor *record, Expr *field)
{
    return expr_load(ctx, record, &field, 0);
}

static Range all_fields(Context *ctx)
{
    return range_new(ctx, "field", expr_int(ctx, 0), expr_int(ctx, RECORD_LENGTH));
}

static void assign(const Checker *checker, const Range *range, Expr *target, Expr *value)
{
    Stmt stmt = {STMT_ASSIGN, checker->position, .target = target, .value = value};
    if (range)
        PUSH(checker->ctx, stmt.ranges, *range);
    block_add(checker->ctx, checker->out, stmt);
}

static Expr *keep(const Checker *checker, const char *name, Expr *value)
{
    Context *ctx = checker->ctx;
    Role role = checker->record->role == ROLE_LOCAL ? ROLE_LOCAL : ROLE_TEMPORARY;
    Expr *kept = expr_load(ctx, tensor_new(ctx, name, role, value->type, 0, NULL), NULL, 0);
    assign(checker, NULL, kept, value);
    return kept;
}

static void start_record(Checker *checker, const char *name, Role role)
{
    Context *ctx = checker->ctx;
    Range fields = all_fields(ctx);
    checker->record = tensor_new(ctx, name, role, TYPE_I64, 1, &fields.end);
    assign(checker, &fields, record_field(ctx, checker->record, expr_var(ctx, fields.index)),
           expr_int(ctx, 0));
}

/* ---- The search ---- */

/* Where nothing was found the indices are 0, which is in no empty range. */
static Expr *guard_load(Rewriter *rewriter, Expr *expr)
{
    if (expr->op != OP_LOAD)
        return expr;
    int checked = expr->detail;
    for (int d = 0; d < expr->count; d++)
        checked |= expr->args[d]->reads << d;
    return load_checked(rewriter->ctx, expr, checked);
}

typedef struct Finding {
    Expr *is_first; /* there is a fault, and the record is still empty */
    Exprs indices;  /* where; those settled so far */
} Finding;

static Rewriter at_finding(Context *ctx, Ranges ranges, const Finding *finding)
{
    Rewriter rewriter = {ctx, guard_load};
    for (int d = 0; d < finding->indices.count; d++)
        map_put(ctx, &rewriter.done, expr_var(ctx, ranges.items[d].index),
                finding->indices.items[d]);
    return rewriter;
}

/* The least value of the next index with a fault under it, or INT64_MAX. */
static Expr *least_index(Context *ctx, Ranges ranges, Expr *happens, const Finding *finding)
{
    Rewriter rewriter = at_finding(ctx, ranges, finding);
    Expr *zero = expr_int(ctx, 0), *none = expr_int(ctx, INT64_MAX);
    int next = finding->indices.count;
    Ranges own = {0};
    for (int d = next; d < ranges.count; d++) {
        const Range *range = &ranges.items[d];
        Expr *end = rewrite(&rewriter, range->end);
        if (d == next && next > 0)
            end = expr_select(ctx, finding->is_first, end, zero);
        PUSH(ctx, own, range_new(ctx, range->index->name, zero, end));
        map_put(ctx, &rewriter.done, expr_var(ctx, range->index),
                expr_var(ctx, own.items[d - next].index));
    }
    Expr *body = rewrite(&rewriter, happens);
    for (int d = own.count - 1; d >= 0; d--) {
        Range range = own.items[d];
        if (d == 0)
            body = expr_select(ctx, body, expr_var(ctx, range.index), none);
        body = expr_reduce(ctx, d ? REDUCE_ANY : REDUCE_MIN, range.index, zero, range.end, body);
    }
    return with_fresh_indices(ctx, body);
}

static Finding find_first(const Checker *checker, Ranges ranges, Expr *happens)
{
    Context *ctx = checker->ctx;
    Expr *zero = expr_int(ctx, 0);
    Expr *site = record_field(ctx, checker->record, expr_int(ctx, RECORD_SITE));
    Expr *is_empty = expr_binary(ctx, OP_EQ, site, zero);
    Finding finding = {0};
    if (!ranges.count)
        finding.is_first = keep(checker, "is_first", expr_and(ctx, is_empty, happens));
    EACH (range, ranges) {
        Expr *least = keep(checker, format_text(ctx, "first_%s", range->index->name),
                           least_index(ctx, ranges, happens, &finding));
        Expr *exists = expr_less(ctx, least, expr_int(ctx, INT64_MAX));
        if (!finding.is_first)
            finding.is_first = keep(checker, "is_first", expr_and(ctx, is_empty, exists));
        PUSH(ctx, finding.indices,
             keep(checker, format_text(ctx, "at_%s", range->index->name),
                  expr_select(ctx, exists, least, zero)));
    }
    return finding;
}

static void write_record(const Checker *checker, const Finding *finding, Range fields, Expr *value)
{
    Context *ctx = checker->ctx;
    Expr *target = record_field(ctx, checker->record, expr_var(ctx, fields.index));
    assign(checker, &fields, target, expr_select(ctx, finding->is_first, value, target));
}

/* ---- Statements ---- */

static CheckSite *add_site(const Checker *checker, CheckSite site)
{
    CheckSites *sites = &checker->kernel->sites;
    if (sites->count == MOST_SITES)
        fail(checker->ctx, checker->position, "a kernel is limited to %d checks", MOST_SITES);
    site.position = checker->position;
    PUSH(checker->ctx, *sites, site);
    return &sites->items[sites->count - 1];
}

/* An index's `start` is as the front end left it, but transformations replace indices and tensors.
 * Their names stay, and whatever the start loads, the range's end loads too. */
typedef struct Origin {
    Ranges outer;
    Exprs loads; /* of the end */
    bool is_lost;
} Origin;

static Expr *load_renewed(Context *ctx, Origin *origin, Expr *load)
{
    EACH (other, origin->loads) {
        int batches = (*other)->count - load->count;
        if (!same_text((*other)->tensor->name, load->tensor->name) || batches < 0)
            continue;
        Expr *subscripts[MAX_RANK];
        for (int d = 0; d < (*other)->count; d++)
            subscripts[d] = d < batches ? (*other)->args[d] : load->args[d - batches];
        return expr_load(ctx, (*other)->tensor, subscripts, (1 << (*other)->count) - 1);
    }
    origin->is_lost |= !load->tensor->values;
    return load;
}

static Expr *renew(Rewriter *rewriter, Expr *expr)
{
    Origin *origin = rewriter->data;
    if (expr->op == OP_LOAD)
        return load_renewed(rewriter->ctx, origin, expr);
    if (expr->op != OP_VAR || expr->var->kind != VAR_INDEX)
        return expr;
    for (int d = origin->outer.count - 1; d >= 0; d--)
        if (same_text(origin->outer.items[d].index->name, expr->var->name))
            return expr_var(rewriter->ctx, origin->outer.items[d].index);
    origin->is_lost = true;
    return expr;
}

/* The IR counts every index from 0. */
static Expr *index_as_written(Context *ctx, Ranges ranges, int d)
{
    Range range = ranges.items[d];
    Expr *index = expr_var(ctx, range.index);
    if (!range.index->start)
        return index;
    Origin origin = {{ranges.items, d, d}, expr_find(ctx, range.end, OP_LOAD)};
    Expr *start = expr_rewrite(ctx, range.index->start, renew, &origin);
    return origin.is_lost ? index : expr_add(ctx, index, start);
}

static void add_check(const Checker *checker, const Fault *fault)
{
    Context *ctx = checker->ctx;
    Finding finding = find_first(checker, fault->ranges, fault->happens);
    Rewriter there = at_finding(ctx, fault->ranges, &finding);
    CheckSite *site = add_site(checker, fault->site);
    Exprs values = {0};
    PUSH(ctx, values, expr_int(ctx, checker->kernel->sites.count));
    PUSH(ctx, values, with_fresh_indices(ctx, rewrite(&there, fault->value)));
    PUSH(ctx, values, fault->limit);
    Ranges all = ranges_joined(ctx, checker->loops, fault->ranges);
    for (int d = 0; d < all.count && values.count < RECORD_LENGTH; d++) {
        PUSH(ctx, site->indices, all.items[d].index->name);
        PUSH(ctx, values, with_fresh_indices(ctx, rewrite(&there, index_as_written(ctx, all, d))));
    }
    Range fields = all_fields(ctx);
    Expr *value = expr_int(ctx, 0);
    for (int field = values.count - 1; field >= 0; field--) {
        Expr *is_it = expr_binary(ctx, OP_EQ, expr_var(ctx, fields.index), expr_int(ctx, field));
        value = expr_select(ctx, is_it, values.items[field], value);
    }
    write_record(checker, &finding, fields, value);
}

static void add_checked(Checker checker, Block block);

/* The checker for the body of a loop or grid, which is to be `copy`. */
static Checker inside(const Checker *outer, Stmt *copy)
{
    Checker inner = *outer;
    copy->body = (Block){0};
    inner.out = &copy->body;
    inner.loops = ranges_joined(outer->ctx, outer->loops, copy->ranges);
    return inner;
}

static Tensor *program_records(Context *ctx, Ranges grid)
{
    Expr *dims[MAX_RANK + 1];
    for (int d = 0; d < grid.count; d++)
        dims[d] = expr_binary(ctx, OP_MAX, grid.items[d].end, expr_int(ctx, 0));
    dims[grid.count] = expr_int(ctx, RECORD_LENGTH);
    return tensor_new(ctx, "records", ROLE_TEMPORARY, TYPE_I64, grid.count + 1, dims);
}

static Expr *program_field(Context *ctx, Tensor *records, Ranges grid, Expr *field)
{
    Expr *subscripts[MAX_RANK];
    for (int d = 0; d < grid.count; d++)
        subscripts[d] = expr_var(ctx, grid.items[d].index);
    subscripts[grid.count] = field;
    return expr_load(ctx, records, subscripts, 0);
}

static void add_grid(const Checker *checker, const Stmt *original)
{
    Context *ctx = checker->ctx;
    Ranges grid = original->ranges;
    int sites = checker->kernel->sites.count;
    Stmt *copy = block_add(ctx, checker->out, *original);
    Checker program = inside(checker, copy);
    start_record(&program, "record", ROLE_LOCAL);
    add_checked(program, original->body);
    if (checker->kernel->sites.count == sites) {
        copy->body = original->body;
        return;
    }
    Tensor *records = program_records(ctx, grid);
    Range fields = all_fields(ctx);
    Expr *field = expr_var(ctx, fields.index);
    assign(&program, &fields, program_field(ctx, records, grid, field),
           record_field(ctx, program.record, field));

    Expr *site = program_field(ctx, records, grid, expr_int(ctx, RECORD_SITE));
    Finding finding = find_first(checker, grid, expr_binary(ctx, OP_NE, site, expr_int(ctx, 0)));
    Rewriter there = at_finding(ctx, grid, &finding);
    fields = all_fields(ctx);
    write_record(checker, &finding, fields,
                 rewrite(&there, program_field(ctx, records, grid, expr_var(ctx, fields.index))));
}

/* The catalogue's grids send their idle lanes past the ends of their own scratch. */
static bool is_catalogues_padding(const Checker *checker, const Fault *fault)
{
    const Source *source = checker->position.source;
    if (!source || checker->record->role != ROLE_LOCAL || !fault->is_in_scratch)
        return false;
    for (const Source *file = templates; file->name; file++)
        if (file->text == source->text)
            return true;
    return false;
}

static void add_checked(Checker checker, Block block)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        checker.position = stmt->position;
        Faults faults = statement_faults(checker.finder, stmt);
        EACH (fault, faults)
            if (!is_catalogues_padding(&checker, fault))
                add_check(&checker, fault);
        if (stmt->kind == STMT_GRID)
            add_grid(&checker, stmt);
        else if (stmt->kind == STMT_FOR)
            add_checked(inside(&checker, block_add(checker.ctx, checker.out, *stmt)), stmt->body);
        else if (stmt->kind != STMT_ASSERT)
            block_add(checker.ctx, checker.out, *stmt);
    }
}

static Expr *forget_overhang(Rewriter *rewriter, Expr *expr)
{
    int checked = expr->detail & ((1 << OVERHANG_SHIFT) - 1);
    return expr->op == OP_LOAD ? load_checked(rewriter->ctx, expr, checked) : expr;
}

Kernel *transform_check(Context *ctx, const Kernel *kernel)
{
    Kernel *result = duplicate(ctx, kernel, sizeof *kernel);
    Block body = {0};
    Checker checker = {ctx, &(FaultFinder){ctx}, result, .out = &body,
                       .position = kernel->position};
    start_record(&checker, "check", ROLE_OUTPUT);
    add_checked(checker, kernel->body);
    result->body = block_rewrite_accesses(&(Rewriter){ctx, forget_overhang}, body);
    result->record = checker.record;
    result->params = (Params){0};
    APPEND(ctx, result->params, kernel->params);
    PUSH(ctx, result->params, (Param){result->record});
    return result;
}

/* ---- Reading a record ---- */

static const char *values_text(Context *ctx, const CheckSite *site, const int64_t *record)
{
    Value value = {.integer = record[RECORD_VALUE]};
    if (type_is_float(site->type))
        value = value_decode(value.bits, site->type);
    const char *text = value_text(ctx, value, site->type);
    if (site->kind == SITE_SUBSCRIPT)
        return format_text(ctx, ": it is %s, in a dimension of %lld", text,
                           (long long)record[RECORD_LIMIT]);
    if (site->kind == SITE_ASSERTION && site->tensor)
        return format_text(ctx, "; '%s' holds %s", site->tensor, text);
    return site->tensor ? format_text(ctx, ", from '%s'", site->tensor) : "";
}

void check_verdict(Context *ctx, const Kernel *kernel, const int64_t *record)
{
    if (!record[RECORD_SITE])
        return;
    const CheckSite *site = &kernel->sites.items[record[RECORD_SITE] - 1];
    Text place = {ctx};
    for (int d = 0; d < site->indices.count; d++)
        text_format(&place, ", %s%s = %lld", d ? "" : "at ", site->indices.items[d],
                    (long long)record[RECORD_INDICES + d]);
    fail(ctx, site->position, "%s%s%s", site->text, values_text(ctx, site, record),
         text_string(&place));
}
