/* Where the fields of a tensor of structs lie in its memory. */
#include "tensor/parts.h"

static Argument field_of(const Argument *whole, const Tensor *tensor)
{
    const StructField *field = tensor->field;
    Argument part = {tensor, .buffer = whole->buffer};
    Buffer *buffer = &part.buffer;
    int outer = whole->tensor->rank - 1;
    for (int d = 0; d < outer; d++)
        buffer->strides[d] /= type_info[field->type].bytes;
    for (int d = 0; d < field->rank; d++) {
        buffer->dims[outer + d] = field->dims[d];
        buffer->strides[outer + d] = shape_count(field->rank - d - 1, field->dims + d + 1);
    }
    if (buffer->bytes) {
        buffer->data += field->offset;
        buffer->start += field->offset;
        buffer->bytes -= (size_t)field->offset;
    }
    return part;
}

static void add_parts(Context *ctx, const Argument *argument, Parts *parts)
{
    const Tensor *tensor = argument->tensor;
    if (tensor && !tensor->layout)
        PUSH(ctx, *parts, *argument);
    for (int i = 0; tensor && tensor->layout && i < tensor->layout->fields.count; i++)
        PUSH(ctx, *parts, field_of(argument, tensor->fields[i]));
}

Parts argument_parts(Context *ctx, const Argument *argument)
{
    Parts parts = {0};
    add_parts(ctx, argument, &parts);
    return parts;
}

Parts arguments_parts(Context *ctx, const Arguments *arguments)
{
    Parts parts = {0};
    EACH_ARGUMENT (argument, arguments)
        add_parts(ctx, argument, &parts);
    return parts;
}
