/* What the parsers of expressions, statements and definitions share. */
#ifndef KILN_LANG_PARSER_H
#define KILN_LANG_PARSER_H

#include "lang/syntax.h"

typedef struct Parser {
    Context *ctx;
    Module *module;
    Definition *definition;
    Lexer lexer;
    Token token, ahead;
    int last_end; /* of the token before */
    int depth;
    Map structs; /* the names of those that this file defines, further on too */
} Parser;

Parser parser_start(Context *ctx, Module *module, const Source *source);
Position parser_position(const Parser *parser);
Token parser_advance(Parser *parser);
bool parser_accept(Parser *parser, TokenKind kind);
void parser_expect(Parser *parser, TokenKind kind);
_Noreturn void parser_fail(const Parser *parser, const char *expected);

/* No word but `and`, `or` and `not` is reserved: each is a keyword only where one is expected. */
bool parser_is_word(const Parser *parser, Token token, const char *word);
bool parser_accept_word(Parser *parser, const char *word);

/* The same, and the word may be on a later line. */
bool parser_accept_word_below(Parser *parser, const char *word);

/* Steps through a list with commas, after its opening bracket; false once `close` is taken. */
bool parser_has_item(Parser *parser, int items_so_far, TokenKind close);

void parser_enter(Parser *parser);
void parser_leave(Parser *parser);

Node *parse_name(Parser *parser);
Node *parse_expression(Parser *parser);

/* After the opening bracket, up to and with the closing one. */
Nodes parse_list(Parser *parser, TokenKind close);

/* `i < n` or `m <= i < n`, where nothing else may stand. */
Node *parse_binder(Parser *parser);

/* A table's values in brackets, or else an expression. */
Node *parse_table(Parser *parser);

void note_mention(Parser *parser, Section section, const char *name);
const char *parse_string(Parser *parser);

/* Turns `i`, `i < n` or `m <= i < n` into a binder; false if the node is none of them. */
bool make_binder(Context *ctx, Node *node);

/* `: TYPE[dims] strides [...] edge clamp = default`, each part of which may be missing. */
Parameter parse_declaration(Parser *parser, Node *name);
void refuse_struct(Context *ctx, Annotation annotation, const Node *name);

Statements parse_block(Parser *parser);
void parse_statement_end(Parser *parser);

/* Takes the keyword and the name. */
Definition *start_definition(Parser *parser, Section section);

/* parse_global.c */
void parse_constant(Parser *parser);
void parse_struct(Parser *parser);
void parse_import(Parser *parser);

/* Reads the file's imports and finds its structs, which definitions above them may use. */
void look_ahead(Parser *parser, Importer *importer);

#endif
