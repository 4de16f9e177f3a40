/* Expressions as text. In source, every conversion is written out, so that parsing it again needs
 * no promotion. */
#include "ir/print_expr.h"

#include <math.h>
#include <string.h>

/* A node of more operations than this is written only once in a statement, as `(part := ...)`.
 * Source has no such notation, so there it is a last resort. */
enum { LARGEST_REPEATED = 50, LARGEST_REPEATED_IN_SOURCE = 2000 };

typedef enum Level {
    LEVEL_ANY,
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARE,
    LEVEL_BIT_OR,
    LEVEL_BIT_XOR,
    LEVEL_BIT_AND,
    LEVEL_SHIFT,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_UNARY,
    LEVEL_ATOM
} Level;

/* In a pattern, $0 to $2 are the operands, $t the node's type, $s its stored type and $r the
 * unsigned integer of that size. An operator has a level, and its operands get parentheses. */
typedef struct Spelling {
    const char *pattern;
    Level level;
} Spelling;

static const Spelling spellings[OP_COUNT] = {
    [OP_ADD] = {"$0 + $1", LEVEL_SUM},
    [OP_SUB] = {"$0 - $1", LEVEL_SUM},
    [OP_MUL] = {"$0 * $1", LEVEL_PRODUCT},
    [OP_DIV] = {"$0 / $1", LEVEL_PRODUCT},
    [OP_FLOORDIV] = {"$0 // $1", LEVEL_PRODUCT},
    [OP_QUOT] = {"$0 // $1", LEVEL_PRODUCT},
    [OP_MOD] = {"$0 % $1", LEVEL_PRODUCT},
    [OP_REM] = {"$0 % $1", LEVEL_PRODUCT},
    [OP_SHL] = {"$0 << $1", LEVEL_SHIFT},
    [OP_SHR] = {"$0 >> $1", LEVEL_SHIFT},
    [OP_AND] = {"$0 & $1", LEVEL_BIT_AND},
    [OP_OR] = {"$0 | $1", LEVEL_BIT_OR},
    [OP_XOR] = {"$0 ^ $1", LEVEL_BIT_XOR},
    [OP_EQ] = {"$0 == $1", LEVEL_COMPARE},
    [OP_NE] = {"$0 != $1", LEVEL_COMPARE},
    [OP_LT] = {"$0 < $1", LEVEL_COMPARE},
    [OP_LE] = {"$0 <= $1", LEVEL_COMPARE},
    [OP_NEG] = {"-$0", LEVEL_UNARY},
    [OP_NOT] = {"~$0", LEVEL_UNARY},
    [OP_MIN] = {"minimum($0, $1)"},
    [OP_MAX] = {"maximum($0, $1)"},
    [OP_SELECT] = {"where($0, $1, $2)"},
    [OP_CONVERT] = {"$t($0)"},
    [OP_BITCAST] = {"bitcast($t, $0)"},
    [OP_ENCODE] = {"u32(bitcast($r, $s($0)))"},
    [OP_DECODE] = {"f32(bitcast($s, $r($0)))"},
};

static const Spelling logic_spellings[OP_COUNT] = {
    [OP_AND] = {"$0 and $1", LEVEL_AND},
    [OP_OR] = {"$0 or $1", LEVEL_OR},
    [OP_XOR] = {"$0 != $1", LEVEL_COMPARE},
    [OP_NOT] = {"not $0", LEVEL_NOT},
};

/* For the primitives that the language lacks. */
static const Spelling source_spellings[OP_COUNT] = {
    [OP_LESSER] = {"where(($0) < ($1), $0, $1)"},
    [OP_GREATER] = {"where(($0) > ($1), $0, $1)"},
    [OP_MAD] = {"fma($0, $1, $2)"},
    [OP_MULHI] = {"u32(u64($0) * u64($1) >> 32)"},
};

static void add(Writer *writer, const char *text)
{
    text_add(&writer->text, text);
}

const char *naming_get(Context *ctx, Naming *naming, const void *owner, const char *wanted)
{
    const char *name = map_get(&naming->names, owner);
    if (name)
        return name;
    name = vacant_name(ctx, wanted, "_", &naming->owners, NULL);
    map_put(ctx, &naming->names, owner, (void *)name);
    map_put_named(ctx, &naming->owners, name, (void *)owner);
    return name;
}

const char *writer_name(Writer *writer, const void *owner, const char *wanted)
{
    return naming_get(writer->ctx, &writer->values, owner, wanted);
}

void writer_release(Writer *writer, const void *owner)
{
    const char *name = map_get(&writer->values.names, owner);
    if (name)
        map_put_named(writer->ctx, &writer->values.owners, name, NULL);
    map_put(writer->ctx, &writer->values.names, owner, NULL);
}

/* As `nextafter` does. Other functions of a narrow type only see the value widened. */
static bool uses_stored_bits(Context *ctx, const Function *function)
{
    Exprs nodes = block_collect_deep(ctx, function->body);
    EACH (node, nodes)
        if ((*node)->op == OP_ENCODE || (*node)->op == OP_DECODE)
            return true;
    return false;
}

/* Whether calling its name with arguments of its parameters' types means the same. */
static bool is_called_by_name(Context *ctx, const Function *function)
{
    if (!function->is_library || function->part || function_is_private(function))
        return false;
    for (const char *at = function->suffix; *at; at += *at == '_') {
        size_t length = strcspn(at, "_");
        Type type;
        if (!type_from_name(copy_text(ctx, at, length), &type) ||
            type_info[type].kind == KIND_COMPLEX ||
            (type_is_narrow(type) && uses_stored_bits(ctx, function)))
            return false;
        at += length;
    }
    return true;
}

const char *writer_function_name(Writer *writer, const Function *function)
{
    Context *ctx = writer->ctx;
    if (is_called_by_name(ctx, function))
        return function->name;
    if (!map_get(&writer->callees.names, function))
        PUSH(ctx, writer->functions, function);
    const char *part = function->part ? format_text(ctx, "_%s", function->part) : "";
    return naming_get(ctx, &writer->callees, function,
                      format_text(ctx, "%s%s_%s", function->name, part, function->suffix));
}

static const char *literal(Writer *writer, const Expr *constant)
{
    if (constant->type == TYPE_I64 && constant->value.integer == INT64_MIN)
        return "(-0x7fffffffffffffff - 1)";
    const char *text = value_text(writer->ctx, constant->value, constant->type);
    if (!map_get_named(&writer->values.owners, text + (*text == '-')))
        return text;

    /* A parameter hides the word. */
    if (constant->type == TYPE_BOOL)
        return constant->value.integer ? "(0 < 1)" : "(1 < 0)";
    double real = constant->value.real;
    return isnan(real) ? "(0.0 / 0.0)" : real < 0 ? "(-1.0 / 0.0)" : "(1.0 / 0.0)";
}

static void write_at(Writer *writer, const Expr *expr, Level level);

static void write_untyped_at(Writer *writer, const Expr *expr, Level level)
{
    if (expr->op == OP_CONST)
        add(writer, literal(writer, expr));
    else
        write_at(writer, expr, level);
}

static Spelling spelling_of(const Writer *writer, const Expr *expr)
{
    if (expr->type == TYPE_BOOL && logic_spellings[expr->op].pattern)
        return logic_spellings[expr->op];
    if (writer->is_source && source_spellings[expr->op].pattern)
        return source_spellings[expr->op];
    return spellings[expr->op];
}

/* A literal takes its type from an operand beside it. */
static void write_operand(Writer *writer, const Expr *expr, int i, Level level)
{
    bool has_partner = false, is_branch = expr->op == OP_SELECT && i > 0;
    for (int other = expr->op == OP_SELECT; other < expr->count; other++)
        has_partner |= expr->args[other]->op != OP_CONST;
    if (level != LEVEL_ANY && (i > 0 || level == LEVEL_COMPARE))
        level++;
    writer->guards += is_branch;
    if (has_partner)
        write_untyped_at(writer, expr->args[i], level);
    else
        write_at(writer, expr->args[i], level);
    writer->guards -= is_branch;
}

static void write_pattern(Writer *writer, const Expr *expr, Spelling spelling)
{
    for (const char *at = spelling.pattern; *at; at++) {
        if (*at != '$')
            text_add_bytes(&writer->text, at, 1);
        else if (*++at == 't')
            add(writer, type_name(expr->type));
        else if (*at == 's' || *at == 'r')
            add(writer, type_name(*at == 's' ? expr->stored : type_info[expr->stored].raw));
        else
            write_operand(writer, expr, *at - '0', spelling.level);
    }
}

static void write_arguments(Writer *writer, const Expr *expr)
{
    for (int i = 0; i < expr->count; i++) {
        add(writer, i ? ", " : "");
        write_expr(writer, expr->args[i]);
    }
}

static void write_call(Writer *writer, const Expr *expr)
{
    add(writer, expr->op == OP_CALL ? writer_function_name(writer, expr->function)
                : expr->name        ? expr->name
                                    : op_info[expr->op].name);
    add(writer, "(");
    if (expr->op == OP_FOLD || expr->op == OP_SCAN)
        text_format(&writer->text, "%s, ", op_info[expr->detail].name);
    if (expr->tensor)
        text_format(&writer->text, "%s, ", writer_name(writer, expr->tensor, expr->tensor->name));
    write_arguments(writer, expr);
    if (expr->op == OP_SHUFFLE || expr->op == OP_MISALIGNED)
        text_format(&writer->text, ", %d", expr->detail);
    add(writer, ")");
}

bool has_brackets(const Tensor *tensor)
{
    return tensor->rank > 0 || tensor_is_param(tensor);
}

/* Source has no mark for a subscript that may be out of range. An affine one must be in range,
 * except in a grid or a branch of `where`; so elsewhere its test is written out. */
void write_subscript(Writer *writer, const Expr *load, int d)
{
    Context *ctx = writer->ctx;
    Expr *subscript = load->args[d];
    bool is_checked = load->detail >> d & 1;
    if (is_checked && writer->is_source && !writer->guards && !subscript->reads &&
        subscript->op != OP_SELECT) {
        Expr *inside = expr_within(ctx, subscript, load->tensor->dims[d]);
        subscript = expr_select(ctx, inside, subscript, expr_int(ctx, -1));
    }
    write_expr(writer, subscript);
    add(writer, is_checked && !writer->is_source ? "?" : "");
}

/* A table keeps one name for the whole text, which no kernel's own tensor may hide. */
const char *writer_tensor_name(Writer *writer, const Tensor *tensor)
{
    if (!tensor->values)
        return writer_name(writer, tensor, tensor->name);
    const char *known = map_get(&writer->globals.names, tensor);
    const char *name = known ? known
                             : vacant_name(writer->ctx, tensor->name, "_", &writer->globals.owners,
                                           &writer->values.owners);
    return naming_get(writer->ctx, &writer->globals, tensor, name);
}

void write_before_subscript(Writer *writer, const Tensor *tensor, int d)
{
    bool is_field = tensor->whole && tensor->field->name;
    int outer = is_field ? tensor->whole->rank - 1 : tensor->rank;
    if (d == 0) {
        add(writer, writer_tensor_name(writer, is_field ? tensor->whole : tensor));
        add(writer, has_brackets(tensor) ? "[" : "");
    }
    if (d == outer) {
        add(writer, has_brackets(tensor) ? "]" : "");
        if (is_field)
            text_format(&writer->text, ".%s%s", tensor->field->name, d < tensor->rank ? "[" : "");
    } else if (d > 0) {
        add(writer, d < tensor->rank ? ", " : "]");
    }
}

static void write_load(Writer *writer, const Expr *load)
{
    const Tensor *tensor = load->tensor;
    bool is_raw = load->stored != tensor->type;
    bool widens = writer->is_source && type_is_narrow(tensor->type);
    if (widens)
        text_format(&writer->text, "%s(", type_name(load->type));
    if (is_raw)
        text_format(&writer->text, "bitcast(%s, ", type_name(load->stored));
    for (int d = 0; d < load->count; d++) {
        write_before_subscript(writer, tensor, d);
        write_subscript(writer, load, d);
    }
    write_before_subscript(writer, tensor, load->count);
    add(writer, is_raw ? ")" : "");
    add(writer, widens ? ")" : "");
}

static void write_read(Writer *writer, const Expr *read)
{
    static const char *const accesses[] = {
        "",       " contiguous",   " aligned",       " if aligned", " by ",   " gathered",
        " plus ", " plus nearby ", " looked up by ", " words",      " pairs", " in fours by "};
    text_format(&writer->text, "%s[", writer_name(writer, read->tensor, read->tensor->name));
    write_expr(writer, read->args[0]);
    add(writer, accesses[read->detail]);
    if (read->detail == ACCESS_STRIDED || read->detail == ACCESS_QUADS || read->args[1]->lanes > 1)
        write_expr(writer, read->args[1]);
    if (!expr_is_int(read->args[2], true)) {
        add(writer, " if ");
        write_expr(writer, read->args[2]);
    }
    if (read->stored != read->tensor->type)
        text_format(&writer->text, " as %s", type_name(read->stored));
    add(writer, "]");
}

void write_range(Writer *writer, const Range *range)
{
    if (!expr_is_int(range->start, 0)) {
        write_untyped_at(writer, range->start, LEVEL_BIT_OR);
        add(writer, " <= ");
    }
    text_format(&writer->text, "%s < ", writer_name(writer, range->index, range->index->name));
    write_untyped_at(writer, range->end, LEVEL_BIT_OR);
    Spread spread = range->index->spread;
    if (spread.workers * spread.tiles * spread.width > 1)
        text_format(&writer->text, " (workers=%d tiles=%d width=%d)", spread.workers, spread.tiles,
                    spread.width);
}

/* The same reduction may stand inside itself, as a mean does in a variance. */
static void write_reduction(Writer *writer, const Expr *expr)
{
    void *outer_name = map_get(&writer->values.names, expr->var);
    map_put(writer->ctx, &writer->values.names, expr->var, NULL);
    text_format(&writer->text, "%s(", reduction_info[expr->detail].name);
    write_range(writer, &(Range){expr->var, expr->args[1], expr->args[2]});
    add(writer, ": ");
    write_expr(writer, expr->args[0]);
    add(writer, ")");
    writer_release(writer, expr->var);
    map_put(writer->ctx, &writer->values.names, expr->var, outer_name);
}

static void write_node(Writer *writer, const Expr *expr, Level level);

static void write_named(Writer *writer, const Expr *expr)
{
    const char *name = writer_name(writer, expr, expr->op == OP_NAMED ? expr->name : "part");
    if (!map_add(writer->ctx, &writer->defined, expr)) {
        add(writer, name);
        return;
    }
    text_format(&writer->text, "(%s := ", name);
    if (expr->op == OP_NAMED)
        write_expr(writer, expr->args[0]);
    else
        write_node(writer, expr, LEVEL_ANY);
    add(writer, ")");
}

static void write_leaf(Writer *writer, const Expr *expr)
{
    bool is_constant = expr->op == OP_CONST;
    bool casts = is_constant ? expr->type != TYPE_I64 && expr->type != TYPE_BOOL
                             : type_is_narrow(expr->var->declared);
    const char *text =
        is_constant ? literal(writer, expr) : writer_name(writer, expr->var, expr->var->name);
    if (casts && writer->is_source)
        text_format(&writer->text, "%s(%s)", type_name(expr->type), text);
    else
        add(writer, text);
}

static void write_node(Writer *writer, const Expr *expr, Level level)
{
    Spelling spelling = spelling_of(writer, expr);
    if (expr->op == OP_NAMED && writer->is_source) {
        write_at(writer, expr->args[0], level);
    } else if (expr_is_narrowing(expr)) {
        write_pattern(writer, expr->args[0], (Spelling){"f32($s($0))"});
    } else if (spelling.pattern) {
        bool encloses = spelling.level != LEVEL_ANY && spelling.level < level;
        add(writer, encloses ? "(" : "");
        write_pattern(writer, expr, spelling);
        add(writer, encloses ? ")" : "");
    } else {
        static void (*const writers[OP_COUNT])(Writer *, const Expr *) = {
            [OP_CONST] = write_leaf, [OP_VAR] = write_leaf,         [OP_LOAD] = write_load,
            [OP_READ] = write_read,  [OP_REDUCE] = write_reduction, [OP_NAMED] = write_named,
        };
        (writers[expr->op] ? writers[expr->op] : write_call)(writer, expr);
    }
}

static bool is_large(const Writer *writer, const Expr *expr)
{
    return expr->tree_size > (writer->is_source ? LARGEST_REPEATED_IN_SOURCE : LARGEST_REPEATED);
}

static void count_uses(Writer *writer, const Expr *expr)
{
    bool is_again = map_get(&writer->uses, expr);
    map_put(writer->ctx, &writer->uses, expr, is_again ? (void *)expr : writer);
    for (int i = 0; i < expr->count && !is_again; i++)
        if (is_large(writer, expr->args[i]))
            count_uses(writer, expr->args[i]);
}

static void write_at(Writer *writer, const Expr *expr, Level level)
{
    if (is_large(writer, expr) && !map_get(&writer->uses, expr))
        count_uses(writer, expr);
    if (map_get(&writer->uses, expr) == expr)
        write_named(writer, expr);
    else
        write_node(writer, expr, level);
}

void write_expr(Writer *writer, const Expr *expr)
{
    write_at(writer, expr, LEVEL_ANY);
}

void write_untyped(Writer *writer, const Expr *expr)
{
    write_untyped_at(writer, expr, LEVEL_ANY);
}
