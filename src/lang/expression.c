/* Elaborating names, operators and calls. */
#include "lang/elaborate.h"

#include <assert.h>
#include <math.h>

/* Each level of nesting may hold one operator of every precedence. */
enum { MAX_DEPTH = 12 * MAX_NESTING };

typedef struct Operator {
    Op op;
    unsigned kinds;       /* that the primitive takes */
    unsigned more_kinds;  /* that `function` takes */
    const char *function; /* in the library */
    bool swaps;
} Operator;

static const Operator operators[TOKEN_COUNT] = {
    [TOKEN_OR] = {OP_OR, BOOLS},
    [TOKEN_AND] = {OP_AND, BOOLS},
    [TOKEN_EQUAL] = {OP_EQ, BOOLS | REALS, COMPLEXES, "eq"},
    [TOKEN_NOT_EQUAL] = {OP_NE, BOOLS | REALS, COMPLEXES, "ne"},
    [TOKEN_LESS] = {OP_LT, BOOLS | REALS},
    [TOKEN_LESS_EQUAL] = {OP_LE, BOOLS | REALS},
    [TOKEN_GREATER] = {OP_LT, BOOLS | REALS, .swaps = true},
    [TOKEN_GREATER_EQUAL] = {OP_LE, BOOLS | REALS, .swaps = true},
    [TOKEN_BAR] = {OP_OR, BOOLS | INTEGERS},
    [TOKEN_CARET] = {OP_XOR, BOOLS | INTEGERS},
    [TOKEN_AMPERSAND] = {OP_AND, BOOLS | INTEGERS},
    [TOKEN_SHIFT_LEFT] = {OP_SHL, INTEGERS},
    [TOKEN_SHIFT_RIGHT] = {OP_SHR, INTEGERS},
    [TOKEN_PLUS] = {OP_ADD, REALS, COMPLEXES, "add"},
    [TOKEN_MINUS] = {OP_SUB, REALS, COMPLEXES, "sub"},
    [TOKEN_STAR] = {OP_MUL, REALS, COMPLEXES, "mul"},
    [TOKEN_SLASH] = {OP_DIV, FLOATS, COMPLEXES, "div"},
    [TOKEN_DOUBLE_SLASH] = {OP_FLOORDIV, INTEGERS, FLOATS, "floor_divide"},
    [TOKEN_PERCENT] = {OP_MOD, INTEGERS, FLOATS, "remainder"},
    [TOKEN_POWER] = {OP_COUNT, 0, REALS, "pow"},
};

static bool is_among(Type type, unsigned kinds)
{
    return (kinds >> kind_of(type) & 1) != 0;
}

static Term apply_primitive(Elaborator *el, const Operator *entry, Type type, Expr *a, Expr *b)
{
    bool may_wrap = a->type == TYPE_I64 && entry->op >= OP_ADD && entry->op <= OP_MUL;
    Expr *result =
        may_wrap ? user_arithmetic(el, entry->op, a, b)
                 : expr_binary(el->ctx, entry->op, entry->swaps ? b : a, entry->swaps ? a : b);
    return term_of(result->type == TYPE_BOOL ? TYPE_BOOL : type, result);
}

static bool raise_literal(Context *ctx, Type type, Value base, Value exponent, Term *result)
{
    Value power = {.bits = 1};
    if (type == TYPE_F64) {
        base.real = pow(base.real, exponent.real);
        /* The C library's pow() may differ between machines, except where it is exact. */
        int scale;
        if (fabs(frexp(base.real, &scale)) != 0.5)
            return false;
        power = base;
    } else {
        if (exponent.integer < 0)
            return raise_literal(ctx, TYPE_F64, value_convert(base, type, TYPE_F64),
                                 value_convert(exponent, type, TYPE_F64), result);
        for (; exponent.bits; exponent.bits >>= 1, base.bits *= base.bits)
            power.bits *= exponent.bits & 1 ? base.bits : 1;
    }
    *result = term_literal(ctx, type, power);
    return true;
}

/* Arithmetic on literals gives a literal, worked out in 64 bits. */
static bool fold_literals(Elaborator *el, TokenKind token, Term a, Term b, Term *result)
{
    if (!term_is_literal(a) || !term_is_literal(b))
        return false;
    Type type = token == TOKEN_SLASH ? TYPE_F64 : type_promote(a.type, b.type);
    Expr *left = expr_convert(el->ctx, type, a.re);
    Expr *right = expr_convert(el->ctx, type, b.re);
    if (token == TOKEN_POWER)
        return raise_literal(el->ctx, type, left->value, right->value, result);
    if (!is_among(type, operators[token].kinds))
        return false;
    *result = apply_primitive(el, &operators[token], type, left, right);
    result->is_weak = result->type != TYPE_BOOL;
    return true;
}

static Type operand_type(Elaborator *el, TokenKind token, Term a, Term b)
{
    const Operator *entry = &operators[token];
    if (entry->kinds == BOOLS)
        return TYPE_BOOL;
    Type type = promote(el, (Term[]){a, b}, 2);
    if (token == TOKEN_SLASH && kind_of(type) < KIND_FLOAT)
        return default_real(el);
    return type == TYPE_BOOL && !(entry->kinds & BOOLS) ? TYPE_I32 : type;
}

Term apply_operator(Elaborator *el, TokenKind token, Term a, Term b, Position position)
{
    const Operator *entry = &operators[token];
    Term result;
    count_operations(el, 1, position);
    if (fold_literals(el, token, a, b, &result))
        return result;
    if (token == TOKEN_POWER && term_is_literal(b) && expr_is_int(b.re, 2))
        return apply_operator(el, TOKEN_STAR, a, a, position);
    Type type = operand_type(el, token, a, b);
    if (is_among(type, entry->more_kinds))
        return call_library(el, entry->function, (Term[]){a, b}, 2, position);
    if (!is_among(type, entry->kinds))
        fail_with_note(el->ctx, position, token == TOKEN_CARET ? "a power is written **" : NULL,
                       "'%s' takes %s, not %s", token_spellings[token],
                       (entry->kinds | entry->more_kinds) & FLOATS ? "real numbers" : "integers",
                       type_name(type));
    Expr *left = term_convert(el, a, type, position).re;
    result = apply_primitive(el, entry, type, left, term_convert(el, b, type, position).re);
    if (!result.re->position.source)
        result.re->position = position;
    return result;
}

static Term elaborate_unary(Elaborator *el, const Node *node)
{
    Context *ctx = el->ctx;
    count_operations(el, 1, node->position);
    if (node->prefix == TOKEN_NOT)
        return term_of(TYPE_BOOL,
                       expr_unary(ctx, OP_NOT, elaborate_condition(el, node->args.items[0])));
    Term x = elaborate(el, node->args.items[0]);
    Op op = node->prefix == TOKEN_MINUS ? OP_NEG : OP_NOT;
    if (op == OP_NOT && kind_of(x.type) > KIND_INTEGER)
        fail(ctx, node->position, "'~' takes integers, not %s", type_name(x.type));
    if (op == OP_NEG && x.type == TYPE_BOOL)
        x = term_retype(el, x, TYPE_I32, node->position);
    if (x.re->op == OP_SELECT)
        x = term_settle(el, x);
    if (x.is_weak && x.type == TYPE_U64)
        x = (Term){TYPE_I64, expr_convert(ctx, TYPE_I64, x.re), .is_weak = true};
    x.re = expr_unary(ctx, op, x.re);
    x.im = x.im ? expr_unary(ctx, op, x.im) : NULL;
    return x;
}

static _Noreturn void fail_unknown_name(Elaborator *el, const Node *node)
{
    Context *ctx = el->ctx;
    const char *name = node->name;
    const Symbol *tensor = symbol_find(el, SPACE_TENSORS, name);
    tensor = tensor ? tensor : constant_symbol(el, SPACE_TENSORS, name, node->position);
    if (tensor && tensor->view->layout && tensor->view->rank == 0)
        fail_whole_struct(el, tensor->view, node);
    if (tensor && el->subscripts == 0)
        fail_with_note(
            ctx, node->position,
            format_text(ctx, tensor->view->rank ? "write %s[i, ...]" : "write %s[]", name),
            "the tensor '%s' needs subscripts", name);
    const char *note = suggest_symbol(el, SPACE_VALUES, name);
    if (!note && el->subscripts > 0 && el->right_side)
        fail_with_note(ctx, node->position,
                       format_text(ctx, "to add over it, write sum(%s: %s)", name,
                                   node_text(ctx, el->right_side)),
                       "index '%s' is neither in the target nor reduced", name);
    if (same_text(name, "True") || same_text(name, "False"))
        note = name[0] == 'T' ? "write 'true'" : "write 'false'";
    if (!note && module_find(ctx, el->definition->module, name))
        note = format_text(ctx, "to call the function, write %s(...)", name);
    fail_with_note(ctx, node->position, note, "unknown name '%s'", name);
}

static Term elaborate_name(Elaborator *el, const Node *node)
{
    Symbol *symbol = symbol_find(el, SPACE_VALUES, node->name);
    symbol = symbol ? symbol : constant_symbol(el, SPACE_VALUES, node->name, node->position);
    if (symbol) {
        symbol->is_used = true;
        return symbol->view ? elaborate_load(el, node) : symbol->term;
    }
    if (same_text(node->name, "inf") || same_text(node->name, "nan"))
        return term_literal(el->ctx, TYPE_F64,
                            (Value){.real = node->name[0] == 'i' ? INFINITY : NAN});
    if (same_text(node->name, "pi"))
        return term_literal(el->ctx, TYPE_F64, (Value){.real = M_PI});
    if (same_text(node->name, "true") || same_text(node->name, "false"))
        return term_of(TYPE_BOOL, expr_bool(el->ctx, node->name[0] == 't'));
    fail_unknown_name(el, node);
}

static _Noreturn void fail_unknown_function(Elaborator *el, const Node *call)
{
    Context *ctx = el->ctx;
    const char *name = call->name;
    if (is_reduction_name(name)) {
        bool is_extreme = same_text(name, "max") || same_text(name, "min");
        const char *pair =
            is_extreme ? format_text(ctx, "; of two values, %simum(a, b)", name) : "";
        fail_with_note(ctx, call->position, format_text(ctx, "write %s(j: x[j])%s", name, pair),
                       "'%s' is a reduction, and needs an index", name);
    }
    Names names = module_names(ctx, el->definition->module);
    add_builtin_names(ctx, &names);
    const char *note = symbol_find(el, SPACE_TENSORS, name) ||
                               constant_symbol(el, SPACE_TENSORS, name, call->position)
                           ? format_text(ctx, "subscripts go in square brackets: %s[...]", name)
                           : suggest_name(ctx, name, names);
    fail_with_note(ctx, call->position, note, "unknown function '%s'", name);
}

static int keyword_index(Elaborator *el, const Definition *function, const Node *keyword)
{
    Names names = {0};
    EACH (parameter, function->params) {
        if (same_text(parameter->name->name, keyword->name))
            return names.count;
        PUSH(el->ctx, names, parameter->name->name);
    }
    fail_with_note(el->ctx, keyword->position, suggest_name(el->ctx, keyword->name, names),
                   "'%s' has no parameter '%s'", function->name, keyword->name);
}

static Terms elaborate_arguments(Elaborator *el, const Definition *function, const Node *call)
{
    Terms given = {0};
    for (int i = 0; i < call->args.count; i++) {
        const Node *argument = call->args.items[i];
        bool is_keyword = argument->kind == NODE_KEYWORD;
        int index = is_keyword ? keyword_index(el, function, argument) : i;
        Term term = elaborate_argument(el, is_keyword ? argument->args.items[0] : argument);
        assert(index >= 0);
        while (given.count <= index)
            PUSH(el->ctx, given, (Term){0});
        if (given.items[index].re)
            fail(el->ctx, argument->position, "this argument of '%s' is given twice", call->name);
        given.items[index] = term;
    }
    return given;
}

static Terms one_term(Context *ctx, Term term)
{
    return (Terms){duplicate(ctx, &term, sizeof term), 1, 1};
}

/* The library's `where` is only there to be an op; calls get the built-in one. */
static Terms elaborate_call(Elaborator *el, const Node *call)
{
    const Definition *function = module_find(el->ctx, el->definition->module, call->name);
    bool is_users = function && !module_is_library(function->module);
    Term result;
    count_operations(el, 1, call->position);
    if (!is_users && elaborate_builtin(el, call, &result))
        return one_term(el->ctx, result);
    if (function && !function->is_kernel)
        return call_function(el, function, elaborate_arguments(el, function, call), call->position);
    if (function && (is_users || !is_scan_name(call->name)))
        fail_with_note(el->ctx, call->position,
                       format_text(el->ctx, "in a kernel, write t = %s(x), and then read t[i, ...]",
                                   call->name),
                       "'%s' is a kernel, so its call must be a statement of its own", call->name);
    if (!elaborate_cast(el, call, &result))
        fail_unknown_function(el, call);
    return one_term(el->ctx, result);
}

/* A result that turns out to have no derivative is reported at its call. */
static Terms placed_at(const Elaborator *el, const Node *node, Terms results)
{
    EACH (result, results)
        if (!in_library(el) && type_is_float(result->re->type) && result->re->count &&
            !result->re->position.source)
            result->re->position = node->position;
    return results;
}

Terms elaborate_several(Elaborator *el, const Node *node)
{
    if (node->kind == NODE_CALL)
        return placed_at(el, node, elaborate_call(el, node));
    if (node->kind != NODE_TUPLE)
        return one_term(el->ctx, elaborate(el, node));
    Terms terms = {0};
    EACH (item, node->args)
        PUSH(el->ctx, terms, elaborate(el, *item));
    return terms;
}

static Term elaborate_single(Elaborator *el, const Node *node)
{
    Terms terms = elaborate_several(el, node);
    if (terms.count != 1)
        fail_with_note(el->ctx, node->position, "take them apart with (a, b) = ...",
                       "this gives %d values, where one is expected", terms.count);
    return terms.items[0];
}

static Term elaborate_node(Elaborator *el, const Node *node)
{
    switch (node->kind) {
    case NODE_NUMBER:
        return term_literal(el->ctx, node->type, node->value);
    case NODE_NAME:
        return elaborate_name(el, node);
    case NODE_UNARY:
        return elaborate_unary(el, node);
    case NODE_CHAIN:
        return elaborate_chain(el, node);
    case NODE_CALL:
    case NODE_TUPLE:
        return elaborate_single(el, node);
    case NODE_INDEX:
        return elaborate_load(el, node);
    case NODE_REDUCE:
        return elaborate_reduction(el, node);
    case NODE_SLICE:
        fail_with_note(el->ctx, node->position, "use an index, as in x[i]",
                       "a slice belongs in a 'view', or in the call of a kernel");
    case NODE_LIST:
        fail_with_note(el->ctx, node->position, "name it at the top level: const TAPS = [1, 2, 1]",
                       "only a constant can be a list");
    default:
        fail(el->ctx, node->position, "expected a value");
    }
}

Term elaborate(Elaborator *el, const Node *node)
{
    if (++el->depth > MAX_DEPTH)
        fail(el->ctx, node->position, "nesting is limited to %d deep, through calls too",
             MAX_NESTING);
    Term term = elaborate_node(el, node);
    el->depth--;
    return term;
}

Expr *elaborate_condition(Elaborator *el, const Node *node)
{
    return term_retype(el, elaborate(el, node), TYPE_BOOL, node->position).re;
}

Expr *elaborate_integer(Elaborator *el, const Node *node, const char *what)
{
    Term term = elaborate(el, node);
    if (kind_of(term.type) > KIND_INTEGER)
        fail_with_note(el->ctx, node->position, "convert it with i64(); // divides integers",
                       "%s must be an integer, not %s", what,
                       type_name(term_settle(el, term).type));
    return term_retype(el, term, TYPE_I64, node->position).re;
}
