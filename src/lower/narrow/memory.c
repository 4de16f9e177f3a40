/* Narrow elements in memory: runs of them, the channels of pixels, and small tables. */
#include "lower/narrow/bundle.h"

#include "base/integer.h"

static const Words none = {0};

/* In entries: one shuffle looks up a part, and a byte reaches them all. */
enum { TABLE_PART = 16, LONGEST_TABLE = 256 };

Expr *whole_access(const Bundle *bundle, Expr *load)
{
    Expr *first = NULL;
    for (int t = bundle->tiles - 1; t >= 0; t--) {
        first = translate_target(bundle->frame, bundle->copies[t], load);
        bool is_even = first->op == OP_READ &&
                       (first->detail == ACCESS_CONTIGUOUS ||
                        (first->detail == ACCESS_STRIDED && is_close_step(first->args[1])));
        if (!is_even || (first->args[2]->lanes > 1 && first->args[2]->op != OP_SPLAT))
            return NULL;
    }
    return first;
}

static Expr *read_at(Context *ctx, const Expr *read, Access access, int64_t distance)
{
    Expr shape = *read, *mask = read->args[2];
    shape.type = TYPE_I32;
    shape.stored = type_is_integer(read->stored) ? read->stored : type_info[read->stored].raw;
    shape.detail = (int)access;
    shape.args =
        (Expr *[]){index_simplify(ctx, expr_add(ctx, read->args[0], expr_int(ctx, distance))),
                   expr_int(ctx, 1), mask->op == OP_SPLAT ? mask->args[0] : mask};
    return expr_make(ctx, shape);
}

Expr *register_at(Context *ctx, const Expr *read, int64_t distance)
{
    return read_at(ctx, read, ACCESS_WORDS, distance);
}

/* ---- Channels ---- */

static Expr *with_number(const Bundle *bundle, const char *row, Type type, Expr **three, int number)
{
    Expr *args[] = {three[0], three[1], three[2], expr_number(bundle->ctx, TYPE_I32, number)};
    return instruction(bundle, row, type, COUNT_OF(args), args);
}

/* One channel of the pixels in `count` registers. */
static Expr *channel_of(const Bundle *bundle, Type type, Expr **registers, int count, int channel)
{
    if (count == 1)
        return registers[0];
    if (count == 3)
        return with_number(bundle, "unzip_three", type, registers, channel);
    Expr *halves[2];
    for (ptrdiff_t h = 0; h < count / 2; h++)
        halves[h] = instruction(bundle, channel % 2 ? "unzip_odd" : "narrow_wrapping", type, 2,
                                registers + 2 * h);
    return channel_of(bundle, type, halves, count / 2, channel / 2);
}

static void zip(const Bundle *bundle, Type type, Expr *a, Expr *b, Expr **both)
{
    both[0] = instruction(bundle, "zip_low", type, 2, (Expr *[]){a, b});
    both[1] = instruction(bundle, "zip_high", type, 2, (Expr *[]){a, b});
}

void interleave_channels(const Bundle *bundle, Type type, Expr **registers, int count)
{
    Expr *between[MOST_REGISTERS];
    if (count == 2) {
        zip(bundle, type, registers[0], registers[1], registers);
    } else if (count == 3) {
        for (int r = 0; r < 3; r++)
            between[r] = registers[r];
        for (int r = 0; r < 3; r++)
            registers[r] = with_number(bundle, "zip_three", type, between, r);
    } else if (count == 4) {
        zip(bundle, type, registers[0], registers[2], between);
        zip(bundle, type, registers[1], registers[3], between + 2);
        zip(bundle, type, between[0], between[2], registers);
        zip(bundle, type, between[1], between[3], registers + 2);
    }
}

/* The place of a strided load's element among `step` neighbours that are all in the tensor, or -1.
 */
static int place_in_pixel(const Bundle *bundle, const Expr *load, int step)
{
    Context *ctx = bundle->ctx;
    const Frame *frame = bundle->frame;
    int last = load->count - 1;
    Expr *at = load->args[last], *length = load->tensor->dims[last];
    if (!expr_is_int(load->tensor->strides[last], 1))
        return -1;
    const Expr *own = translate(frame, bundle->copies[0], at);
    if (own->op == OP_CONST)
        return expr_is_int(length, step) && own->low >= 0 && own->low < step ? (int)own->low : -1;
    Facts facts = {frame->ranges, frame->assumed};
    int64_t usual = at->is_index ? index_constant(ctx, at) % step + step : 0;
    for (int tried = 0; tried < step && at->is_index; tried++) {
        int place = (int)((usual + tried) % step);
        Expr *first = expr_sub(ctx, at, expr_int(ctx, place));
        Expr *end = expr_add(ctx, first, expr_int(ctx, step));
        if (index_prove(ctx, &facts, expr_binary(ctx, OP_LE, expr_int(ctx, 0), first)) &&
            index_prove(ctx, &facts, expr_binary(ctx, OP_LE, end, length)))
            return place;
    }
    return -1;
}

/* Lanes of `bytes`, from whole pixels of `count` such lanes that start `back` before the read. */
static Words of_pixels(const Bundle *bundle, const Expr *read, int back, int bytes, int count,
                       int channel)
{
    int64_t length = 4 * read->lanes / type_info[read->stored].bytes;
    Words words = words_empty(bundle, bytes);
    for (int r = 0; r < words.count; r++) {
        Expr *registers[MOST_REGISTERS];
        for (int i = 0; i < count; i++)
            registers[i] = register_at(bundle->ctx, read, (r * count + i) * length - back);
        words.items[r] = channel_of(bundle, lanes_type(bytes, false), registers, count, channel);
    }
    return words;
}

/* Bytes at an even step are already halves of 16-bit lanes. */
static Words of_byte_pairs(Bundle *bundle, const Expr *read, int step, int place)
{
    Expr *eight = expr_int(bundle->ctx, 8);
    Words words = of_pixels(bundle, read, place, 2, step / 2, place / 2);
    bool is_signed = type_info[read->stored].is_signed;
    bundle->needs_order = true;
    if (place % 2 == 0 && !is_signed) {
        Words mask = words_splat(bundle, expr_int(bundle->ctx, UINT8_MAX), 2);
        for (int r = 0; r < words.count; r++)
            words.items[r] = expr_and(bundle->ctx, words.items[r], mask.items[r]);
        return words;
    }
    if (place % 2 == 0)
        words = words_by(bundle, "shl_by", TYPE_I16, words, eight);
    return words_by(bundle, "shr_by", lanes_type(2, is_signed), words, eight);
}

static Words of_channel(Bundle *bundle, const Expr *load, const Expr *read, int bytes)
{
    int step = (int)read->args[1]->low, size = type_info[read->stored].bytes;
    int place = place_in_pixel(bundle, load, step);
    if (place < 0)
        return none;
    return size == 1 && bytes > 1 && step % 2 == 0
               ? of_byte_pairs(bundle, read, step, place)
               : of_pixels(bundle, read, place, size, step, place);
}

/* ---- Tables ---- */

static Words looked_up(const Bundle *bundle, Tensor *table, int64_t length, Words at)
{
    Context *ctx = bundle->ctx;
    Expr *start = expr_int(ctx, 0);
    Expr *address = expr_make(ctx, (Expr){OP_ADDRESS, TYPE_I64, 1, 1, &start, .tensor = table});
    for (int r = 0; r < at.count; r++)
        at.items[r] = instruction(
            bundle, "look_up", table->type, 3,
            (Expr *[]){address, expr_number(ctx, TYPE_I32, (double)length), at.items[r]});
    return at;
}

/* Byte `number` of each entry of a `const` table, and zeros after its end. */
static Tensor *table_of_bytes(Context *ctx, const Tensor *table, int number, int64_t length)
{
    Value *values = NEW_ARRAY(ctx, Value, length);
    for (int64_t i = 0; i < length && i < table_length(table); i++)
        values[i].bits = table->values[i].bits >> 8 * number & UINT8_MAX;
    bool is_same = table->low >= 0 && table->high <= UINT8_MAX;
    const char *name =
        is_same ? table->name : format_text(ctx, "%s_%s", table->name, number ? "high" : "low");
    return table_new(ctx, name, TYPE_U8, 1, (Expr *[]){expr_int(ctx, length)}, values);
}

static int64_t in_whole_parts(int64_t length)
{
    return round_up(length, TABLE_PART);
}

static Words of_table(Bundle *bundle, Expr *load, int bytes)
{
    Context *ctx = bundle->ctx;
    Tensor *table = load->tensor;
    Expr *at = load->args[0];
    if (table->rank != 1 || table->role != ROLE_INPUT || at->low < 0 || bundle->tiles < 4)
        return none;
    if (table->values)
        at = expr_binary(ctx, OP_MIN, at, table->dims[0]);
    if (at->high >= LONGEST_TABLE)
        return none;
    int64_t length = in_whole_parts(at->high + 1);
    if (!table->values) {
        bool is_plain = type_is_integer(table->type) && type_info[table->type].bytes == 1 &&
                        load->stored == table->type && expr_is_int(table->strides[0], 1);
        return is_plain && length <= table->dims[0]->low
                   ? looked_up(bundle, table, length, words_of(bundle, at, 1))
                   : none;
    }
    if (bytes == 4 || load->stored != table->type)
        return none;
    Words places = words_of(bundle, at, 1);
    Words low = looked_up(bundle, table_of_bytes(ctx, table, 0, length), length, places);
    if (bytes == 1 || bytes_needed(load) == 1)
        return low;
    Words high = looked_up(bundle, table_of_bytes(ctx, table, 1, length), length, places);
    bundle->needs_order = true;
    return words_split(bundle, "zip", TYPE_U8, 2, (Words[]){low, high});
}

Words words_of_load(Bundle *bundle, Expr *load, int bytes)
{
    const Expr *read = whole_access(bundle, load);
    int size = type_info[load->stored].bytes;
    if (!read || size > 2)
        return load->count ? of_table(bundle, load, bytes) : none;
    bundle->needs_order |= size == 2;
    if (read->detail == ACCESS_STRIDED)
        return of_channel(bundle, load, read, bytes);
    Words words = words_empty(bundle, bytes > size && bundle->keeps_order ? bytes : size);
    for (int r = 0; r < words.count; r++)
        words.items[r] =
            read_at(bundle->ctx, read, words.bytes > size ? ACCESS_PAIRS : ACCESS_WORDS,
                    (int64_t)r * 4 * read->lanes / words.bytes);
    return words;
}
