/* Source text to tokens, one at a time. */
#ifndef KILN_LANG_LEXER_H
#define KILN_LANG_LEXER_H

#include "base/context.h"

typedef enum TokenKind {
    TOKEN_END,
    TOKEN_NEWLINE, /* one for any run of line ends, and none where a statement must go on */
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_OPEN_PAREN,
    TOKEN_CLOSE_PAREN,
    TOKEN_OPEN_BRACKET,
    TOKEN_CLOSE_BRACKET,
    TOKEN_OPEN_BRACE,
    TOKEN_CLOSE_BRACE,
    TOKEN_SEMICOLON,

    /* A statement goes on after any of the rest. */
    TOKEN_COMMA,
    TOKEN_COLON,
    TOKEN_DOT,
    TOKEN_SLICE,
    TOKEN_ARROW,
    TOKEN_ASSIGN,
    TOKEN_UPDATE, /* += and its like */
    TOKEN_OR,
    TOKEN_AND,
    TOKEN_NOT,
    TOKEN_EQUAL,
    TOKEN_NOT_EQUAL,
    TOKEN_LESS,
    TOKEN_LESS_EQUAL,
    TOKEN_GREATER,
    TOKEN_GREATER_EQUAL,
    TOKEN_TILDE,

    /* These also come with `=` after them, as TOKEN_UPDATE. */
    TOKEN_BAR,
    TOKEN_CARET,
    TOKEN_AMPERSAND,
    TOKEN_SHIFT_LEFT,
    TOKEN_SHIFT_RIGHT,
    TOKEN_PLUS,
    TOKEN_MINUS,
    TOKEN_STAR,
    TOKEN_SLASH,
    TOKEN_DOUBLE_SLASH,
    TOKEN_PERCENT,
    TOKEN_POWER,
    TOKEN_COUNT
} TokenKind;

/* NULL for the kinds whose text varies. */
extern const char *const token_spellings[TOKEN_COUNT];

typedef struct Token {
    TokenKind kind;
    TokenKind update; /* TOKEN_UPDATE: the operator */
    int start, end;
} Token;

typedef struct Lexer {
    Context *ctx;
    const Source *source;
    int offset;
    int brackets; /* open ( and [ */
    TokenKind previous;
} Lexer;

Lexer lexer_start(Context *ctx, const Source *source);
Token lexer_next(Lexer *lexer);

#endif
