/* Names and prints `const` tables. Each export has Tensors of its own, so equal tables are found by
 * their contents. */
#include "emit/tables.h"

#include "emit/fixed_text.h"
#include "emit/printer/syntax.h"
#include "ir/print.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* OpenCL 1.2 promises a kernel eight constant arrays, and 64 KiB for them. */
enum { LARGEST_CONSTANT_BYTES = (64 << 10) / 8 };

enum { COLUMNS = 100, SHORTEST_OWN_LINE = 4 };

/* On a GPU target, the host cannot read the kernels' arrays, and has its own. */
typedef enum Reader { READER_KERNELS, READER_HOST, READER_BUFFER } Reader;

struct FileTable {
    Reader reader;
    const char *name;
    const char *about; /* "TAPS: f32[5]" */
    Type type;
    const Value *values;
    int64_t count;  /* of those */
    int64_t length; /* of the array, which may be more */
    int64_t row;    /* the values that start a new line; 0 if the lines are just filled */
    bool is_printed;
    int buffer; /* OpenCL: 1 + its number among the buffers, or 0 */
};

static const char *about_text(Context *ctx, const Tensor *table)
{
    Names dims = {0};
    for (int d = 0; d < table->rank; d++)
        PUSH(ctx, dims, expr_text(ctx, table->dims[d]));
    return format_text(ctx, "%s: %s[%s]", table->name, type_name(table->type),
                       join_names(ctx, dims, ", "));
}

static bool is_taken(const Unit *unit, const char *name)
{
    EACH (printer, unit->printers)
        if (printer_has_name(*printer, name))
            return true;
    return false;
}

/* An array has the scope of the whole file, where headers have taken many names in lower case, and
 * <stdio.h> has its type. */
static const char *array_name(Unit *unit, const Tensor *table)
{
    Context *ctx = unit->ctx;
    const char *stem = table->name + strspn(table->name, "_");
    if (!isupper((unsigned char)*stem) || name_is_reserved(stem) || same_text(stem, "FILE"))
        stem = format_text(ctx, "%s_table", table->name);
    const char *name = variable_name(ctx, stem);
    if (is_taken(unit, name))
        name = stem = variable_name(ctx, format_text(ctx, "%s_%s", stem, type_name(table->type)));
    for (int number = 2; is_taken(unit, name); number++)
        name = format_text(ctx, "%s_%d", stem, number);
    return unique_global(unit, name);
}

static FileTable *file_table(Unit *unit, const Tensor *table, Reader reader)
{
    const char *about = about_text(unit->ctx, table);
    int64_t count = table_length(table);
    size_t bytes = (size_t)count * sizeof(Value);
    EACH (known, unit->tables)
        if ((*known)->reader == reader && same_text((*known)->about, about) &&
            memcmp((const void *)(*known)->values, (const void *)table->values, bytes) == 0)
            return *known;

    int64_t row = table->rank > 1 ? table->dims[table->rank - 1]->value.integer : 0;
    FileTable *added = NEW(unit->lasting, FileTable);
    *added = (FileTable){
        .reader = reader,
        .name = array_name(unit, table),
        .about = copy_string(unit->lasting, about),
        .type = table->type,
        .values = duplicate(unit->lasting, table->values, bytes),
        .count = count,
        .length = count,
        .row = row >= SHORTEST_OWN_LINE ? row : 0,
    };
    PUSH(unit->lasting, unit->tables, added);
    return added;
}

const char *define_table(void *unit, const Tensor *table, int64_t length)
{
    FileTable *array = file_table(unit, table, READER_KERNELS);
    array->length = length > array->length ? length : array->length;
    return array->name;
}

const char *define_host_table(void *unit, const Tensor *table, int64_t length)
{
    (void)length; /* only vectors read past a table's end */
    return file_table(unit, table, READER_HOST)->name;
}

static bool is_held_as_bits(Type type)
{
    return type_is_float(type) && type_is_narrow(type);
}

static const char *entry_text(Context *ctx, Type type, Value value, bool is_opencl)
{
    if (is_held_as_bits(type))
        return format_text(ctx, "0x%0*x", 2 * type_info[type].bytes,
                           (unsigned)value_encode(value, type));
    /* Some OpenCL compilers' NAN is no constant expression. */
    if (is_opencl && type_is_float(type) && isnan(value.real))
        return "0.0f / 0.0f";
    Type literal = type == TYPE_BOOL ? TYPE_I32 : type_info[type].compute;
    return literal_text(ctx, literal, value, (LiteralStyle){.is_opencl = is_opencl});
}

static void add_entries(Text *out, const FileTable *array, bool is_opencl)
{
    size_t line = 0;
    for (int64_t i = 0; i < array->count; i++) {
        const char *entry = entry_text(out->ctx, array->type, array->values[i], is_opencl);
        if (i == 0 || (array->row && i % array->row == 0) ||
            out->length - line + strlen(entry) + strlen(" ,") > COLUMNS) {
            line = out->length + 1;
            text_add(out, "\n   ");
        }
        text_format(out, " %s,", entry);
    }
}

static void add_array(Text *out, Printer *printer, const char *qualifiers, const FileTable *array,
                      bool is_opencl)
{
    text_format(out, "/* %s%s%s */\n", array->about,
                is_held_as_bits(array->type) ? ", as bits" : "",
                array->length > array->count ? ", then zeros to fill whole vectors" : "");
    text_format(out, "%s %s %s[%lld] = {", qualifiers, printer_element_type(printer, array->type),
                array->name, (long long)array->length);
    add_entries(out, array, is_opencl);
    text_add(out, "\n};\n\n");
}

const char *tables_text(Unit *unit, Printer *printer, const char *qualifiers)
{
    Target target = unit->backend->target;
    bool is_host = printer == unit->host && target != TARGET_C;
    Text out = {unit->ctx};
    EACH (item, unit->tables) {
        FileTable *array = *item;
        if (array->is_printed || array->reader != (is_host ? READER_HOST : READER_KERNELS))
            continue;
        add_array(&out, printer, qualifiers, array, target == TARGET_OPENCL && !is_host);
        array->is_printed = true;
    }
    return text_string(&out);
}

bool is_table_buffer(const Unit *unit, const Tensor *table)
{
    return unit->backend->target == TARGET_OPENCL &&
           table_length(table) * type_info[table->type].bytes > LARGEST_CONSTANT_BYTES;
}

int table_buffer_number(Unit *unit, const Tensor *table)
{
    FileTable *array = file_table(unit, table, READER_BUFFER);
    if (!array->buffer) {
        PUSH(unit->lasting, unit->table_buffers, array);
        array->buffer = unit->table_buffers.count;
    }
    return array->buffer - 1;
}

void add_table_buffers(Unit *unit, Text *out)
{
    Text rows = {unit->ctx};
    EACH (array, unit->table_buffers) {
        add_array(out, unit->host, "static const", *array, false);
        text_format(&rows, "        {%s, sizeof %s},\n", (*array)->name, (*array)->name);
    }
    if (rows.length)
        add_template(out, "opencl/tables.h",
                     (const char *const[]){"@TABLES@", text_string(&rows), NULL});
}
