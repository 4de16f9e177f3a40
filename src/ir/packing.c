/* The layout of a packed operand, and the loads that read it. */
#include "ir/packing.h"

#include "ir/index.h"

enum { WORD_BYTES = 4 };

Tensor *view_into(Context *ctx, Tensor *whole, int64_t offset, const Tensor *like, Type type)
{
    Tensor *view = NEW(ctx, Tensor);
    *view = (Tensor){like->name,
                     whole->role,
                     type,
                     type,
                     like->rank,
                     .whole = whole,
                     .position = whole->position};
    for (int d = 0; d < like->rank; d++) {
        view->dims[d] = like->dims[d];
        view->strides[d] = like->strides[d];
    }
    view->field = duplicate(ctx, &(StructField){.offset = offset}, sizeof(StructField));
    return view;
}

static Tensor *dense_like(Context *ctx, const Tensor *tensor, Type type, int rank, Expr **dims)
{
    const char *name = tensor->whole || tensor->layout
                           ? tensor->name
                           : format_text(ctx, "%s_packed", tensor->name);
    return tensor_new(ctx, name, ROLE_INPUT, type, rank, dims);
}

static Expr *tensor_bytes(Context *ctx, const Tensor *tensor)
{
    return expr_mul(ctx, tensor_elements(ctx, tensor),
                    expr_int(ctx, type_info[tensor->type].bytes));
}

/* ---- Layouts ---- */

static PackedLayout dense_layout(Context *ctx, Tensor *tensor)
{
    Tensor *dense = dense_like(ctx, tensor, tensor->type, tensor->rank, tensor->dims);
    PackedLayout layout = {-1, .bytes = tensor_bytes(ctx, dense)};
    if (!tensor->layout) {
        PackedPart part = {tensor, view_into(ctx, tensor, 0, dense, tensor->type), 1};
        PUSH(ctx, layout.parts, part);
        return layout;
    }
    dense->layout = tensor->layout;
    tensor_add_fields(ctx, dense);
    for (int i = 0; i < tensor->layout->fields.count; i++) {
        const Tensor *field = dense->fields[i];
        Tensor *view = view_into(ctx, tensor, field->field->offset, field, field->type);
        PUSH(ctx, layout.parts, (PackedPart){tensor->fields[i], view, 1});
    }
    return layout;
}

/* The groups of columns, then the others of the first `rank` dimensions. Gives their count. */
static int outer_dims(Context *ctx, const Tensor *tensor, int rank, int column, Expr **dims)
{
    Expr *steps = expr_ceil_div(ctx, tensor->dims[column], expr_int(ctx, PACKED_COLUMN_STEP));
    int count = 0;
    dims[count++] = expr_mul(ctx, steps, expr_int(ctx, PACKED_COLUMN_STEP / PACKED_GROUP));
    for (int d = 0; d < rank; d++)
        if (d != column)
            dims[count++] = tensor->dims[d];
    return count;
}

static int integers_in_a_word(Type type)
{
    return type_is_integer(type) && type_is_narrow(type) ? WORD_BYTES / type_info[type].bytes : 1;
}

/* Padding a short dimension to whole words may not add more than a tenth. */
static int run_along(Type type, const Expr *dim)
{
    int run = type == TYPE_BF16 ? 2 : integers_in_a_word(type);
    int64_t padding = dim->op == OP_CONST ? (run - dim->low % run) % run : 0;
    return padding && 10 * padding > dim->low ? 1 : run;
}

static PackedLayout interleaved_elements(Context *ctx, Tensor *tensor, int column)
{
    Expr *dims[MAX_RANK];
    int last = outer_dims(ctx, tensor, tensor->rank, column, dims) - 1;
    int run = last ? run_along(tensor->type, dims[last]) : 1;
    dims[last] = expr_ceil_div(ctx, dims[last], expr_int(ctx, run));
    dims[last + 1] = expr_int(ctx, PACKED_GROUP);
    Tensor *shape = dense_like(ctx, tensor, run > 1 ? TYPE_I32 : tensor->type, last + 2, dims);
    PackedLayout layout = {column, .bytes = tensor_bytes(ctx, shape)};
    PUSH(ctx, layout.parts,
         (PackedPart){tensor, view_into(ctx, tensor, 0, shape, shape->type), run});
    return layout;
}

static int64_t field_length(const StructField *field)
{
    int64_t length = 1;
    for (int d = 0; d < field->rank; d++)
        length *= field->dims[d];
    return length;
}

static int64_t bytes_in_a_group(const StructField *field)
{
    return PACKED_GROUP * field_length(field) * type_info[field->type].bytes;
}

/* Each field takes a multiple of 16 bytes, so all are aligned. */
static PackedLayout interleaved_structs(Context *ctx, Tensor *tensor, int column)
{
    Expr *dims[MAX_RANK];
    int outer = outer_dims(ctx, tensor, tensor->rank - 1, column, dims);
    int64_t record_bytes = 0, offset = 0;
    EACH (field, tensor->layout->fields)
        record_bytes += bytes_in_a_group(field);
    const Tensor *records = dense_like(ctx, tensor, TYPE_U8, outer, dims);
    PackedLayout layout = {
        column, .bytes = expr_mul(ctx, tensor_elements(ctx, records), expr_int(ctx, record_bytes))};
    for (int i = 0; i < tensor->layout->fields.count; i++) {
        Tensor *logical = tensor->fields[i];
        int64_t length = field_length(logical->field);
        int run =
            length % integers_in_a_word(logical->type) ? 1 : integers_in_a_word(logical->type);
        Type type = run > 1 ? TYPE_I32 : logical->type;
        dims[outer] = expr_int(ctx, length / run);
        dims[outer + 1] = expr_int(ctx, PACKED_GROUP);
        Tensor *shape = dense_like(ctx, logical, type, outer + 2, dims);
        for (int d = 0; d < outer; d++)
            shape->strides[d] = expr_mul(ctx, records->strides[d],
                                         expr_int(ctx, record_bytes / type_info[type].bytes));
        PUSH(ctx, layout.parts,
             (PackedPart){logical, view_into(ctx, tensor, offset, shape, type), run});
        offset += bytes_in_a_group(logical->field);
    }
    return layout;
}

static PackedLayout layout_new(Context *ctx, const Kernel *kernel, Tensor *tensor, int column)
{
    PackedLayout layout = column < 0       ? dense_layout(ctx, tensor)
                          : tensor->layout ? interleaved_structs(ctx, tensor, column)
                                           : interleaved_elements(ctx, tensor, column);
    EACH (part, layout.parts)
        part->physical->is_interleaved = column >= 0;
    layout.packer = packer_new(ctx, kernel, tensor, &layout);
    return layout;
}

void tensor_pack(Context *ctx, const Kernel *kernel, Tensor *tensor, int column)
{
    Packing *packing = NEW(ctx, Packing);
    packing->on_gpu = layout_new(ctx, kernel, tensor, -1);
    packing->in_c = column < 0 ? packing->on_gpu : layout_new(ctx, kernel, tensor, column);
    tensor->packing = packing;
    tensor->is_opaque = true;
}

const PackedLayout *packed_layout(const Tensor *tensor, Target target)
{
    if (!tensor || !tensor->packing)
        return NULL;
    return target == TARGET_C ? &tensor->packing->in_c : &tensor->packing->on_gpu;
}

/* ---- Loads ---- */

typedef struct Subscript {
    Expr *value;
    bool is_checked;
} Subscript;

static Subscript subscript_of(const Expr *load, int d)
{
    return (Subscript){load->args[d], load->detail >> d & 1};
}

/* A checked subscript may be negative. Past the end it reads padding, until its quotient is out of
 * range too. */
static Subscript quotient(Context *ctx, Subscript subscript, int divisor)
{
    Op op = subscript.is_checked ? OP_FLOORDIV : OP_QUOT;
    return (Subscript){expr_binary(ctx, op, subscript.value, expr_int(ctx, divisor)),
                       subscript.is_checked};
}

static Expr *rest(Context *ctx, Subscript subscript, int divisor)
{
    return expr_binary(ctx, subscript.is_checked ? OP_MOD : OP_REM, subscript.value,
                       expr_int(ctx, divisor));
}

/* The subscripts from `first` on as one, which is -1 if any of them is out of range. */
static Subscript flattened(Context *ctx, const Expr *load, int first)
{
    if (first + 1 == load->count)
        return subscript_of(load, first);
    Expr *flat = expr_int(ctx, 0), *all_inside = expr_bool(ctx, true);
    for (int d = first; d < load->count; d++) {
        Expr *dim = load->tensor->dims[d], *value = load->args[d];
        Expr *inside = load->detail >> d & 1 ? expr_within(ctx, value, dim) : expr_bool(ctx, true);
        flat = expr_add(ctx, expr_mul(ctx, flat, dim),
                        expr_select(ctx, inside, value, expr_int(ctx, 0)));
        all_inside = expr_and(ctx, all_inside, inside);
    }
    return (Subscript){expr_select(ctx, all_inside, flat, expr_int(ctx, -1)),
                       !expr_is_int(all_inside, true)};
}

static Expr *i32(Context *ctx, int number)
{
    return expr_number(ctx, TYPE_I32, number);
}

static Expr *element_of_word(Context *ctx, Expr *word, Expr *place, Type stored)
{
    int bits = 8 * type_info[stored].bytes;
    Expr *shift = expr_mul(ctx, i32(ctx, bits), expr_convert(ctx, TYPE_I32, place));
    if (type_is_integer(stored) && type_info[stored].is_signed) {
        Expr *top = expr_binary(ctx, OP_SHL, word, expr_sub(ctx, i32(ctx, 32 - bits), shift));
        return expr_binary(ctx, OP_SHR, top, i32(ctx, 32 - bits));
    }
    Expr *low =
        expr_binary(ctx, OP_AND, expr_binary(ctx, OP_SHR, word, shift), i32(ctx, (1 << bits) - 1));
    return type_is_float(stored) ? expr_decode(ctx, stored, expr_convert(ctx, TYPE_U32, low)) : low;
}

static Expr *interleaved_load(Context *ctx, const Expr *load, const PackedPart *part, int column)
{
    const Tensor *whole = load->tensor->whole;
    int outer = whole ? whole->rank - 1 : load->count, count = 0;
    Subscript subscripts[MAX_RANK];
    subscripts[count++] = quotient(ctx, subscript_of(load, column), PACKED_GROUP);
    for (int d = 0; d < outer; d++)
        if (d != column)
            subscripts[count++] = subscript_of(load, d);
    if (whole)
        subscripts[count++] = flattened(ctx, load, outer);
    Subscript along = subscripts[count - 1];
    subscripts[count - 1] = quotient(ctx, along, part->run);
    subscripts[count++] = (Subscript){rest(ctx, subscript_of(load, column), PACKED_GROUP)};

    Expr *values[MAX_RANK];
    int checked = 0;
    for (int d = 0; d < count; d++) {
        values[d] = subscripts[d].value;
        checked |= subscripts[d].is_checked ? 1 << d : 0;
    }
    if (part->run > 1)
        return element_of_word(ctx, expr_load(ctx, part->physical, values, checked),
                               rest(ctx, along, part->run), load->stored);
    return expr_make(ctx,
                     (Expr){OP_LOAD, load->type, .count = count, .args = values, .detail = checked,
                            .stored = load->stored, .tensor = part->physical});
}

Expr *packed_load(Context *ctx, Expr *load, Target target)
{
    const Tensor *tensor = load->tensor;
    const PackedLayout *layout = packed_layout(tensor->whole ? tensor->whole : tensor, target);
    if (!layout)
        return load;
    EACH (part, layout->parts)
        if (part->logical == tensor)
            return layout->column < 0 ? load_moved(ctx, load, part->physical)
                                      : interleaved_load(ctx, load, part, layout->column);
    return load;
}
