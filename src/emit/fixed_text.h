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

/* Includes the header, and adds what `code` needs of the shared fragments and then of the target's
 * `own`, which end with an empty row. A fragment may use those before it. */
void add_host_prologue(Unit *unit, Text *out, const char *header, const Fragment *own,
                       const char *code);

/* Whether the prologue defines the entry point's name as a macro, which its definition must undo.
 */
bool is_hidden(const Unit *unit, const Routine *routine);

void add_heading(Text *out, const char *title);

#endif
