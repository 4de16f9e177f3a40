/* The one printer for the C family: statements and expressions of Loop IR, and the helpers that
 * they need. Whatever stands around them is the caller's, who must provide:
 *
 *   C       <math.h> <stdbool.h> <stdint.h> <string.h>, and <immintrin.h> or <arm_neon.h>;
 *           KILN_INLINE (static inline, forced); KILN_AVX2 and KILN_AVX512 (target attributes);
 *           KILN_UNROLL (before a `for`).
 *   CUDA    <math.h> <stdint.h>, and the headers that printer_headers() lists.
 *   OpenCL  the fp64 pragma where it is needed; ROLE_LOCAL tensors in __local memory, and all
 *           others in __global memory, but for tables in __constant memory. */
#ifndef KILN_EMIT_PRINTER_H
#define KILN_EMIT_PRINTER_H

#include "base/text.h"
#include "ir/loop.h"

typedef struct Printer Printer;

/* For one section of a C file, or for the device code of a GPU target, which ignores `isa`. Host
 * code takes TARGET_C with ISA_PORTABLE, whose helpers are plain C. The helpers of different
 * dialects and sections have different names, so one file may hold a printer of each. */
Printer *printer_new(Context *ctx, Target target, Isa isa);

/* Has it allocate from `ctx`, which may be a scope of its own context: only its helpers and the
 * names that it has used outlive that. Begins a function. */
void printer_work_in(Printer *printer, Context *ctx);

/* Leaves the helpers of scalar integer arithmetic, which are alike in every section of a C file, to
 * `plain`. Its helpers must come first in the file. */
void printer_share_helpers(Printer *printer, Printer *plain);

/* A STMT_PART as a function. */
typedef struct PartText {
    const char *role, *parameters, *body;
    bool is_called; /* it runs long enough to be worth a call; otherwise it must be inlined */
    unsigned features;
} PartText;

/* Needed to print a STMT_PART. The definer adds the function to the file, and gives its name. */
typedef const char *PartDefiner(void *data, PartText part);
void printer_define_parts_by(Printer *printer, PartDefiner *definer, void *data);

/* Needed to print a read of a `const` table that is no parameter. The definer adds the table to the
 * file, with zeros after it up to `length` elements, and gives its name. */
typedef const char *TableDefiner(void *data, const Tensor *table, int64_t length);
void printer_define_tables_by(Printer *printer, TableDefiner *definer, void *data);

/* Whether a helper or a variable has had the name. */
bool printer_has_name(const Printer *printer, const char *name);

/* Keeps helpers and variables from taking a name that the file defines. It is not copied. */
void printer_reserve_global(Printer *printer, const char *name);

/* Forgets the names of variables and tensors. Call it before each function. */
void printer_begin_function(Printer *printer);

/* A name like `wanted` that nothing else in this function has. */
const char *printer_fresh_name(Printer *printer, const char *wanted);

/* The first call chooses the name, so ask for the parameters before printing a body. */
const char *printer_var_name(Printer *printer, const Var *var);
const char *printer_tensor_name(Printer *printer, const Tensor *tensor);

/* The type of a scalar value, and of an element that a tensor's pointer points at. */
const char *printer_scalar_type(Printer *printer, Type type);
const char *printer_element_type(Printer *printer, Type stored);

/* What a pass, or a part of one, takes from outside itself. */
typedef struct Uses {
    Tensors tensors; /* in order of first use, but for the next */
    Tensors tables;
    Vars vars;   /* the same; a pass's `program` and `worker` are among them, if they are used */
    Map used;    /* all of those, and the tensors of structs that have a field among them */
    Map written; /* likewise: tensors that it stores to, and variables that it sets */
} Uses;

/* The pass as it will print, with no unused variables. Print the blocks of the result. */
Pass printer_prepare(Printer *printer, const Pass *pass);

/* Of `setup`, `body` and `finish`; not of `programs`. */
Uses pass_uses(Context *ctx, const Pass *pass);
Uses block_uses(Context *ctx, Block block);
bool uses_var(const Uses *uses, const Var *var);
bool uses_tensor(const Uses *uses, const Tensor *tensor);
bool uses_for_writing(const Uses *uses, const Tensor *tensor);

/* Whole lines, `depth` levels of four spaces in. */
void print_block(Printer *printer, Text *out, Block block, int depth);

/* A scalar expression, on one line. print_operand() adds parentheses unless it is a name, a call
 * or the like. */
const char *print_expr(Printer *printer, Expr *expr);
const char *print_operand(Printer *printer, Expr *expr);

/* The types and helpers needed since the last call, callees first, each followed by an empty line.
 */
const char *printer_helpers(Printer *printer);
Names printer_headers(Printer *printer); /* such as "cuda_fp16.h" */

/* Adds a statement or a signature as whole lines, broken to fit 100 columns. */
void print_line(Text *out, int depth, const char *format, ...) PRINTF_LIKE(3);

/* `text`, which may have several lines, made safe to stand inside a block comment. */
const char *comment_text(Context *ctx, const char *text);

const char *declaration(Context *ctx, const char *type, const char *name);
const char *string_literal(Context *ctx, const char *text, size_t length);
const char *pointer_type(Context *ctx, const char *element, bool is_written);

/* Whether C, C++ or libc keeps `name` for itself, so that no function may have it. */
bool name_is_reserved(const char *name);

/* Whether a function may have `name`, though some system's header might use it too. */
bool name_may_be_in_headers(const char *name);

/* `name` as a parameter or variable of any target: with an underscore added where it must be. */
const char *variable_name(Context *ctx, const char *name);

#endif
