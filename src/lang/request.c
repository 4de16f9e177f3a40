/* From a request to a kernel: checking what it names, and elaborating its definition. */
#include "base/text.h"
#include "ir/verify.h"
#include "lang/cover.h"

static const Definition *definition_of(Context *ctx, const Request *request)
{
    return module_need(ctx, request->module, request->name, request->position);
}

static Declared describe_parameter(const Request *request, const Definition *definition,
                                   const Parameter *parameter, int index)
{
    Annotation annotation =
        definition->is_kernel ? parameter->annotation : operand_annotation(definition, index);
    Declared declared = {
        parameter->name->name, parameter->is_tensor,
        parameter->role,       annotation.form == FORM_VARIABLE ? annotation.name : NULL,
        annotation.type,       parameter->dims.count};
    if (annotation.form == FORM_STRUCT) {
        declared.type = TYPE_U8;
        declared.rank++;
    }
    if (!definition->is_kernel && is_operand(request, parameter)) {
        declared.is_tensor = true;
        declared.rank = -1;
    }
    for (int d = 0; d < parameter->dims.count; d++)
        if (parameter->dims.items[d]->kind == NODE_NAME &&
            !is_constant_name(definition, parameter->dims.items[d]->name))
            declared.sizes[d] = parameter->dims.items[d]->name;
    return declared;
}

Declareds request_parameters(Context *ctx, const Request *request)
{
    const Definition *definition = definition_of(ctx, request);
    Parameters parameters = signature_parameters(ctx, definition);
    Declareds all = {0};
    for (int i = 0; i < parameters.count; i++)
        PUSH(ctx, all, describe_parameter(request, definition, &parameters.items[i], i));
    return all;
}

static bool is_bound_by_argument(const Definition *function, const char *type_variable)
{
    EACH (parameter, function->params)
        if (same_text(parameter->annotation.name, type_variable))
            return true;
    return false;
}

static Names type_variables(Context *ctx, const Definition *definition)
{
    Names names = {0};
    if (!definition->is_kernel)
        PUSH(ctx, names, "T");
    Definitions reach = definition_reach(ctx, definition);
    for (int i = reach.count - 1; i >= 0; i--) {
        const Definition *user = reach.items[i];
        EACH (name, user->type_variables)
            if ((user == definition || (!user->is_kernel && !is_bound_by_argument(user, *name))) &&
                !module_find(ctx, user->module, *name))
                names_add_once(ctx, &names, *name);
    }
    return names;
}

static Names own_names(Context *ctx, const Request *request, const Definition *definition)
{
    Names names = type_variables(ctx, definition);
    EACH (parameter, definition->params)
        if (!parameter->is_tensor)
            PUSH(ctx, names, parameter->name->name);
    SizeNames sizes = signature_sizes(ctx, definition);
    EACH (size, sizes)
        PUSH(ctx, names, size->name->name);
    add_tune_names(ctx, definition->body, &names);
    if (!definition->is_kernel && request->shapes.count == 0)
        PUSH(ctx, names, "N");
    int64_t number;
    EACH (shape, request->shapes)
        EACH (dim, shape->dims)
            if (!size_from_text(*dim, &number))
                names_add_once(ctx, &names, *dim);
    return names;
}

bool request_has_transform(const Request *request, TransformKind kind)
{
    EACH (transform, request->transforms)
        if (transform->kind == kind)
            return true;
    return false;
}

bool request_packs(const Request *request, const char *name)
{
    EACH (packed, request->packs)
        if (same_text(packed->name, name))
            return true;
    return false;
}

Names request_batch_sizes(Context *ctx, const Request *request)
{
    const Definition *definition = definition_of(ctx, request);
    Names taken = own_names(ctx, request, definition), sizes = {0};
    Parameters parameters = signature_parameters(ctx, definition);
    EACH (parameter, parameters)
        PUSH(ctx, taken, parameter->name->name);
    EACH (transform, request->transforms) {
        if (transform->kind != TRANSFORM_BATCH)
            continue;
        const char *name = "BATCH";
        for (int number = 2; names_have(taken, name) || names_have(sizes, name); number++)
            name = format_text(ctx, "BATCH%d", number);
        PUSH(ctx, sizes, name);
    }
    return sizes;
}

static Names bindable_names(Context *ctx, const Request *request, const Definition *definition)
{
    Names names = own_names(ctx, request, definition);
    Names batches = request_batch_sizes(ctx, request);
    APPEND(ctx, names, batches);
    return names;
}

bool request_can_bind(Context *ctx, const Request *request, const char *name)
{
    return names_have(bindable_names(ctx, request, definition_of(ctx, request)), name);
}

static _Noreturn void fail_not_among(Context *ctx, Position position, const Request *request,
                                     const char *what, const char *name, Names names)
{
    const char *note = suggest_name(ctx, name, names);
    if (!note && names.count)
        note = format_text(ctx, "it has %s", join_names(ctx, names, ", "));
    fail_with_note(ctx, position, note, "'%s' has no %s called '%s'", request->name, what, name);
}

static void check_names(Context *ctx, const Request *request, const Definition *definition)
{
    Names operands = {0};
    EACH (parameter, definition->params)
        PUSH(ctx, operands, parameter->name->name);
    EACH (shape, request->shapes) {
        if (definition->is_kernel)
            fail_with_note(ctx, shape->position, "bind its sizes instead",
                           "'%s' is a kernel, so the shapes are those that it declares",
                           request->name);
        if (!names_have(operands, shape->operand))
            fail_not_among(ctx, shape->position, request, "operand", shape->operand, operands);
    }
    Names bindable = bindable_names(ctx, request, definition);
    EACH (binding, request->bindings)
        if (!names_have(bindable, binding->name))
            fail_not_among(ctx, binding->position, request, "type variable, size or scalar",
                           binding->name, bindable);
}

static const char *default_name(Elaborator *el)
{
    Names variables = type_variables(el->ctx, el->definition);
    const char *name = el->request->name;
    EACH (transform, el->request->transforms)
        name = format_text(el->ctx, "%s_%s", name, transform_names[transform->kind]);
    if (variables.count == 0)
        return name;
    Type type = requested_type(el, names_have(variables, "T") ? "T" : variables.items[0]);
    return format_text(el->ctx, "%s_%s", name, type_name(type));
}

static const char *whole_source(Context *ctx, const Definition *definition)
{
    enum { LONGEST_ECHOED_TABLE = 400 };
    Definitions reach = definition_reach(ctx, definition);
    Names sources = {0};
    EACH (item, reach) {
        const Definition *part = *item;
        const Node *value = part->params.count ? part->params.items[0].fallback : NULL;
        bool is_long = value && value->kind == NODE_LIST &&
                       value->end - value->position.offset > LONGEST_ECHOED_TABLE;
        const char *text =
            source_text(ctx, part->position, is_long ? value->position.offset : part->end);
        PUSH(ctx, sources, is_long ? format_text(ctx, "%s[...]", text) : text);
    }
    return join_names(ctx, sources, "\n");
}

/* A copy of the request with more bindings. */
static Request with_bindings(Context *ctx, const Request *request, Bindings more)
{
    Request copy = *request;
    copy.bindings = (Bindings){0};
    APPEND(ctx, copy.bindings, request->bindings);
    APPEND(ctx, copy.bindings, more);
    return copy;
}

/* What a kernel was made from. A transformation's copy of the kernel is told by its address. */
typedef struct Origin {
    Request request;
    const Kernel *kernel;
    Covers covers;
} Origin;

static void refuse_struct_operands(Context *ctx, const Definition *function)
{
    EACH (parameter, function->params)
        if (parameter->annotation.form == FORM_STRUCT)
            fail_with_note(ctx, parameter->name->position, "call it from a kernel",
                           "'%s' takes a struct, so it cannot be an op by itself", function->name);
}

static Elaborator elaborate_once(Context *ctx, const Request *request, Survey *survey)
{
    const Definition *definition = definition_of(ctx, request);
    Kernel *kernel = NEW(ctx, Kernel);
    Elaborator el = {ctx,
                     definition,
                     request,
                     .assumed.real = TYPE_F32,
                     .block = &kernel->body,
                     .kernel = kernel,
                     .survey = survey};
    kernel->position = definition->position;
    kernel->source = whole_source(ctx, definition);
    if (definition->is_kernel) {
        elaborate_signature(&el);
        elaborate_kernel_body(&el);
    } else {
        refuse_struct_operands(ctx, definition);
        elaborate_pointwise(&el);
    }
    return el;
}

/* Surveys the kernel, and elaborates it again if some temporary follows its readers. */
static Elaborator elaborate_with_covers(Context *ctx, const Request *request, Survey *survey)
{
    Elaborator el = elaborate_once(ctx, request, survey);
    if (survey->covers.count && !survey->restarts && !el.wanted_hints.count) {
        solve_covers(&el);
        *survey = (Survey){true, survey->covers, survey->widened, survey->attempts};
        el = elaborate_once(ctx, request, survey);
    }
    if (!survey->restarts)
        return el;
    *survey = (Survey){.widened = survey->widened, .attempts = survey->attempts + 1};
    return elaborate_with_covers(ctx, request, survey);
}

static Kernel *elaborate_request(Context *ctx, const Request *request)
{
    Survey survey = {0};
    Elaborator el = elaborate_with_covers(ctx, request, &survey);
    const Definition *definition = el.definition;
    Kernel *kernel = el.kernel;
    if (el.wanted_hints.count) {
        Request hinted = with_bindings(ctx, request, el.wanted_hints);
        return elaborate_request(ctx, &hinted);
    }
    check_bulk(ctx, block_bulk(ctx, kernel->body), definition->name, definition->position);
    Origin origin = {with_bindings(ctx, request, (Bindings){0}), kernel, survey.covers};
    kernel->origin = duplicate(ctx, &origin, sizeof origin);
    kernel->name = request->export_name ? request->export_name : default_name(&el);
    return kernel;
}

typedef struct Trial {
    const Request *request;
    Kernel *kernel;
} Trial;

static void run_trial(Context *ctx, void *data)
{
    Trial *trial = data;
    trial->kernel = elaborate_request(ctx, trial->request);
}

/* NULL if it fails. */
static Kernel *try_request(Context *ctx, const Request *request)
{
    Trial trial = {request};
    context_try(ctx, run_trial, &trial);
    return trial.kernel;
}

Types module_entry_types(Context *ctx, const Module *module, const char *name)
{
    Request request = {module, name};
    const Definition *definition = definition_of(ctx, &request);
    Types types = {0};
    if (!names_have(type_variables(ctx, definition), "T"))
        return types;
    SizeNames sizes = signature_sizes(ctx, definition);
    EACH (size, sizes)
        PUSH(ctx, request.hints, (Binding){size->name->name, "16"});
    PUSH(ctx, request.bindings, (Binding){"T"});
    for (Type type = 0; type < TYPE_COUNT; type++) {
        request.bindings.items[0].value = type_name(type);
        if (try_request(ctx, &request))
            PUSH(ctx, types, type);
    }
    return types;
}

/* If a catalogue entry failed because of its T, says which types would do. */
static _Noreturn void explain_failure(Context *ctx, const Request *request)
{
    const Binding *binding = find_binding(request->bindings, "T");
    Type wanted = binding ? binding_type(ctx, binding) : TYPE_F32;
    Diagnostic original = ctx->error;
    Types types = module_entry_types(ctx, request->module, request->name);
    Names names = {0};
    EACH (type, types)
        PUSH(ctx, names, type_name(*type));
    if (names.count && !names_have(names, type_name(wanted)))
        fail(ctx, binding ? binding->position : request->position,
             "'%s' cannot take %s; it takes %s", request->name, type_name(wanted),
             join_names(ctx, names, ", "));
    ctx->error = original;
    fail_again(ctx);
}

Kernel *request_instantiate(Context *ctx, const Request *request)
{
    const Definition *definition = definition_of(ctx, request);
    check_names(ctx, request, definition);
    Kernel *kernel = try_request(ctx, request);
    if (!kernel && module_is_library(definition->module))
        explain_failure(ctx, request);
    if (!kernel)
        fail_again(ctx);
    verify_tensor_ir(ctx, kernel, "checking");
    return kernel;
}

const Kernel *kernel_verbatim(Context *ctx, const Kernel *kernel)
{
    if (!kernel->origin || kernel->origin->kernel != kernel)
        return kernel;
    expr_set_verbatim(ctx, true);
    Survey survey = {true, kernel->origin->covers};
    Kernel *verbatim = elaborate_once(ctx, &kernel->origin->request, &survey).kernel;
    verbatim->name = kernel->name;
    return verbatim;
}
