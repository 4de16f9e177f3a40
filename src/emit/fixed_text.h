/* The text that generated files take from templates/. */
#ifndef KILN_EMIT_FIXED_TEXT_H
#define KILN_EMIT_FIXED_TEXT_H

#include "emit/unit.h"

/* Adds a template and an empty line. `fills` is NULL, or a marker such as "@SET@", its text, and
 * so on to a NULL. */
void add_template(Text *out, const char *name, const char *const *fills);
const char *template_block(Context *ctx, const char *name, const char *const *fills);

/* Fixed text that a file holds only if something in it mentions `symbol`. */
typedef struct Fragment {
    const char *symbol;
    const char *template;
} Fragment;

typedef struct Prologue {
    const char *header; /* to include; or NULL, and then */
    const char *types;  /* what the code needs of one */

    /* The target's fragments, which end with an empty row and follow the shared ones. A fragment
     * may use those before it. */
    const Fragment *own;
    const char *guard; /* NULL, or an #if to open before all that it does not need itself */
} Prologue;

/* Adds what comes before `code`, with only the fragments that it needs. */
void add_prologue(Unit *unit, Text *out, Prologue prologue, const char *code);

/* Whether the prologue defines the entry point's name as a macro, which its definition must undo.
 */
bool is_hidden(const Unit *unit, const Routine *routine);

void add_heading(Text *out, const char *title);

#endif
