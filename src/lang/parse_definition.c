/* Parsing the top level of a file: functions, kernels, aliases and exports. */
#include "base/text.h"
#include "lang/parser.h"
#include "lang/source.h"

const char *const transform_names[TRANSFORM_COUNT] = {"jvp", "vjp", "batch", "check"};

static void check_function_parameter(Context *ctx, const Parameter *parameter)
{
    if (parameter->is_tensor || parameter->role == ROLE_INOUT || parameter->edge)
        fail_with_note(ctx, parameter->name->position, "to take tensors, write a kernel",
                       "a function's parameters and results are scalars");
    if (parameter->role == ROLE_OUTPUT)
        refuse_struct(ctx, parameter->annotation, parameter->name);
}

static void check_kernel_parameter(Context *ctx, const Parameter *parameter)
{
    const char *name = parameter->name->name;
    Position position = parameter->name->position;
    if (parameter->annotation.form == FORM_NONE)
        fail(ctx, position, "'%s' needs a type, as in %s: T[N]", name, name);
    if (parameter->role != ROLE_INPUT && !parameter->is_tensor)
        fail_with_note(
            ctx, position,
            format_text(ctx, "for one value, write %s: %s[]", name, parameter->annotation.name),
            "'%s' is written, so it must be a tensor", name);
    if (parameter->edge && (parameter->role != ROLE_INPUT || !parameter->is_tensor))
        fail(ctx, position, "only an input tensor can have an edge, and '%s' is not one", name);
    if (parameter->annotation.form == FORM_STRUCT && !parameter->is_tensor)
        fail_with_note(
            ctx, position,
            format_text(ctx, "for one of them, write %s: %s[]", name, parameter->annotation.name),
            "'%s' is a struct, so it must be a tensor", name);
    if (parameter->is_tensor && parameter->fallback)
        fail(ctx, parameter->fallback->position, "a tensor cannot have a default");
}

static Parameters parse_parameters(Parser *parser, Role role, Map *taken)
{
    Context *ctx = parser->ctx;
    Parameters parameters = {0};
    parser_expect(parser, TOKEN_OPEN_PAREN);
    while (parser_has_item(parser, parameters.count, TOKEN_CLOSE_PAREN)) {
        bool is_inout = role == ROLE_INPUT && parser->ahead.kind == TOKEN_NAME &&
                        parser_accept_word(parser, "inout");
        Node *name = parse_name(parser);
        if (map_get_named(taken, name->name))
            fail(ctx, name->position, "'%s' is declared twice", name->name);
        map_put_named(ctx, taken, name->name, name);
        Parameter parameter = parse_declaration(parser, name);
        parameter.role = is_inout ? ROLE_INOUT : role;
        if (parser->definition->is_kernel)
            check_kernel_parameter(ctx, &parameter);
        else
            check_function_parameter(ctx, &parameter);
        PUSH(ctx, parameters, parameter);
    }
    return parameters;
}

static void parse_signature(Parser *parser, Definition *definition)
{
    Map taken = {0};
    definition->params = parse_parameters(parser, ROLE_INPUT, &taken);
    if (parser->ahead.kind == TOKEN_ARROW)
        parser_accept(parser, TOKEN_NEWLINE);
    if (parser_accept(parser, TOKEN_ARROW)) {
        if (parser->token.kind != TOKEN_OPEN_PAREN)
            parser_fail(parser, definition->is_kernel ? "named outputs, as in (y: T[N])"
                                                      : "named results, as in (low, high)");
        definition->results = parse_parameters(parser, ROLE_OUTPUT, &taken);
    }
    definition->signature_end = parser->last_end;
}

static void parse_body(Parser *parser, Definition *definition)
{
    if (definition->is_kernel || !parser_accept(parser, TOKEN_ASSIGN)) {
        definition->body = parse_block(parser);
        return;
    }
    Statement *statement = NEW(parser->ctx, Statement);
    *statement = (Statement){.kind = STATEMENT_RETURN, .position = parser_position(parser)};
    statement->value = parse_expression(parser);
    PUSH(parser->ctx, definition->body, statement);
    parse_statement_end(parser);
}

Definition *start_definition(Parser *parser, Section section)
{
    Definition *definition = NEW(parser->ctx, Definition);
    definition->module = parser->module;
    definition->position = parser_position(parser);
    definition->comments = (Position){parser->lexer.source, parser->last_end};
    definition->is_kernel = parser_is_word(parser, parser_advance(parser), "kernel");
    const Node *name = parse_name(parser);
    definition->name = name->name;
    module_add(parser->ctx, parser->module, section, definition, name->position);
    PUSH(parser->ctx, parser->module->definitions, definition);
    return parser->definition = definition;
}

static void parse_definition(Parser *parser)
{
    Definition *definition = start_definition(parser, SECTION_CODE);
    parse_signature(parser, definition);
    parse_body(parser, definition);
    definition->end = parser->last_end;
    mark_locals(parser->ctx, definition);
}

static void parse_alias(Parser *parser)
{
    Definition *definition = start_definition(parser, SECTION_CODE);
    parser_expect(parser, TOKEN_ASSIGN);
    definition->alias_of = parse_name(parser)->name;
    definition->end = parser->last_end;
    parse_statement_end(parser);
}

static TransformKind find_transform(Context *ctx, const Node *name)
{
    Names names = {0};
    for (TransformKind kind = 0; kind < TRANSFORM_COUNT; kind++) {
        if (same_text(name->name, transform_names[kind]))
            return kind;
        PUSH(ctx, names, transform_names[kind]);
    }
    fail_with_note(ctx, name->position,
                   format_text(ctx, "there are %s", join_names(ctx, names, ", ")),
                   "unknown transformation '%s'", name->name);
}

/* A name inside any number of transformations. */
static void parse_subject(Parser *parser, Request *request)
{
    const Node *name = parse_name(parser);
    if (!parser_accept(parser, TOKEN_OPEN_PAREN)) {
        request->name = name->name;
        request->position = name->position;
        return;
    }
    Transform transform = {find_transform(parser->ctx, name), .position = name->position};
    parser_enter(parser);
    parse_subject(parser, request);
    parser_leave(parser);
    while (transform.kind == TRANSFORM_BATCH && parser_accept(parser, TOKEN_COMMA))
        PUSH(parser->ctx, transform.operands, parse_name(parser)->name);
    parser_expect(parser, TOKEN_CLOSE_PAREN);
    PUSH(parser->ctx, request->transforms, transform);
}

/* The text that would follow -D NAME=. */
static const char *parse_setting(Parser *parser)
{
    Text text = {parser->ctx};
    do {
        if (parser->token.kind == TOKEN_MINUS || (text.length && parser->token.kind == TOKEN_PLUS))
            text_add(&text, token_spellings[parser_advance(parser).kind]);
        if (parser->token.kind != TOKEN_NUMBER && parser->token.kind != TOKEN_NAME)
            parser_fail(parser, "a number or a name");
        Token token = parser_advance(parser);
        text_add_bytes(&text, parser->lexer.source->text + token.start,
                       (size_t)(token.end - token.start));
    } while (parser->token.kind == TOKEN_MINUS || parser->token.kind == TOKEN_PLUS);
    return text_string(&text);
}

static const Node *parse_key(Parser *parser, Map *taken)
{
    Node *key = parse_name(parser);
    if (map_get_named(taken, key->name))
        fail(parser->ctx, key->position, "'%s' is given twice", key->name);
    map_put_named(parser->ctx, taken, key->name, key);
    parser_expect(parser, TOKEN_ASSIGN);
    return key;
}

static void parse_binding(Parser *parser, Request *request, Map *taken)
{
    const Node *key = parse_key(parser, taken);
    if (!parser_accept(parser, TOKEN_OPEN_BRACKET)) {
        PUSH(parser->ctx, request->bindings,
             (Binding){key->name, parse_setting(parser), key->position});
        return;
    }
    Shape shape = {key->name, .position = key->position};
    while (parser_has_item(parser, shape.dims.count, TOKEN_CLOSE_BRACKET))
        PUSH(parser->ctx, shape.dims, parse_setting(parser));
    PUSH(parser->ctx, request->shapes, shape);
}

static Config parse_sizes(Parser *parser)
{
    Config sizes = {0};
    Map taken = {0};
    parser_expect(parser, TOKEN_OPEN_PAREN);
    while (parser_has_item(parser, sizes.count, TOKEN_CLOSE_PAREN)) {
        Setting size = {parse_key(parser, &taken)->name};
        Position position = parser_position(parser);
        const char *text = parse_setting(parser);
        if (!size_from_text(text, &size.value))
            fail(parser->ctx, position, "'%s' is not a size such as 512, 1e6 or 64Ki", text);
        PUSH(parser->ctx, sizes, size);
    }
    return sizes;
}

/* A comma may also end a list. */
static bool has_next(Parser *parser, bool is_binding)
{
    if (!parser_accept(parser, TOKEN_COMMA))
        return false;
    return is_binding ? parser->ahead.kind == TOKEN_ASSIGN : parser->token.kind == TOKEN_OPEN_PAREN;
}

static bool starts_clause(Parser *parser, Token token)
{
    return parser_is_word(parser, token, "with") || parser_is_word(parser, token, "at") ||
           parser_is_word(parser, token, "pack");
}

/* After a comma that ends the list, a word begins another clause or a definition. */
static bool has_next_name(Parser *parser)
{
    if (!parser_accept(parser, TOKEN_COMMA) || parser->token.kind != TOKEN_NAME)
        return false;
    TokenKind after = parser->ahead.kind;
    return after == TOKEN_COMMA || after == TOKEN_NEWLINE || after == TOKEN_SEMICOLON ||
           after == TOKEN_END || starts_clause(parser, parser->ahead);
}

static void parse_packs(Parser *parser, Request *request)
{
    parser_accept(parser, TOKEN_NEWLINE);
    do {
        const Node *name = parse_name(parser);
        if (request_packs(request, name->name))
            fail(parser->ctx, name->position, "'%s' is packed twice", name->name);
        PUSH(parser->ctx, request->packs, (Mention){name->name, name->position});
    } while (has_next_name(parser));
}

/* `with`, `at` and `pack`, in any order. */
static void parse_clauses(Parser *parser, Request *request)
{
    Map taken = {0};
    for (;;) {
        if (parser_accept_word_below(parser, "pack")) {
            parse_packs(parser, request);
            continue;
        }
        bool is_with = parser_accept_word_below(parser, "with");
        if (!is_with && !parser_accept_word_below(parser, "at"))
            return;
        parser_accept(parser, TOKEN_NEWLINE);
        do {
            if (is_with)
                parse_binding(parser, request, &taken);
            else
                PUSH(parser->ctx, request->sizes, parse_sizes(parser));
        } while (has_next(parser, is_with));
    }
}

static void parse_export(Parser *parser, Map *exported)
{
    parser_advance(parser);
    Request request = {parser->module, .export_name = parse_key(parser, exported)->name};
    parse_subject(parser, &request);
    parse_clauses(parser, &request);
    TokenKind next = parser->token.kind;
    bool starts_another = next == TOKEN_NAME && parser->ahead.kind == TOKEN_NAME;
    if (next != TOKEN_END && next != TOKEN_NEWLINE && next != TOKEN_SEMICOLON && !starts_another)
        parser_fail(parser, "',', 'with', 'at', 'pack' or the end of the export");
    PUSH(parser->ctx, parser->module->exports, request);
}

void parse_source(Context *ctx, Module *module, const Source *source, Importer *importer)
{
    if (source->length > MAX_SOURCE_BYTES)
        fail(ctx, NOWHERE, "%s is too long: source is limited to 1 MiB", source->name);
    if (!module_is_library(module))
        source = plain_source(ctx, source);
    Parser parser = parser_start(ctx, module, source);
    if (importer)
        look_ahead(&parser, importer);
    Map exported = {0};
    while (parser.token.kind != TOKEN_END) {
        Token token = parser.token;
        if (token.kind == TOKEN_NEWLINE || token.kind == TOKEN_SEMICOLON)
            parser_advance(&parser);
        else if (parser_is_word(&parser, token, "fn") || parser_is_word(&parser, token, "kernel"))
            parse_definition(&parser);
        else if (parser_is_word(&parser, token, "export"))
            parse_export(&parser, &exported);
        else if (parser_is_word(&parser, token, "const"))
            parse_constant(&parser);
        else if (parser_is_word(&parser, token, "struct"))
            parse_struct(&parser);
        else if (parser_is_word(&parser, token, "import"))
            parse_import(&parser);
        else if (parser_is_word(&parser, token, "alias") && module_is_library(module))
            parse_alias(&parser);
        else
            parser_fail(&parser, "'fn', 'kernel', 'const', 'struct', 'import' or 'export'");
    }
}
