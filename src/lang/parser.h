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

/* Turns `i` or `i < n` into a binder; false if the node is neither. */
bool make_binder(Context *ctx, Node *node);

/* `: TYPE[dims] strides [...] = default`, each part of which may be missing. */
Parameter parse_declaration(Parser *parser, Node *name);

Statements parse_block(Parser *parser);
void parse_statement_end(Parser *parser);

#endif
