/* What jvp and vjp share: which values vary, and each node's partial derivatives. */
#ifndef KILN_TRANSFORM_DERIVATIVE_H
#define KILN_TRANSFORM_DERIVATIVE_H

#include "ir/assignment.h"
#include "ir/retry.h"
#include "ir/scan.h"
#include "transform/transform.h"

/* Differentiates one kernel, or one function by one of its parameters. */
typedef struct Deriver {
    Context *ctx;
    Map active;        /* the tensors and variables that vary */
    Map varying;       /* what varies() found for each node */
    Map links;         /* and links_of() */
    Map reaches;       /* how deep each node would be with its calls expanded */
    Position position; /* of the statement in hand, for a node that has none */
} Deriver;

/* How a factor applies to a change. A zero change gives zero, whatever the factor is. */
typedef enum Scaling {
    SCALING_TIMES,
    SCALING_OVER,
    SCALING_JOINT, /* times a factor that is a change too, so its zero also gives zero */
    SCALING_COUNT
} Scaling;

/* How a node changes with one operand. */
typedef struct Link {
    Expr *operand;
    Expr *factor; /* NULL is 1 */
    Expr *when;   /* elsewhere the operand has no effect; NULL is everywhere */
    Scaling scaling;
    bool guards;   /* `when` is that of a `where`, so elsewhere the operand may be anything */
    Ranges ranges; /* of a reduction, whose operand is each of its terms */
} Link;

typedef LIST(Link) Links;

/* apply.c */

void check_parameter_count(Context *ctx, int count, Position position);

/* partial.c */

/* Makes active whatever `block` works out from what is active already. */
void spread_activity(Deriver *deriver, Block block);

/* Whether a float follows something active, or an integer holds the bits of such a float. */
bool varies(Deriver *deriver, Expr *expr);

/* To the operands that vary, of a float that is no load or variable. A reduction's one link is to
 * its terms. Fails where there is no derivative. */
Links links_of(Deriver *deriver, Expr *expr);

/* A change times the link's factor, as `type`. The link's condition is left to the caller. */
Expr *link_scale(Context *ctx, const Link *link, Expr *change, Type type);

/* A NULL value is zero here, and a NULL condition is true. */
Expr *change_sum(Context *ctx, Expr *a, Expr *b);
Expr *change_where(Context *ctx, Expr *condition, Expr *change);

/* chain.c */

Expr *chain_product(Context *ctx, Scaling scaling, Expr *change, Expr *factor);

/* Of a call that chain_product() made; SCALING_COUNT for any other node. */
Scaling scaling_of(const Expr *expr);

/* Such a call as `*` or `/`, whose value is the same unless it is NaN; any other node as it is. */
Expr *without_chain_test(Context *ctx, Expr *expr);

/* reduction.c */

/* A reduction and those of its kind directly inside it, taken as one over several indices. */
typedef struct Terms {
    Ranges ranges;
    Expr *body;
} Terms;

Terms terms_of(Context *ctx, Expr *reduction);
Expr *reduce_over(Context *ctx, Reduction reduction, Ranges ranges, Expr *body);

/* Whether its rounding depends on the order of its terms. */
bool depends_on_order(const Expr *reduction);

Link reduction_link(Context *ctx, Expr *reduction);

/* compared.c */

/* A tangent follows a pointwise choice in one expression, which computes each operand once. A
 * gradient follows it in a statement for each operand, and those must agree. */
typedef enum Comparisons { COMPARISONS_IN_REDUCTIONS, COMPARISONS_ALL } Comparisons;

Block with_compared_sums_stored(Context *ctx, Block block, Comparisons which);

/* scans.c */

/* Makes loops of the running products and extremes that vary, whose derivatives are then linear. */
Block with_scans_as_loops(Context *ctx, const Kernel *kernel, Block block);

/* The position of the range along which a reduction is a scan, or -1. The ranges must be fixed. */
int scan_among(Context *ctx, Expr *reduction, Ranges ranges, Scan *scan);

/* others.c and retry.c: faster forms, for a kernel that will not be differentiated again. */

Block with_linear_products(Context *ctx, Block block);
Block with_plain_arithmetic_first(Context *ctx, Block block);

/* tangent.c */

/* The statements, each with one that does the same for the tangent. `tangents` has that of each
 * active parameter: a Tensor for a tensor, an Expr for a variable. */
Block with_tangents(Deriver *deriver, Block block, Map tangents);

/* The derivative by one parameter, through the body; NULL if that is zero everywhere. */
Function *function_partial(Context *ctx, Function *function, int param);

/* companion.c */

/* A name with `suffix` that is not yet `taken`, and now is; and a like tensor under it. */
const char *companion_name(Context *ctx, const char *name, const char *suffix, Map *taken);
Tensor *companion_of(Context *ctx, const Tensor *tensor, const char *suffix, Map *taken);

/* The names of a kernel's parameters, but for outputs if so asked, and of its sizes. */
Map signature_names(Context *ctx, const Kernel *kernel, bool with_outputs);
void require_float_result(Context *ctx, const Kernel *kernel);

/* A call to a function of the catalogue, private or not. */
Expr *library_call(Context *ctx, const char *name, int count, Expr **args);

/* The same element of another tensor. */
Expr *same_element(Context *ctx, const Expr *load, Tensor *tensor);

/* Scratch of the same shape, called NAME_suffix. */
Tensor *temporary_like(Context *ctx, Tensor *tensor, const char *suffix, Type type);

/* The tensors that a statement writes, but for a grid's locals. */
Tensors written_tensors(Context *ctx, Stmt *stmt);

/* An assignment of zero to every element. */
Stmt zero_fill(Context *ctx, Tensor *tensor);

/* And of each element of `from`, which has the same shape. */
Stmt whole_copy(Context *ctx, Tensor *tensor, Tensor *from);

/* Makes expressions load what the assignment has stored, where they would work that out again. */
Rewriter reuse_of_stored(Context *ctx, const Stmt *stmt);

/* versions.c */

/* What one assignment leaves in its tensor, as a tensor that nothing else writes. A loop or a
 * grid works in place, on versions that are copied for it just before. */
typedef struct Version {
    Stmt *stmt;
    Tensor *before; /* the version whose elements it starts from, or NULL */
} Version;

typedef struct History {
    Block forward;
    LIST(Version) versions;
    Map latest; /* of each tensor that the kernel writes */
} History;

/* A kernel's statements, over temporaries that keep the values from before each. `initial` has the
 * tensor that stands for each `inout` one at the start. */
History history_of(Context *ctx, Block block, Map initial);

/* gather.c */

/* For all `ranges`, `value` is to be added to `element` where `guard` holds, if there is one. */
typedef struct Share {
    Ranges ranges;
    Expr *element;
    Expr *value, *guard;
} Share;

typedef LIST(Share) Shares;

/* Adds a `+=` of the share to `total`, which has the shape of its tensor. */
void scatter_share(Context *ctx, Block *block, Tensor *total, const Share *share,
                   Position position);

/* Adds statements that set `total`, which has the shape of the shares' tensor, to their sum. */
void add_up_shares(Context *ctx, Block *block, Tensor *total, Shares shares);

#endif
