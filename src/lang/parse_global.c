/* Parsing constants, structs and imports. */
#include "lang/parser.h"

/* Every row must have the shape of `first`. */
static void check_rows(Context *ctx, const Node *row, const Node *first)
{
    if ((row->kind == NODE_LIST) != (first->kind == NODE_LIST))
        fail(ctx, row->position, "this table is ragged: expected a %s, like its first item",
             first->kind == NODE_LIST ? "row" : "number");
    if (row->kind != NODE_LIST)
        return;
    if (row->args.count != first->args.count)
        fail_with_note(ctx, row->position, "pad the shorter one with zeros",
                       "this table is ragged: the first row has %d item%s, and this has %d",
                       first->args.count, first->args.count == 1 ? "" : "s", row->args.count);
    if (row->args.count == 0)
        fail(ctx, row->position, "a table cannot be empty");
    EACH (item, row->args)
        check_rows(ctx, *item, first->args.items[0]);
}

static void check_constant(Context *ctx, const Definition *definition, const Parameter *value)
{
    Position position = value->name->position;
    if (value->strides.count || value->edge)
        fail(ctx, position, "a constant cannot have %s", value->edge ? "an edge" : "strides");
    if (value->annotation.form != FORM_NONE && value->annotation.form != FORM_CONCRETE)
        fail(ctx, position, "a constant's type must be a number type, such as f32, not '%s'",
             value->annotation.name);
    if (definition->indices.count && value->fallback->kind == NODE_LIST)
        fail_with_note(ctx, value->fallback->position, "leave out the indices, or give a formula",
                       "a table has either indices or a list of values");
    check_rows(ctx, value->fallback, value->fallback);
}

void parse_constant(Parser *parser)
{
    Context *ctx = parser->ctx;
    Node *name = NEW(ctx, Node);
    *name = (Node){NODE_NAME, .position = {parser->lexer.source, parser->ahead.start},
                   .end = parser->ahead.end};
    Definition *definition = start_definition(parser, SECTION_CONSTANTS);
    name->name = definition->name;
    if (parser_accept(parser, TOKEN_OPEN_BRACKET))
        while (parser_has_item(parser, definition->indices.count, TOKEN_CLOSE_BRACKET)) {
            if (parser->token.kind == TOKEN_NUMBER && parser->ahead.kind == TOKEN_CLOSE_BRACKET)
                fail_with_note(ctx, parser_position(parser),
                               format_text(ctx,
                                           "write const %s = [...], or const %s: f32[4] = [...]",
                                           name->name, name->name),
                               "a table's size follows its type");
            Node *index = parse_binder(parser);
            PUSH(ctx, definition->indices, index);
        }
    Parameter value = parse_declaration(parser, name);
    if (!value.fallback)
        parser_fail(parser, "'=' and a value");
    check_constant(ctx, definition, &value);
    PUSH(ctx, definition->params, value);
    definition->end = parser->last_end;
    parse_statement_end(parser);
}

static Parameter parse_field(Parser *parser, const Definition *definition)
{
    Context *ctx = parser->ctx;
    Parameter field = parse_declaration(parser, parse_name(parser));
    const Node *name = field.name;
    if (definition->params.count == MAX_LIST_LENGTH)
        fail(ctx, name->position, "a struct is limited to %d fields", MAX_LIST_LENGTH);
    EACH (earlier, definition->params)
        if (same_text(earlier->name->name, name->name))
            fail(ctx, name->position, "'%s' is declared twice", name->name);
    if (field.annotation.form != FORM_CONCRETE ||
        type_info[field.annotation.type].kind == KIND_COMPLEX)
        fail(ctx, name->position, "the field '%s' needs a real type, as in %s: f16 or %s: u8[16]",
             name->name, name->name, name->name);
    if (field.strides.count || field.edge || field.fallback)
        fail(ctx, name->position, "a field has only a type and a size");
    return field;
}

void parse_struct(Parser *parser)
{
    Definition *definition = start_definition(parser, SECTION_STRUCTS);
    Type type;
    if (type_from_name(definition->name, &type))
        fail(parser->ctx, definition->position, "'%s' is a type already", definition->name);
    parser_accept(parser, TOKEN_NEWLINE);
    parser_expect(parser, TOKEN_OPEN_BRACE);
    for (int items = 0; parser_has_item(parser, items, TOKEN_CLOSE_BRACE);) {
        Parameter field = parse_field(parser, definition);
        PUSH(parser->ctx, definition->params, field);
        bool ends_line =
            parser_accept(parser, TOKEN_NEWLINE) || parser_accept(parser, TOKEN_SEMICOLON);
        items = ends_line ? 0 : definition->params.count;
    }
    if (definition->params.count == 0)
        fail(parser->ctx, definition->position, "the struct '%s' has no fields", definition->name);
    definition->end = parser->last_end;
}

/* look_ahead() has read the file. */
void parse_import(Parser *parser)
{
    parser_advance(parser);
    if (parser->token.kind != TOKEN_STRING)
        parser_fail(parser, "a file's name in double quotes, as in import \"formats.kiln\"");
    parse_string(parser);
    parse_statement_end(parser);
}

typedef struct Import {
    const char *path;
    Position position;
} Import;

typedef struct Preview {
    Parser parser;
    LIST(Import) imports;
} Preview;

static void skim(Context *ctx, void *data)
{
    Preview *preview = data;
    Parser *parser = &preview->parser;
    for (int braces = 0; parser->token.kind != TOKEN_END;) {
        Token token = parser_advance(parser);
        Position position = parser_position(parser);
        braces += (token.kind == TOKEN_OPEN_BRACE) - (token.kind == TOKEN_CLOSE_BRACE);
        if (braces == 0 && parser->token.kind == TOKEN_STRING &&
            parser_is_word(parser, token, "import"))
            PUSH(ctx, preview->imports, (Import){parse_string(parser), position});
        else if (braces == 0 && parser->token.kind == TOKEN_NAME &&
                 parser_is_word(parser, token, "struct"))
            map_put_named(ctx, &parser->structs, source_text(ctx, position, parser->token.end),
                          data);
    }
}

/* A bad token ends the search. Parsing meets it again, after any error that comes before it. */
void look_ahead(Parser *parser, Importer *importer)
{
    Preview preview = {*parser};
    context_try(parser->ctx, skim, &preview);
    parser->structs = preview.parser.structs;
    EACH (import, preview.imports)
        import_file(parser->ctx, importer, parser->module, import->path, import->position);
}
