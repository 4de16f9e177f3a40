/* Stepping through tokens, and parsing expressions. */
#include "lang/parser.h"

#include <ctype.h>
#include <string.h>

/* Python's, loosest first. */
typedef enum Precedence {
    PRECEDENCE_NONE,
    PRECEDENCE_OR,
    PRECEDENCE_AND,
    PRECEDENCE_NOT,
    PRECEDENCE_COMPARE,
    PRECEDENCE_BAR,
    PRECEDENCE_CARET,
    PRECEDENCE_AMPERSAND,
    PRECEDENCE_SHIFT,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_SIGN,
    PRECEDENCE_POWER
} Precedence;

static const Precedence precedences[TOKEN_COUNT] = {
    [TOKEN_OR] = PRECEDENCE_OR,
    [TOKEN_AND] = PRECEDENCE_AND,
    [TOKEN_EQUAL] = PRECEDENCE_COMPARE,
    [TOKEN_NOT_EQUAL] = PRECEDENCE_COMPARE,
    [TOKEN_LESS] = PRECEDENCE_COMPARE,
    [TOKEN_LESS_EQUAL] = PRECEDENCE_COMPARE,
    [TOKEN_GREATER] = PRECEDENCE_COMPARE,
    [TOKEN_GREATER_EQUAL] = PRECEDENCE_COMPARE,
    [TOKEN_BAR] = PRECEDENCE_BAR,
    [TOKEN_CARET] = PRECEDENCE_CARET,
    [TOKEN_AMPERSAND] = PRECEDENCE_AMPERSAND,
    [TOKEN_SHIFT_LEFT] = PRECEDENCE_SHIFT,
    [TOKEN_SHIFT_RIGHT] = PRECEDENCE_SHIFT,
    [TOKEN_PLUS] = PRECEDENCE_SUM,
    [TOKEN_MINUS] = PRECEDENCE_SUM,
    [TOKEN_STAR] = PRECEDENCE_PRODUCT,
    [TOKEN_SLASH] = PRECEDENCE_PRODUCT,
    [TOKEN_DOUBLE_SLASH] = PRECEDENCE_PRODUCT,
    [TOKEN_PERCENT] = PRECEDENCE_PRODUCT,
    [TOKEN_POWER] = PRECEDENCE_POWER,
};

Parser parser_start(Context *ctx, Module *module, const Source *source)
{
    Parser parser = {.ctx = ctx, .module = module, .lexer = lexer_start(ctx, source)};
    parser.last_end = parser.lexer.offset;
    parser.token = lexer_next(&parser.lexer);
    parser.ahead = lexer_next(&parser.lexer);
    return parser;
}

Position parser_position(const Parser *parser)
{
    return (Position){parser->lexer.source, parser->token.start};
}

Token parser_advance(Parser *parser)
{
    Token token = parser->token;
    parser->last_end = token.end;
    parser->token = parser->ahead;
    parser->ahead = lexer_next(&parser->lexer);
    return token;
}

bool parser_accept(Parser *parser, TokenKind kind)
{
    if (parser->token.kind != kind)
        return false;
    parser_advance(parser);
    return true;
}

void parser_fail(const Parser *parser, const char *expected)
{
    Position position = parser_position(parser);
    if (parser->token.kind == TOKEN_END) {
        position.offset = parser->last_end - (parser->last_end > 0);
        fail(parser->ctx, position, "expected %s, but the source ends", expected);
    }
    if (parser->token.kind == TOKEN_NEWLINE)
        fail(parser->ctx, position, "expected %s, but the line ends", expected);
    const char *note = parser->token.kind == TOKEN_DOUBLE_SLASH ? "a comment starts with #" : NULL;
    fail_with_note(parser->ctx, position, note, "expected %s, not '%.40s'", expected,
                   source_text(parser->ctx, position, parser->token.end));
}

void parser_expect(Parser *parser, TokenKind kind)
{
    if (!parser_accept(parser, kind))
        parser_fail(parser, format_text(parser->ctx, "'%s'", token_spellings[kind]));
}

bool parser_is_word(const Parser *parser, Token token, const char *word)
{
    size_t length = (size_t)(token.end - token.start);
    return token.kind == TOKEN_NAME && strlen(word) == length &&
           memcmp(parser->lexer.source->text + token.start, word, length) == 0;
}

bool parser_accept_word(Parser *parser, const char *word)
{
    return parser_is_word(parser, parser->token, word) && parser_accept(parser, TOKEN_NAME);
}

bool parser_accept_word_below(Parser *parser, const char *word)
{
    if (parser_is_word(parser, parser->ahead, word))
        parser_accept(parser, TOKEN_NEWLINE);
    return parser_accept_word(parser, word);
}

bool parser_has_item(Parser *parser, int items_so_far, TokenKind close)
{
    bool is_separated = items_so_far == 0 || parser_accept(parser, TOKEN_COMMA);
    parser_accept(parser, TOKEN_NEWLINE);
    if (parser_accept(parser, close))
        return false;
    if (!is_separated)
        parser_fail(parser, format_text(parser->ctx, "',' or '%s'", token_spellings[close]));
    if (items_so_far == MAX_LIST_LENGTH)
        fail(parser->ctx, parser_position(parser), "a list is limited to %d items",
             MAX_LIST_LENGTH);
    return true;
}

/* A definition's own braces and a subscript's brackets come on top of the limit. */
void parser_enter(Parser *parser)
{
    if (++parser->depth > MAX_NESTING + 2)
        fail(parser->ctx, parser_position(parser), "nesting is limited to %d deep", MAX_NESTING);
}

void parser_leave(Parser *parser)
{
    parser->depth--;
}

static Node *start_node(Parser *parser, NodeKind kind)
{
    Node *node = NEW(parser->ctx, Node);
    node->kind = kind;
    node->position = parser_position(parser);
    return node;
}

static Node *finish_node(const Parser *parser, Node *node)
{
    node->end = parser->last_end;
    return node;
}

static void add_operand(Parser *parser, Node *node, Node *operand)
{
    PUSH(parser->ctx, node->args, operand);
}

static const char *take_text(Parser *parser)
{
    Token token = parser_advance(parser);
    return copy_text(parser->ctx, parser->lexer.source->text + token.start,
                     (size_t)(token.end - token.start));
}

Node *parse_name(Parser *parser)
{
    if (parser->token.kind != TOKEN_NAME)
        parser_fail(parser, "a name");
    Node *node = start_node(parser, NODE_NAME);
    node->name = take_text(parser);
    return finish_node(parser, node);
}

static Node *parse_number(Parser *parser)
{
    Node *node = start_node(parser, NODE_NUMBER);
    const char *text = take_text(parser);
    if (!number_from_text(text, &node->type, &node->value))
        fail_with_note(parser->ctx, node->position,
                       "numbers look like 12, 0x7f, 1.5 and 1e-3; integers have at most 64 bits",
                       "'%.40s' is not a number", text);
    return finish_node(parser, node);
}

Nodes parse_list(Parser *parser, TokenKind close)
{
    Nodes items = {0};
    while (parser_has_item(parser, items.count, close)) {
        Node *item = parse_expression(parser);
        PUSH(parser->ctx, items, item);
    }
    return items;
}

bool make_binder(Context *ctx, Node *node)
{
    Nodes bounds = {0};
    if (node->kind == NODE_CHAIN) {
        Node *const *last = node->args.items + node->args.count - 1;
        if (last[0]->joiner != TOKEN_LESS || last[-1]->kind != NODE_NAME)
            return false;
        node->name = last[-1]->name;
        PUSH(ctx, bounds, last[0]);
        if (node->args.count == 3)
            PUSH(ctx, bounds, last[-2]);
    } else if (node->kind != NODE_NAME) {
        return false;
    }
    node->kind = NODE_BINDER;
    node->args = bounds;
    return true;
}

/* What looked like arguments turn out, at the colon, to be indices. */
static void parse_reduction_body(Parser *parser, Node *node)
{
    node->kind = NODE_REDUCE;
    EACH (index, node->args)
        if (!make_binder(parser->ctx, *index))
            fail(parser->ctx, (*index)->position,
                 "expected an index, such as 'j', 'j < n' or 'm <= j < n'");
    add_operand(parser, node, parse_expression(parser));
    parser_expect(parser, TOKEN_CLOSE_PAREN);
}

static Node *parse_argument(Parser *parser)
{
    if (parser->token.kind != TOKEN_NAME || parser->ahead.kind != TOKEN_ASSIGN)
        return parse_expression(parser);
    Node *node = parse_name(parser);
    node->kind = NODE_KEYWORD;
    parser_advance(parser);
    add_operand(parser, node, parse_expression(parser));
    return finish_node(parser, node);
}

void note_mention(Parser *parser, Section section, const char *name)
{
    if (!module_is_library(parser->module))
        PUSH(parser->ctx, parser->definition->mentions[section], name);
}

static void note_call(Parser *parser, const Node *call)
{
    const char *name = call->name;
    note_mention(parser, SECTION_CODE, name);
    if (same_text(name, "bitcast") && call->args.count && call->args.items[0]->kind == NODE_NAME)
        name = call->args.items[0]->name;
    if (isupper((unsigned char)name[0]) && annotation_named(name, false).form == FORM_VARIABLE)
        PUSH(parser->ctx, parser->definition->type_variables, name);
}

static void parse_call(Parser *parser, Node *node)
{
    node->kind = NODE_CALL;
    while (parser_has_item(parser, node->args.count, TOKEN_CLOSE_PAREN)) {
        add_operand(parser, node, parse_argument(parser));
        if (parser_accept(parser, TOKEN_COLON)) {
            parse_reduction_body(parser, node);
            return;
        }
    }
    note_call(parser, node);
}

static Node *parse_subscript(Parser *parser)
{
    Position position = parser_position(parser);
    Node *start = parser_accept(parser, TOKEN_COLON) ? NULL : parse_expression(parser);
    if (parser->token.kind == TOKEN_COLON)
        fail_with_note(parser->ctx, parser_position(parser), "a slice is written start :+ length",
                       "unexpected ':'");
    if (start && !parser_accept(parser, TOKEN_SLICE))
        return start;
    Node *slice = start_node(parser, NODE_SLICE);
    slice->position = position;
    if (start) {
        add_operand(parser, slice, start);
        add_operand(parser, slice, parse_expression(parser));
    }
    return finish_node(parser, slice);
}

static void parse_subscripts(Parser *parser, Node *node)
{
    node->kind = NODE_INDEX;
    if (!parser_accept(parser, TOKEN_OPEN_BRACKET))
        return;
    parser_enter(parser);
    while (parser_has_item(parser, node->args.count, TOKEN_CLOSE_BRACKET))
        add_operand(parser, node, parse_subscript(parser));
    parser_leave(parser);
    if (parser->token.kind == TOKEN_OPEN_BRACKET)
        fail_with_note(parser->ctx, parser_position(parser),
                       "subscripts share one pair of brackets: x[i, j]", "unexpected '['");
}

static Node *parse_reference(Parser *parser)
{
    Node *node = parse_name(parser);
    if (parser_accept(parser, TOKEN_OPEN_PAREN)) {
        parser_enter(parser);
        parse_call(parser, node);
        parser_leave(parser);
        return finish_node(parser, node);
    }
    note_mention(parser, SECTION_CONSTANTS, node->name);
    if (parser->token.kind == TOKEN_OPEN_BRACKET || parser->token.kind == TOKEN_DOT)
        parse_subscripts(parser, node);
    if (parser_accept(parser, TOKEN_DOT)) {
        Node *field = parse_name(parser);
        parse_subscripts(parser, field);
        EACH (subscript, field->args)
            add_operand(parser, node, *subscript);
        node->field = finish_node(parser, field);
    }
    return finish_node(parser, node);
}

static Node *parse_parentheses(Parser *parser)
{
    Node *node = start_node(parser, NODE_TUPLE);
    parser_enter(parser);
    parser_advance(parser);
    if (parser->token.kind == TOKEN_CLOSE_PAREN)
        parser_fail(parser, "an expression");
    node->args = parse_list(parser, TOKEN_CLOSE_PAREN);
    parser_leave(parser);
    return node->args.count == 1 ? node->args.items[0] : finish_node(parser, node);
}

static Node *parse_operators(Parser *parser, Precedence loosest);

static Node *parse_nested(Parser *parser, Precedence loosest)
{
    parser_enter(parser);
    Node *node = parse_operators(parser, loosest);
    parser_leave(parser);
    return node;
}

static Node *parse_prefix(Parser *parser, Precedence precedence)
{
    Node *node = start_node(parser, NODE_UNARY);
    node->prefix = parser_advance(parser).kind;
    add_operand(parser, node, parse_nested(parser, precedence));
    return finish_node(parser, node);
}

static Node *parse_operand(Parser *parser, Precedence loosest)
{
    switch (parser->token.kind) {
    case TOKEN_NUMBER:
        return parse_number(parser);
    case TOKEN_NAME:
        return parse_reference(parser);
    case TOKEN_OPEN_PAREN:
        return parse_parentheses(parser);
    case TOKEN_MINUS:
    case TOKEN_TILDE:
        return parse_prefix(parser, PRECEDENCE_SIGN);
    case TOKEN_NOT:
        if (loosest > PRECEDENCE_NOT)
            fail(parser->ctx, parser_position(parser), "'not' needs parentheses here");
        return parse_prefix(parser, PRECEDENCE_NOT);
    case TOKEN_OPEN_BRACKET:
        fail_with_note(parser->ctx, parser_position(parser),
                       "name it at the top level: const TAPS = [1, 2, 1]",
                       "a table cannot be part of an expression");
    case TOKEN_PLUS:
        fail_with_note(parser->ctx, parser_position(parser), "leave it out",
                       "there is no unary '+'");
    default:
        parser_fail(parser, "an expression");
    }
}

void fail_chained(Context *ctx, Position position)
{
    fail_with_note(ctx, position, "write a < b and b < c; only a range is written m <= i < n",
                   "comparisons cannot be chained");
}

static bool ends_range(const Parser *parser, const Node *chain)
{
    const Node *index = chain->args.items[1];
    return chain->args.count == 2 && index->kind == NODE_NAME &&
           index->joiner == TOKEN_LESS_EQUAL && parser->token.kind == TOKEN_LESS;
}

/* A chain is flat, so that a long sum is not deep. */
static Node *parse_chain(Parser *parser, Node *first, Position start)
{
    Precedence precedence = precedences[parser->token.kind];
    Node *chain = start_node(parser, NODE_CHAIN);
    chain->position = start;
    add_operand(parser, chain, first);
    while (precedences[parser->token.kind] == precedence) {
        if (precedence == PRECEDENCE_COMPARE && chain->args.count > 1 && !ends_range(parser, chain))
            fail_chained(parser->ctx, parser_position(parser));
        Token joiner = parser_advance(parser);
        Node *operand = precedence == PRECEDENCE_POWER ? parse_nested(parser, PRECEDENCE_SIGN)
                                                       : parse_operators(parser, precedence + 1);
        operand->joiner = joiner.kind;
        operand->joiner_offset = joiner.start;
        add_operand(parser, chain, operand);
    }
    return finish_node(parser, chain);
}

static Node *parse_operators(Parser *parser, Precedence loosest)
{
    Position start = parser_position(parser);
    Node *node = parse_operand(parser, loosest);
    while (precedences[parser->token.kind] >= loosest)
        node = parse_chain(parser, node, start);
    return node;
}

Node *parse_expression(Parser *parser)
{
    Node *node = parse_operators(parser, PRECEDENCE_OR);
    if (parser_is_word(parser, parser->token, "if"))
        fail_with_note(parser->ctx, parser_position(parser), "write where(condition, a, b)",
                       "'if' cannot be part of an expression");
    return node;
}

Node *parse_binder(Parser *parser)
{
    Node *start = NULL;
    bool is_index = parser->token.kind == TOKEN_NAME && parser->ahead.kind == TOKEN_LESS;
    Node *binder = is_index ? parse_name(parser) : parse_operators(parser, PRECEDENCE_BAR);
    if (parser_accept(parser, TOKEN_LESS_EQUAL)) {
        start = binder;
        binder = parser->ahead.kind == TOKEN_LESS ? parse_name(parser) : start;
    }
    if (binder == start || binder->kind != NODE_NAME || !parser_accept(parser, TOKEN_LESS)) {
        const char *name = binder->kind == NODE_NAME ? binder->name : "i";
        fail_with_note(parser->ctx, parser_position(parser),
                       format_text(parser->ctx, "write %s < n, or m <= %s < n", name, name),
                       "expected '<' and the end of the range");
    }
    binder->kind = NODE_BINDER;
    add_operand(parser, binder, parse_expression(parser));
    if (start)
        add_operand(parser, binder, start);
    return binder;
}

/* Only the size of the file limits its length. */
Node *parse_table(Parser *parser)
{
    if (parser->token.kind != TOKEN_OPEN_BRACKET)
        return parse_expression(parser);
    Node *list = start_node(parser, NODE_LIST);
    parser_advance(parser);
    parser_enter(parser);
    while (parser_has_item(parser, list->args.count > 0, TOKEN_CLOSE_BRACKET))
        add_operand(parser, list, parse_table(parser));
    parser_leave(parser);
    return finish_node(parser, list);
}
