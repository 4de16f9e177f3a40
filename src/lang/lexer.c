/* Source text, as plain_source() gives it, to tokens, one at a time. */
#include "lang/lexer.h"

#include <string.h>

const char *const token_spellings[TOKEN_COUNT] = {
    [TOKEN_OPEN_PAREN] = "(",    [TOKEN_CLOSE_PAREN] = ")",   [TOKEN_OPEN_BRACKET] = "[",
    [TOKEN_CLOSE_BRACKET] = "]", [TOKEN_OPEN_BRACE] = "{",    [TOKEN_CLOSE_BRACE] = "}",
    [TOKEN_SEMICOLON] = ";",     [TOKEN_COMMA] = ",",         [TOKEN_COLON] = ":",
    [TOKEN_SLICE] = ":+",        [TOKEN_ARROW] = "->",        [TOKEN_ASSIGN] = "=",
    [TOKEN_OR] = "or",           [TOKEN_AND] = "and",         [TOKEN_NOT] = "not",
    [TOKEN_EQUAL] = "==",        [TOKEN_NOT_EQUAL] = "!=",    [TOKEN_LESS] = "<",
    [TOKEN_LESS_EQUAL] = "<=",   [TOKEN_GREATER] = ">",       [TOKEN_GREATER_EQUAL] = ">=",
    [TOKEN_TILDE] = "~",         [TOKEN_BAR] = "|",           [TOKEN_CARET] = "^",
    [TOKEN_AMPERSAND] = "&",     [TOKEN_SHIFT_LEFT] = "<<",   [TOKEN_SHIFT_RIGHT] = ">>",
    [TOKEN_PLUS] = "+",          [TOKEN_MINUS] = "-",         [TOKEN_STAR] = "*",
    [TOKEN_SLASH] = "/",         [TOKEN_DOUBLE_SLASH] = "//", [TOKEN_PERCENT] = "%",
    [TOKEN_POWER] = "**",        [TOKEN_DOT] = ".",
};

/* What people bring from other languages, and paste from documents and web pages. */
static const struct {
    const char *text, *note;
} foreign_symbols[] = {
    {"&&", "write 'and'"},
    {"||", "write 'or'"},
    {"!", "write 'not'"},
    {"?", "write where(condition, a, b)"},
    {"/*", "a comment starts with #"},
    {"@", "write a matrix product as sum(k: a[i, k] * b[k, j])"},
    {"'", "text goes in double quotes"},
    {"\\", "a line goes on by itself inside brackets and after an operator"},
    {"\u00A0", "this is a non-breaking space; write a plain one"},
    {"\u200B", "this is a zero-width space; delete it"},
    {"\uFEFF", "this is a byte-order mark, which may only start a file; delete it"},
    {"\u201C", "this is a curly quote; write \""},
    {"\u2018", "this is a curly quote; write \""},
    {"\u2013", "this is a dash; write -"},
    {"\u2212", "this is a typeset minus; write -"},
    {"\u00D7", "write *"},
    {"\u2192", "write ->"},
};

static bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static bool is_word_character(int c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
}

/* -1 past the end. */
static int peek(const Lexer *lexer, int ahead)
{
    size_t offset = (size_t)lexer->offset + (size_t)ahead;
    return offset < lexer->source->length ? (unsigned char)lexer->source->text[offset] : -1;
}

/* The length of `text` if it comes next, else 0. */
static int match(const Lexer *lexer, const char *text)
{
    int length = 0;
    for (; text[length]; length++)
        if (peek(lexer, length) != (unsigned char)text[length])
            return 0;
    return length;
}

static Position here(const Lexer *lexer)
{
    return (Position){lexer->source, lexer->offset};
}

Lexer lexer_start(Context *ctx, const Source *source)
{
    return (Lexer){.ctx = ctx, .source = source, .previous = TOKEN_NEWLINE};
}

static void skip_space(Lexer *lexer)
{
    bool goes_on =
        lexer->brackets > 0 || lexer->previous == TOKEN_NEWLINE || lexer->previous >= TOKEN_COMMA;
    for (;;) {
        int c = peek(lexer, 0);
        if (c == '#') {
            while (peek(lexer, 0) != -1 && peek(lexer, 0) != '\n')
                lexer->offset++;
        } else if (c == ' ' || c == '\t' || c == '\f' || (c == '\n' && goes_on)) {
            lexer->offset++;
        } else {
            return;
        }
    }
}

/* Takes all that could belong to a number; the parser decides whether it is one. */
static TokenKind scan_number(Lexer *lexer)
{
    const char *exponent = match(lexer, "0x") || match(lexer, "0X") ? "pP" : "eE";
    while (is_word_character(peek(lexer, 0)) || peek(lexer, 0) == '.') {
        bool has_sign = peek(lexer, 1) == '+' || peek(lexer, 1) == '-';
        lexer->offset += has_sign && strchr(exponent, peek(lexer, 0)) ? 2 : 1;
    }
    return TOKEN_NUMBER;
}

static TokenKind scan_word(Lexer *lexer)
{
    int length = 0;
    while (is_word_character(peek(lexer, length)))
        length++;
    TokenKind found = TOKEN_NAME;
    for (TokenKind kind = TOKEN_OR; kind <= TOKEN_NOT; kind++)
        if (match(lexer, token_spellings[kind]) == length)
            found = kind;
    lexer->offset += length;
    return found;
}

static TokenKind scan_string(Lexer *lexer)
{
    Position start = here(lexer);
    for (lexer->offset++; peek(lexer, 0) != '"'; lexer->offset++) {
        if (peek(lexer, 0) <= 0 || peek(lexer, 0) == '\n')
            fail(lexer->ctx, start, "this text has no closing quote");
        lexer->offset += match(lexer, "\\\"") || match(lexer, "\\\\");
    }
    lexer->offset++;
    return TOKEN_STRING;
}

static void refuse_foreign_symbol(const Lexer *lexer)
{
    for (int i = 0; i < COUNT_OF(foreign_symbols); i++)
        if (match(lexer, foreign_symbols[i].text) && !match(lexer, "!="))
            fail_with_note(lexer->ctx, here(lexer), foreign_symbols[i].note, "unexpected '%s'",
                           foreign_symbols[i].text);
}

static TokenKind scan_symbol(Lexer *lexer)
{
    refuse_foreign_symbol(lexer);
    int c = peek(lexer, 0);
    int longest = 0;
    TokenKind found = TOKEN_END;
    for (TokenKind kind = TOKEN_OPEN_PAREN; kind < TOKEN_COUNT; kind++) {
        const char *spelling = token_spellings[kind];
        if (spelling && spelling[0] == c && match(lexer, spelling) > longest) {
            longest = match(lexer, spelling);
            found = kind;
        }
    }
    if (!longest && c > ' ' && c < 0x7F)
        fail(lexer->ctx, here(lexer), "unexpected '%c'", c);
    if (!longest && c > 0x7F)
        fail_with_note(lexer->ctx, here(lexer), "outside comments and quotes, source is ASCII",
                       "unexpected '%.*s'", 2 + (c >= 0xE0) + (c >= 0xF0),
                       lexer->source->text + lexer->offset);
    if (!longest)
        fail(lexer->ctx, here(lexer), "unexpected byte 0x%02X", (unsigned)c);
    lexer->offset += longest;
    return found;
}

static TokenKind scan(Lexer *lexer)
{
    int c = peek(lexer, 0);
    if (c == -1)
        return TOKEN_END;
    if (c == '\n') {
        lexer->offset++;
        return TOKEN_NEWLINE;
    }
    if (is_digit(c) || (c == '.' && is_digit(peek(lexer, 1))))
        return scan_number(lexer);
    if (is_word_character(c))
        return scan_word(lexer);
    return c == '"' ? scan_string(lexer) : scan_symbol(lexer);
}

Token lexer_next(Lexer *lexer)
{
    skip_space(lexer);
    Token token = {.start = lexer->offset};
    token.kind = scan(lexer);
    if (token.kind >= TOKEN_BAR && peek(lexer, 0) == '=') {
        token.update = token.kind;
        token.kind = TOKEN_UPDATE;
        lexer->offset++;
    }
    token.end = lexer->offset;
    if (token.kind == TOKEN_OPEN_PAREN || token.kind == TOKEN_OPEN_BRACKET)
        lexer->brackets++;
    if (token.kind == TOKEN_CLOSE_PAREN || token.kind == TOKEN_CLOSE_BRACKET)
        lexer->brackets--;
    lexer->previous = token.kind;
    return token;
}
