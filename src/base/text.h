/* A growing text, and the wording of diagnostics. */
#ifndef KILN_BASE_TEXT_H
#define KILN_BASE_TEXT_H

#include "base/map.h"

/* Start one as `Text text = {ctx};`. */
typedef struct Text {
    Context *ctx;
    char *bytes;
    size_t length, capacity;
} Text;

void text_add(Text *text, const char *string);
void text_add_bytes(Text *text, const char *bytes, size_t length);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);

/* Terminated, and never NULL. */
const char *text_string(const Text *text);

/* How many letters, digits and underscores the text starts with. */
size_t word_length(const char *text);
bool is_word_letter(char letter);

/* A word with no digit first. */
bool is_identifier(const char *text);

/* A copy with no white space at either end. */
const char *trim_text(Context *ctx, const char *text, size_t length);

/* The parts between separators, trimmed. Empty ones count; NULL has none. */
Names split_text(Context *ctx, const char *text, char separator);

bool names_have(Names names, const char *name);
void names_add_once(Context *ctx, Names *names, const char *name);
const char *join_names(Context *ctx, Names names, const char *separator);

/* "c,opencl", from bits that stand for some of `count` names. */
const char *set_text(Context *ctx, unsigned bits, const char *const *names, int count);

/* `wanted`, or that with `joint` and a number, such that neither table has it. `more` may be NULL.
 */
const char *vacant_name(Context *ctx, const char *wanted, const char *joint, const Map *taken,
                        const Map *more);

/* The candidate that `name` is most likely a slip for, or NULL. */
const char *nearest_name(const char *name, Names candidates);

/* "; did you mean 'gen'?", or nothing. */
const char *suggestion(Context *ctx, const char *name, Names candidates);

/* Counted from 1. A column counts characters, not bytes. */
int position_line(Position position);
int position_column(Position position);
const char *position_text(Context *ctx, Position position); /* "file:line:column" */

/* "file:line:column: error: ..." with the line, a caret and the note; ends in a newline. */
const char *diagnostic_text(Context *ctx, const Diagnostic *diagnostic);

#endif
