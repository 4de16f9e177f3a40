/* Chains of operators. A very long one would make an expression so deep that the passes which
 * recurse over it would run out of stack, so it is cut into pieces that become functions. */
#include "lang/elaborate.h"

enum { DEEPEST_UNCUT = 512, SHORT_CHAIN = 16, PIECE_LENGTH = 32 };

typedef struct Piece {
    Vars params;
    Exprs args;
} Piece;

static Term apply_link(Elaborator *el, Term left, const Node *operand, Term right)
{
    Position position = {operand->position.source, operand->joiner_offset};
    return apply_operator(el, operand->joiner, left, right, position);
}

static void pass_part(Context *ctx, Piece *piece, const Expr *variable, Expr *value)
{
    PUSH(ctx, piece->params, variable->var);
    PUSH(ctx, piece->args, value);
}

/* What stands for the term inside the piece. */
static Term pass_term(Elaborator *el, Piece *piece, Term term)
{
    if (term_is_literal(term))
        return term;
    if (term.re->op == OP_SELECT || term.re->reads)
        term = term_settle(el, term);
    Term variable = term_variable(el->ctx, VAR_LOCAL, "term", term.type, false);
    variable.is_weak = term.is_weak;
    pass_part(el->ctx, piece, variable.re, term.re);
    if (term.im)
        pass_part(el->ctx, piece, variable.im, term.im);
    return variable;
}

static Expr *call_piece(Context *ctx, const Piece *piece, Expr *value, Position position)
{
    if (!value || value->op == OP_CONST)
        return value;
    Function *function = NEW(ctx, Function);
    *function = (Function){.name = "terms",
                           .suffix = type_name(value->type),
                           .source = "# part of a long expression",
                           .params = piece->params,
                           .result = value->type,
                           .position = position};
    block_add(ctx, &function->body, (Stmt){STMT_RETURN, position, .value = value});
    function->bulk = block_bulk(ctx, function->body);
    return expr_call(ctx, function, piece->args.items);
}

static Term apply_piece(Elaborator *el, Term left, Node *const *operands, int count)
{
    Piece piece = {0};
    Term result = pass_term(el, &piece, left);
    for (int i = 0; i < count; i++)
        result =
            apply_link(el, result, operands[i], pass_term(el, &piece, elaborate(el, operands[i])));
    result.re = call_piece(el->ctx, &piece, result.re, operands[0]->position);
    result.im = call_piece(el->ctx, &piece, result.im, operands[0]->position);
    return result;
}

Term elaborate_chain(Elaborator *el, const Node *node)
{
    Node *const *operands = node->args.items;
    if (node->args.count > 2 && operands[2]->joiner == TOKEN_LESS)
        fail_chained(el->ctx, (Position){node->position.source, operands[2]->joiner_offset});
    Term result = elaborate(el, operands[0]);
    for (int i = 1, left = node->args.count - 1, step; left > 0; i += step, left -= step) {
        bool is_cut = left > SHORT_CHAIN && result.re->depth > DEEPEST_UNCUT;
        step = !is_cut ? 1 : left < PIECE_LENGTH ? left : PIECE_LENGTH;
        result = is_cut ? apply_piece(el, result, operands + i, step)
                        : apply_link(el, result, operands[i], elaborate(el, operands[i]));
    }
    return result;
}
