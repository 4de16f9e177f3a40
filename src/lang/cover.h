/* Inferred ranges: temporaries that cover what their readers need, and indices whose uses disagree.
 *
 * A kernel is first surveyed. Where the plain rules would be an error, or an `edge` tensor is read,
 * a temporary gets a Cover, whose spans are placeholders, and its readers' subscripts are noted. If
 * there was any, the spans are solved from the last temporary to the first, and the kernel is
 * elaborated again with them. */
#ifndef KILN_LANG_COVER_H
#define KILN_LANG_COVER_H

#include "lang/elaborate.h"

/* A dimension that an index subscripts alone. */
typedef struct Use {
    const Node *access, *subscript;
    const View *view;
    int dimension;
    Span span;
} Use;

typedef LIST(Use) Uses;

/* A use counts only if there is none of an earlier kind. */
typedef enum Strength { USE_PLAIN, USE_GUARDED, USE_ELASTIC, STRENGTH_COUNT } Strength;

/* Subscripts as they stand in some ranges. */
typedef struct Reach {
    const View *view;
    Expr *subscripts[MAX_RANK];
    Ranges ranges;
    bool is_guarded;
} Reach;

typedef LIST(Reach) Reaches;

typedef struct Cover {
    int number; /* of the temporary, counting from 1 in the order of elaboration */
    int loose;  /* a bit for each dimension that follows the readers */
    Span spans[MAX_RANK];
    Span natural[MAX_RANK]; /* for a reader that has no other range; may have no length */

    /* Only in a survey. */
    Nodes indices;
    Span valid[MAX_RANK];  /* where the statement stays inside its tensors; may have no length */
    Span stated[MAX_RANK]; /* what the plain rules would give; the same */
    Expr *slack;           /* the offsets of its subscripts, and of those that it reads */
    Reaches needs;
} Cover;

typedef LIST(Cover *) Covers;

typedef struct Disagreement {
    Use first, other;
} Disagreement;

typedef struct Survey {
    bool is_final; /* `covers` are solved, and may be another context's */
    Covers covers;
    Integers widened; /* at each temporary's number: whether a reader was found to leave it */
    int attempts;     /* how often that has grown */
    bool restarts;    /* it has grown in this one */
    int temporaries;
    Map placeholders;

    /* Of the statement in hand. */
    bool is_noting, may_leave, leaves;
    Reaches reaches;
    LIST(Disagreement) disagreements;
} Survey;

/* range.c */
void uses_of(Elaborator *el, const char *index, Nodes users, Uses uses[STRENGTH_COUNT]);
bool spans_agree(Elaborator *el, Span a, Span b);
_Noreturn void fail_disagreement(Context *ctx, const Use *first, const Use *other);

/* cover.c */
bool view_is_elastic(const View *view);
Span natural_span(Context *ctx, const View *view, int d);
bool is_placeholder(const Elaborator *el, const Var *var);
bool is_settled(Elaborator *el, Expr *expr); /* it has no placeholder */
void note_access(Elaborator *el, const View *view, Expr **subscripts, bool is_named,
                 bool is_guarded);

/* For a subscript that is sure to leave `view`: true if a cover may mend that. */
bool may_cover_instead(Elaborator *el, const View *view, Expr *subscript);

/* A new temporary's steps, in order. The two that give a cover give NULL if it has none. */
int number_temporary(Elaborator *el);
Cover *find_cover(Elaborator *el, int number, Nodes indices, Nodes users);
Cover *cover_if_leaving(Elaborator *el, int number, Nodes indices, Nodes users);
Ranges open_cover(Elaborator *el, const Cover *cover, Nodes indices, Nodes users);
void describe_temporary(Elaborator *el, View *view, int number, Cover *cover, Nodes indices,
                        Nodes users);

/* offsets.c: an index's uses may differ by as much as its subscripts' offsets explain. */
void forget_offsets(Elaborator *el);
void note_disagreement(Elaborator *el, const Use *first, const Use *other);
Expr *statement_slack(Elaborator *el);
void check_offsets(Elaborator *el);

/* needs.c */
Expr *extreme_over(Context *ctx, Expr *expr, Ranges ranges, bool greatest); /* or NULL */
Span span_between(Context *ctx, Expr *start, Expr *end);
Expr *span_end(Context *ctx, Span span);
Span spans_joined(Elaborator *el, Span a, Span b, bool intersects); /* either may have no length */
void solve_covers(Elaborator *el);

#endif
