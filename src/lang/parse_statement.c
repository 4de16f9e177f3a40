/* Parsing declarations, statements and blocks. */
#include "lang/parser.h"

static const char *const change_names[] = {
    [CHANGE_TOTAL] = "_total", [CHANGE_PART] = "_part", [CHANGE_PAIR] = "_pair"};

static TypeChange parse_type_change(Parser *parser)
{
    for (int i = CHANGE_TOTAL; module_is_library(parser->module) && i < COUNT_OF(change_names); i++)
        if (parser_accept_word(parser, change_names[i]))
            return (TypeChange)i;
    return CHANGE_NONE;
}

/* The library's files are one scope, and a struct may be in one that has not been read yet. */
static bool is_struct(const Parser *parser, Annotation annotation)
{
    if (module_is_library(parser->module))
        return annotation.form == FORM_NONE;
    return map_get_named(&parser->structs, annotation.name) ||
           module_find_in(parser->module, SECTION_STRUCTS, annotation.name);
}

static Annotation parse_annotation(Parser *parser)
{
    TypeChange change = parse_type_change(parser);
    if (change)
        parser_expect(parser, TOKEN_OPEN_PAREN);
    if (parser->token.kind != TOKEN_NAME)
        parser_fail(parser, "a type");
    const Node *name = parse_name(parser);
    Annotation annotation = annotation_named(name->name, module_is_library(parser->module));
    if (is_struct(parser, annotation)) {
        annotation.form = FORM_STRUCT;
        note_mention(parser, SECTION_STRUCTS, name->name);
    }
    if (annotation.form == FORM_NONE)
        fail_unknown_type(parser->ctx, name->position, name->name);
    if (annotation.form == FORM_VARIABLE)
        PUSH(parser->ctx, parser->definition->type_variables, name->name);
    if (change)
        parser_expect(parser, TOKEN_CLOSE_PAREN);
    annotation.change = change;
    return annotation;
}

static void parse_shape(Parser *parser, Parameter *parameter)
{
    const Node *name = parameter->name;
    parameter->is_tensor = true;
    parameter->dims = parse_list(parser, TOKEN_CLOSE_BRACKET);
    if (parameter->dims.count > MAX_SOURCE_RANK)
        fail(parser->ctx, name->position, "'%s' has rank %d; rank is limited to %d", name->name,
             parameter->dims.count, MAX_SOURCE_RANK);
    Position position = parser_position(parser);
    if (!parser_accept_word(parser, "strides"))
        return;
    parser_expect(parser, TOKEN_OPEN_BRACKET);
    parameter->strides = parse_list(parser, TOKEN_CLOSE_BRACKET);
    if (parameter->strides.count != parameter->dims.count)
        fail(parser->ctx, position, "'%s' has rank %d, so it needs that many strides, not %d",
             name->name, parameter->dims.count, parameter->strides.count);
}

static Edge parse_edge(Parser *parser)
{
    static const char *const names[EDGE_COUNT] = {NULL, "clamp", "mirror", "wrap", "zero"};
    for (Edge edge = EDGE_CLAMP; edge < EDGE_COUNT; edge++)
        if (parser_accept_word(parser, names[edge]))
            return edge;
    parser_fail(parser, "'clamp', 'mirror', 'wrap' or 'zero'");
}

Parameter parse_declaration(Parser *parser, Node *name)
{
    Parameter parameter = {.name = name};
    if (parser_accept(parser, TOKEN_COLON)) {
        parameter.annotation = parse_annotation(parser);
        if (parser_accept(parser, TOKEN_OPEN_BRACKET))
            parse_shape(parser, &parameter);
        if (parser_accept_word(parser, "edge"))
            parameter.edge = parse_edge(parser);
    }
    if (parser_accept(parser, TOKEN_ASSIGN))
        parameter.fallback = parse_table(parser);
    return parameter;
}

void refuse_struct(Context *ctx, Annotation annotation, const Node *name)
{
    if (annotation.form == FORM_STRUCT)
        fail_with_note(ctx, name->position, "keep each field under a name of its own",
                       "'%s' cannot be a struct: only a parameter or a kernel's output can",
                       name->name);
}

static void parse_range(Parser *parser, Statement *statement)
{
    Node *binder = parse_binder(parser);
    PUSH(parser->ctx, statement->items, binder);
}

static Statement *parse_statement(Parser *parser);

static void parse_if(Parser *parser, Statement *statement)
{
    statement->value = parse_expression(parser);
    statement->body = parse_block(parser);
    if (!parser_accept_word_below(parser, "else"))
        return;
    if (!parser_is_word(parser, parser->token, "if")) {
        statement->otherwise = parse_block(parser);
        return;
    }
    parser_enter(parser);
    Statement *next = parse_statement(parser);
    PUSH(parser->ctx, statement->otherwise, next);
    parser_leave(parser);
}

static void parse_for(Parser *parser, Statement *statement)
{
    parse_range(parser, statement);
    statement->body = parse_block(parser);
}

static void parse_ranges(Parser *parser, Statement *statement)
{
    do
        parse_range(parser, statement);
    while (parser_accept(parser, TOKEN_COMMA));
}

/* `for i < n, k < 3` after a kernel's statement gives ranges that its target has no place for. */
static void parse_trailing_ranges(Parser *parser, Statement *statement)
{
    if (parser->definition->is_kernel && parser_accept_word(parser, "for"))
        parse_ranges(parser, statement);
}

static void parse_grid(Parser *parser, Statement *statement)
{
    parse_ranges(parser, statement);
    statement->body = parse_block(parser);
}

static void parse_value(Parser *parser, Statement *statement)
{
    statement->value = parse_expression(parser);
}

static void parse_while(Parser *parser, Statement *statement)
{
    parse_value(parser, statement);
    statement->body = parse_block(parser);
}

const char *parse_string(Parser *parser)
{
    if (parser->token.kind != TOKEN_STRING)
        parser_fail(parser, "a text in double quotes");
    Token token = parser_advance(parser);
    const char *source = parser->lexer.source->text;
    char *text = NEW_ARRAY(parser->ctx, char, token.end - token.start);
    for (int i = token.start + 1, length = 0; i < token.end - 1; i++) {
        i += source[i] == '\\' && (source[i + 1] == '"' || source[i + 1] == '\\');
        text[length++] = source[i];
    }
    return text;
}

static void parse_assert(Parser *parser, Statement *statement)
{
    parse_value(parser, statement);
    statement->text = parser_accept(parser, TOKEN_COMMA) ? parse_string(parser)
                                                         : node_text(parser->ctx, statement->value);
    parse_trailing_ranges(parser, statement);
}

static void parse_tune(Parser *parser, Statement *statement)
{
    statement->target = parse_name(parser);
    if (!parser_accept_word(parser, "in"))
        parser_fail(parser, "'in'");
    parser_expect(parser, TOKEN_OPEN_BRACE);
    statement->items = parse_list(parser, TOKEN_CLOSE_BRACE);
    if (statement->items.count == 0)
        fail(parser->ctx, statement->position, "'tune' needs at least one choice");
}

static void parse_view(Parser *parser, Statement *statement)
{
    statement->target = parse_name(parser);
    parser_expect(parser, TOKEN_ASSIGN);
    parse_value(parser, statement);
    if (statement->value->kind != NODE_INDEX)
        fail(parser->ctx, statement->value->position,
             "expected part of a tensor, such as x[i, start :+ length, :]");
}

static void parse_local(Parser *parser, Statement *statement)
{
    Parameter *local = NEW(parser->ctx, Parameter);
    *local = parse_declaration(parser, parse_name(parser));
    if (local->annotation.form == FORM_NONE)
        fail(parser->ctx, local->name->position, "a local needs a type, as in %s: f32[16] = 0",
             local->name->name);
    if (local->strides.count || local->edge)
        fail(parser->ctx, local->name->position, "a local cannot have %s",
             local->edge ? "an edge" : "strides");
    refuse_struct(parser->ctx, local->annotation, local->name);
    statement->local = local;
}

static void check_single_target(Parser *parser, const Node *target)
{
    if (target->kind != NODE_NAME && target->kind != NODE_INDEX)
        fail(parser->ctx, target->position, "cannot assign to this");
    if (target->kind == NODE_INDEX && !parser->definition->is_kernel)
        fail_with_note(parser->ctx, target->position, "to write tensors, write a kernel",
                       "a function has only scalars");
    EACH (subscript, target->args)
        if ((*subscript)->kind == NODE_CHAIN)
            make_binder(parser->ctx, *subscript);
}

static void check_target(Parser *parser, const Node *target)
{
    if (target->kind != NODE_TUPLE)
        check_single_target(parser, target);
    else
        EACH (part, target->args)
            check_single_target(parser, *part);
}

static void parse_assignment(Parser *parser, Statement *statement)
{
    statement->target = parse_expression(parser);
    if (statement->target->kind == NODE_CALL && parser->definition->is_kernel &&
        parser->token.kind != TOKEN_ASSIGN && parser->token.kind != TOKEN_UPDATE) {
        *statement = (Statement){STATEMENT_CALL, statement->position, .value = statement->target};
        return;
    }
    if (statement->target->kind == NODE_NAME && parser_accept(parser, TOKEN_COLON))
        statement->annotation = parse_annotation(parser);
    refuse_struct(parser->ctx, statement->annotation, statement->target);
    if (parser->token.kind == TOKEN_UPDATE && statement->annotation.form == FORM_NONE)
        statement->update = parser_advance(parser).update;
    else
        parser_expect(parser, TOKEN_ASSIGN);
    check_target(parser, statement->target);
    parse_value(parser, statement);
    parse_trailing_ranges(parser, statement);
}

static const struct {
    const char *keyword;
    void (*parse)(Parser *, Statement *);
    bool in_functions, in_kernels;
} forms[STATEMENT_COUNT] = {
    [STATEMENT_ASSIGN] = {NULL, parse_assignment, true, true},
    [STATEMENT_IF] = {"if", parse_if, true, true},
    [STATEMENT_FOR] = {"for", parse_for, true, true},
    [STATEMENT_WHILE] = {"while", parse_while, true, false},
    [STATEMENT_RETURN] = {"return", parse_value, true, false},
    [STATEMENT_REQUIRE] = {"require", parse_value, false, true},
    [STATEMENT_ASSERT] = {"assert", parse_assert, false, true},
    [STATEMENT_TUNE] = {"tune", parse_tune, false, true},
    [STATEMENT_GRID] = {"grid", parse_grid, false, true},
    [STATEMENT_VIEW] = {"view", parse_view, false, true},
    [STATEMENT_LOCAL] = {"local", parse_local, false, true},
};

/* What people bring from other languages. */
static void refuse_foreign_keyword(const Parser *parser)
{
    static const char *const words[][2] = {
        {"elif", "write 'else if'"},
        {"break", "end the loop through its condition, or 'return'"},
        {"continue", "put the rest of the loop under an 'if'"},
        {"let", "leave it out"},
        {"const", "leave it out, or move it to the top level"},
    };
    for (int i = 0; i < COUNT_OF(words); i++)
        if (parser_is_word(parser, parser->token, words[i][0]))
            fail_with_note(parser->ctx, parser_position(parser), words[i][1],
                           "there is no '%s' statement", words[i][0]);
}

/* A tensor may be called `grid` or `local`, so a keyword is one only if it is not assigned to. */
static StatementKind parse_keyword(Parser *parser)
{
    TokenKind next = parser->ahead.kind;
    if (next == TOKEN_ASSIGN || next == TOKEN_UPDATE || next == TOKEN_OPEN_BRACKET ||
        next == TOKEN_COLON || next == TOKEN_DOT)
        return STATEMENT_ASSIGN;
    for (StatementKind kind = STATEMENT_IF; kind < STATEMENT_CALL; kind++)
        if (parser_accept_word(parser, forms[kind].keyword))
            return kind;
    refuse_foreign_keyword(parser);
    return STATEMENT_ASSIGN;
}

static Statement *parse_statement(Parser *parser)
{
    Statement *statement = NEW(parser->ctx, Statement);
    statement->position = parser_position(parser);
    StatementKind kind = statement->kind = parse_keyword(parser);
    bool in_kernel = parser->definition->is_kernel;
    if (!(in_kernel ? forms[kind].in_kernels : forms[kind].in_functions))
        fail(parser->ctx, statement->position, "'%s' belongs in a %s", forms[kind].keyword,
             in_kernel ? "function" : "kernel");
    forms[kind].parse(parser, statement);
    return statement;
}

void parse_statement_end(Parser *parser)
{
    TokenKind kind = parser->token.kind;
    if (kind != TOKEN_NEWLINE && kind != TOKEN_SEMICOLON && kind != TOKEN_CLOSE_BRACE &&
        kind != TOKEN_END)
        parser_fail(parser, "an operator or the end of the statement");
}

Statements parse_block(Parser *parser)
{
    Statements block = {0};
    parser_accept(parser, TOKEN_NEWLINE);
    Position opening = parser_position(parser);
    parser_expect(parser, TOKEN_OPEN_BRACE);
    parser_enter(parser);
    while (!parser_accept(parser, TOKEN_CLOSE_BRACE)) {
        if (parser->token.kind == TOKEN_END)
            fail(parser->ctx, opening, "this '{' is never closed");
        if (parser_accept(parser, TOKEN_NEWLINE) || parser_accept(parser, TOKEN_SEMICOLON))
            continue;
        Statement *statement = parse_statement(parser);
        PUSH(parser->ctx, block, statement);
        if (parser->lexer.source->text[parser->last_end - 1] != '}')
            parse_statement_end(parser);
    }
    parser_leave(parser);
    return block;
}
