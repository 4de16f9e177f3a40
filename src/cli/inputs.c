/* The ARGs of a command: their values, and what they say of a kernel's types and shapes. */
#include "cli/cli.h"
#include "tensor/array_file.h"
#include "transform/transform.h"

#include <inttypes.h>
#include <string.h>

#include "base/system.h"

typedef struct Input {
    const char *name;
    const char *text;
    const Declared *declared; /* NULL for a size */
    bool is_literal;
    Array array; /* a literal's has a provisional type */
} Input;

typedef LIST(Input) Inputs;

/* Of the NAME in NAME=VALUE, or 0. A path such as lr=0.1/x.npy only looks like that. */
static size_t name_length(const char *word)
{
    size_t length = word_length(word);
    if (word[length] != '=')
        return 0;
    const char *value = word + length + 1;
    bool is_path = file_exists(word) && !array_is_literal(value) && !file_exists(value);
    return is_path ? 0 : length;
}

const char *input_value(const char *word)
{
    size_t length = name_length(word);
    return length ? word + length + 1 : word;
}

/* After the first WHAT, a word that is neither a name nor a .kiln file can only be an ARG. */
static bool is_input(Context *ctx, const char *word, bool has_what)
{
    return array_is_literal(word) || name_length(word) || file_has_extension(word, ".npy") ||
           array_file_has_names(array_path_of(ctx, word)) ||
           (has_what && !is_identifier(word) && !contains_in_any_case(word, ".kiln"));
}

void separate_inputs(Context *ctx, Options *options)
{
    Names whats = {0};
    EACH (word, options->words) {
        Names *list =
            is_input(ctx, *word, whats.count || options->source) ? &options->inputs : &whats;
        PUSH(ctx, *list, *word);
    }
    options->words = whats;
}

static Input *find_input(Inputs inputs, const char *name)
{
    EACH (input, inputs)
        if (same_text(input->name, name))
            return input;
    return NULL;
}

/* Whether the parameter is still in the signature. Binding an operand to a type keeps it there. */
static bool is_open(const Request *request, const Declared *declared)
{
    const char *value = bound_value(request->bindings, declared->name);
    Type type;
    return !value || type_from_name(value, &type);
}

static bool is_positional(const Request *request, const Declared *declared)
{
    return is_open(request, declared) && !(declared->is_tensor && declared->role == ROLE_OUTPUT);
}

static _Noreturn void refuse_extra(Context *ctx, const Request *request, Declareds parameters,
                                   const char *word)
{
    Names names = {0};
    EACH (declared, parameters)
        if (is_positional(request, declared))
            PUSH(ctx, names, declared->name);
    fail_usage(ctx, "'%.60s' is one argument too many: %s takes (%s)", word, request->name,
               join_names(ctx, names, ", "));
}

/* Named words are placed first, and the others go to the parameters that remain. */
static Inputs name_inputs(Context *ctx, const Request *request, Declareds parameters, Names words)
{
    Inputs inputs = {0};
    EACH (word, words) {
        size_t length = name_length(*word);
        if (!length)
            continue;
        const char *name = copy_text(ctx, *word, length);
        if (find_input(inputs, name))
            fail_usage(ctx, "'%s' is given twice", name);
        PUSH(ctx, inputs, (Input){name, input_value(*word)});
    }
    int next = 0;
    EACH (word, words) {
        if (name_length(*word))
            continue;
        while (next < parameters.count && (!is_positional(request, &parameters.items[next]) ||
                                           find_input(inputs, parameters.items[next].name)))
            next++;
        if (next == parameters.count)
            refuse_extra(ctx, request, parameters, *word);
        PUSH(ctx, inputs, (Input){parameters.items[next].name, *word});
    }
    return inputs;
}

/* Blocks suit only structs, or plain bytes. A tensor of fewer dimensions takes the rows end to end.
 */
static void fit_blocks(Context *ctx, Input *input)
{
    const Declared *declared = input->declared;
    Array *array = &input->array;
    if (!declared || declared->type_variable || declared->type != TYPE_U8 || declared->rank < 2)
        fail_with_note(ctx, NOWHERE, "a kernel such as dequantize_q4_0 makes numbers of blocks",
                       "'%s' takes numbers, but %s holds blocks of %s", input->name, input->text,
                       array->format);
    while (array->rank > declared->rank) {
        array->dims[1] *= array->dims[0];
        memmove(array->dims, array->dims + 1, (size_t)--array->rank * sizeof *array->dims);
    }
}

static void load_input(Context *ctx, const Request *request, Declareds parameters, Input *input)
{
    EACH (declared, parameters)
        if (same_text(declared->name, input->name))
            input->declared = declared;
    if (input->declared && !is_open(request, input->declared))
        fail_usage(ctx, "'%s' is bound to %s, so it takes no argument", input->name,
                   bound_value(request->bindings, input->name));
    if (!input->text[0])
        fail_usage(ctx, "the value of '%s' is empty", input->name);
    int64_t size;
    if (!input->declared && size_from_text(input->text, &size))
        input->text = format_text(ctx, "%" PRId64, size);
    input->is_literal = array_is_literal(input->text);
    input->array = input->is_literal ? array_parse(ctx, input->text, TYPE_COUNT)
                                     : array_load(ctx, input->text, input->name);
    if (input->array.format)
        fit_blocks(ctx, input);
}

static bool is_operand(const Input *input)
{
    return input->declared && input->declared->is_tensor && input->declared->rank < 0;
}

/* The type variable that an input may settle: it is a file, for a tensor. */
static const char *variable_of(const Request *request, const Input *input)
{
    if (input->is_literal || !input->declared || !input->declared->is_tensor ||
        bound_value(request->bindings, input->name) ||
        (input->declared->is_derived && is_operand(input)))
        return NULL;
    return input->declared->type_variable;
}

static Type common_type(Context *ctx, const Request *request, Inputs inputs, const Input *first)
{
    Type type = first->array.type;
    EACH (input, inputs) {
        if (!same_text(variable_of(request, input), first->declared->type_variable) ||
            input->array.type == type)
            continue;
        if (!is_operand(input))
            fail_with_note(ctx, NOWHERE, "--dtype, or -D for another variable, converts them",
                           "'%s' holds %s and '%s' holds %s, but both must be of type %s",
                           first->text, type_name(type), input->text, type_name(input->array.type),
                           first->declared->type_variable);
        type = type_promote(type, input->array.type);
    }
    return type;
}

/* A function's operands may differ in type: the variable is then what they promote to. */
static void infer_types(Context *ctx, Request *request, Inputs inputs)
{
    EACH (first, inputs) {
        const char *variable = variable_of(request, first);
        if (!variable || bound_value(request->bindings, variable))
            continue;
        Type type = common_type(ctx, request, inputs, first);
        PUSH(ctx, request->bindings, (Binding){variable, type_name(type)});
        EACH (input, inputs)
            if (same_text(variable_of(request, input), variable) && input->array.type != type)
                PUSH(ctx, request->bindings, (Binding){input->name, type_name(input->array.type)});
    }
}

static bool same_shape(const Array *a, const Array *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

/* Operands of one shape go flat through the kernel that `gen` would write; others broadcast. */
static void infer_shapes(Context *ctx, Job *job, Inputs inputs)
{
    const Array *first = NULL;
    bool are_alike = true, is_flat = true;
    Shapes shapes = {0};
    EACH (input, inputs) {
        if (!is_operand(input))
            continue;
        first = first ? first : &input->array;
        are_alike = are_alike && same_shape(first, &input->array);
        is_flat = is_flat && input->array.rank == input->declared->batches + 1;
        if (input->declared->is_derived)
            continue;
        Shape shape = {input->name};
        for (int d = input->declared->batches; d < input->array.rank; d++)
            PUSH(ctx, shape.dims, format_text(ctx, "%" PRId64, input->array.dims[d]));
        PUSH(ctx, shapes, shape);
    }
    if (are_alike && !request_has_transform(&job->request, TRANSFORM_BATCH))
        job->like = first;
    else if (!are_alike || !is_flat)
        job->request.shapes = shapes;
}

static void hint_sizes(Context *ctx, Request *request, const Input *input)
{
    if (!input->declared) {
        PUSH(ctx, request->hints, (Binding){input->name, input->text});
        return;
    }
    for (int d = 0; input->declared->rank == input->array.rank && d < input->array.rank; d++)
        if (input->declared->sizes[d])
            PUSH(ctx, request->hints,
                 (Binding){input->declared->sizes[d],
                           format_text(ctx, "%" PRId64, input->array.dims[d])});
}

static Type wanted_type(const Kernel *kernel, const char *name)
{
    EACH (param, kernel->params) {
        if (param->tensor && same_text(param->tensor->name, name))
            return param->tensor->declared;
        if (param->scalar && same_text(param->scalar->name, name))
            return param->scalar->type;
    }
    return TYPE_COUNT;
}

/* A file is converted only if the command line chose its type; other mismatches are errors. */
static Array final_array(Context *ctx, const Options *options, const Job *job, const Input *input)
{
    Array array = input->array;
    Type type = wanted_type(job->kernel, input->name);
    if (type != TYPE_COUNT && type != array.type) {
        const Declared *declared = input->declared;
        if (input->is_literal)
            array = array_parse(ctx, input->text, type);
        else if (declared && (!declared->is_tensor || bound_value(options->bindings, input->name) ||
                              bound_value(options->bindings, declared->type_variable)))
            array = array_convert(ctx, &array, type);
    }
    if (job->like && is_operand(input)) {
        array.dims[0] = array_count(&array);
        array.rank = 1;
    }
    array.name = input->name;
    return array;
}

/* A kernel takes a complex scalar as two, so such an argument is bound instead. Gives the rest. */
static Inputs bind_complex_scalars(Context *ctx, Request *request, Inputs inputs)
{
    Inputs rest = {0};
    EACH (input, inputs) {
        const Declared *declared = input->declared;
        Type type = TYPE_F32;
        if (declared && !declared->is_tensor && input->is_literal) {
            const char *bound = bound_value(request->bindings, declared->type_variable);
            if (!declared->type_variable)
                type = declared->type;
            else if (bound)
                type_from_name(bound, &type);
        }
        if (type_info[type].kind == KIND_COMPLEX)
            PUSH(ctx, request->bindings, (Binding){input->name, input->text});
        else
            PUSH(ctx, rest, *input);
    }
    return rest;
}

void job_take_inputs(Context *ctx, const Options *options, Job *job)
{
    Request *request = &job->request;
    Declareds parameters = transform_parameters(ctx, request);
    Inputs inputs = name_inputs(ctx, request, parameters, options->inputs);
    EACH (input, inputs) {
        load_input(ctx, request, parameters, input);
        hint_sizes(ctx, request, input);
    }
    infer_types(ctx, request, inputs);
    inputs = bind_complex_scalars(ctx, request, inputs);
    if (!request->shapes.count)
        infer_shapes(ctx, job, inputs);
    job->kernel = transform_request(ctx, request);
    EACH (input, inputs)
        PUSH(ctx, job->inputs, final_array(ctx, options, job, input));
}

Arguments *job_arguments(Context *ctx, const Job *job)
{
    Arguments *arguments = arguments_new(ctx, job->kernel);
    EACH (input, job->inputs)
        arguments_give(ctx, arguments, input->name, input);
    return arguments;
}
