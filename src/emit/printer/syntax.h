/* C as text. Binary operators always have a space on each side, and nothing else does, so the shape
 * of an expression can be read from its text. */
#ifndef KILN_EMIT_PRINTER_SYNTAX_H
#define KILN_EMIT_PRINTER_SYNTAX_H

#include "base/text.h"
#include "ir/type.h"

/* The loosest first. */
typedef enum Precedence {
    BINDS_LIST,
    BINDS_ASSIGNMENT,
    BINDS_CHOICE,
    BINDS_OR,
    BINDS_AND,
    BINDS_BIT_OR,
    BINDS_BIT_XOR,
    BINDS_BIT_AND,
    BINDS_EQUALITY,
    BINDS_ORDER,
    BINDS_SHIFT,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_PREFIX,
    BINDS_ATOM
} Precedence;

/* Of the separator that starts at `text`, such as " + " or ", ", whose length it gives too;
 * BINDS_ATOM if there is none. */
Precedence separator_at(const char *text, int *length);

/* What follows the bracketed group, string or single character that starts at `text`. */
const char *skip_unit(const char *text);

/* Of the loosest operator outside all brackets. */
Precedence precedence_of(const char *text);

const char *parenthesise(Context *ctx, const char *text, Precedence needed);
const char *unparenthesised(Context *ctx, const char *text);

/* Adds an expression, in parentheses if the end of `out` or the start of `following` calls for
 * them, or if compilers would warn without them. */
void add_operand(Text *out, const char *operand, const char *following);

const char *call_text(Context *ctx, const char *function, int count, const char *const *args);

typedef struct LiteralStyle {
    bool is_opencl;
    bool is_bits;  /* hexadecimal says more */
    bool is_typed; /* an i64 must not pass for an int */
} LiteralStyle;

const char *literal_text(Context *ctx, Type type, Value value, LiteralStyle style);

#endif
