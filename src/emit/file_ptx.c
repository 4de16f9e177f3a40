/* The PTX target: the CUDA kernels under plain names, and JSON that says how to launch them. */
#include "base/json.h"
#include "emit/checks.h"
#include "emit/files.h"
#include "emit/gather.h"
#include "emit/header.h"
#include "emit/pass.h"
#include "ir/print.h"

#include <stdlib.h>
#include <string.h>

const Backend ptx_backend = {TARGET_PTX, add_cuda_kernel};

/* Containers are filled in place, so that the root owns everything should a later step fail. */
static json_t *add_array(json_t *object, const char *key)
{
    json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

static json_t *append(json_t *array, json_t *item)
{
    json_array_append_new(array, item);
    return json_array_get(array, json_array_size(array) - 1);
}

static void add_formulas(Context *ctx, json_t *array, Expr *const *exprs, int count)
{
    for (int i = 0; i < count; i++)
        append(array, json_string(expr_text(ctx, exprs[i])));
}

static json_t *add_tensor(Context *ctx, json_t *array, const Tensor *tensor, const char *name)
{
    static const char *const roles[] = {[ROLE_INPUT] = "input",
                                        [ROLE_OUTPUT] = "output",
                                        [ROLE_INOUT] = "inout",
                                        [ROLE_TEMPORARY] = "scratch"};
    json_t *object = append(array, json_pack("{ss ss ss}", "name", name, "kind",
                                             roles[tensor->role], "type", type_name(tensor->type)));
    json_object_set_new(object, "bytes", json_integer(type_info[tensor->type].bytes));
    add_formulas(ctx, add_array(object, "shape"), tensor->dims, tensor->rank);
    add_formulas(ctx, add_array(object, "strides"), tensor->strides, tensor->rank);
    return object;
}

static void add_scalar(json_t *array, const Var *var)
{
    append(array,
           json_pack("{ss ss ss}", "name", var->name, "kind",
                     var->kind == VAR_SIZE ? "size" : "scalar", "type", type_name(var->type)));
}

/* Scratch may share its name with a parameter, so it is numbered. */
static const char *tensor_name(Context *ctx, const Plan *plan, const Tensor *tensor)
{
    int slot = scratch_slot(plan, tensor);
    return slot < 0 ? tensor->name : format_text(ctx, "scratch.%d", slot);
}

/* Formulas are Python, and a loop's own name may be a keyword there, or a parameter's. */
static Expr *renamed_turn(Context *ctx, const Routine *routine, Var *turn, int depth)
{
    Map taken = {0};
    EACH (field, routine->fields)
        map_put_named(ctx, &taken, field->tensor ? field->tensor->name : field->var->name, field);
    Var *var = duplicate(ctx, turn, sizeof *turn);
    var->id = ++ctx->next_id;
    var->name = vacant_name(ctx, format_text(ctx, "turn%d", depth), "_", &taken, NULL);
    return expr_var(ctx, var);
}

/* Gives the list of the loop's own launches. `turns` gains its name. */
static json_t *add_loop(Rewriter *turns, json_t *array, const Routine *routine, const Pass *pass,
                        int depth)
{
    Context *ctx = turns->ctx;
    Range loop = pass_loop(pass, depth);
    Expr *turn = renamed_turn(ctx, routine, loop.index, depth);
    map_put(ctx, &turns->done, expr_var(ctx, loop.index), turn);
    json_t *item = json_pack("{ss ss ss}", "for", turn->var->name, "start",
                             expr_text(ctx, rewrite(turns, loop.start)), "end",
                             expr_text(ctx, rewrite(turns, loop.end)));
    return add_array(append(array, item), "launches");
}

static void add_launch(Rewriter *turns, json_t *array, const Plan *plan, const Launch *launch)
{
    Context *ctx = turns->ctx;
    const char *programs = expr_text(ctx, rewrite(turns, launch->pass->programs));
    json_t *item = append(array, json_pack("{ss si ss}", "kernel", launch->name, "block",
                                           launch->pass->workers, "programs", programs));
    json_t *arguments = add_array(item, "arguments");
    EACH (input, launch->inputs)
        append(arguments,
               json_string(input->scalar ? rewrite(turns, expr_var(ctx, input->scalar))->var->name
                                         : tensor_name(ctx, plan, input->tensor)));
}

static void add_launches(Context *ctx, json_t *object, const Routine *routine, const Plan *plan,
                         Launches launches)
{
    LIST(json_t *) open = {0}; /* the plan's list, then those of the loops */
    json_t *outermost = add_array(object, "launches");
    PUSH(ctx, open, outermost);
    Rewriter turns = {ctx};
    for (int at = 0; at < launches.count; at++) {
        const Pass *pass = launches.items[at].pass;
        open.count = 1 + loops_kept(plan, at);
        for (int depth = open.count - 1; depth < pass->loops.count; depth++) {
            json_t *inner = add_loop(&turns, open.items[depth], routine, pass, depth);
            PUSH(ctx, open, inner);
        }
        add_launch(&turns, open.items[open.count - 1], plan, &launches.items[at]);
    }
}

static void add_plan(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                     json_t *plans)
{
    Context *ctx = unit->ctx;
    json_t *object = append(plans, json_pack("{ss ss}", "config", config_text(ctx, plan->config),
                                             "when", expr_text(ctx, plan->when)));
    json_t *aligned = add_array(object, "aligned");
    EACH (tensor, plan->aligned)
        append(aligned, json_string(tensor_name(ctx, plan, *tensor)));
    json_t *scratch = add_array(object, "scratch");
    EACH (tensor, plan->scratch)
        add_tensor(ctx, scratch, *tensor, tensor_name(ctx, plan, *tensor));
    add_launches(ctx, object, routine, plan, add_passes(unit, section, routine, plan));
}

static void add_choice(Context *ctx, json_t *array, const Tuned *tuned)
{
    const Choice *choice = tuned->choice;
    json_t *key = choice->device.key ? json_text(ctx, choice->device.key) : json_null();
    append(array, json_pack("{so so so si}", "device", key, "family",
                            json_text(ctx, choice->device.family), "sizes",
                            config_json(choice->sizes), "variant", tuned->variant));
}

static void add_site(Context *ctx, json_t *array, const CheckSite *site)
{
    json_t *object = append(array, json_pack("{so si ss? ss}", "text", json_text(ctx, site->text),
                                             "line", position_line(site->position), "tensor",
                                             site->tensor, "type", type_name(site->type)));
    json_t *indices = add_array(object, "indices");
    EACH (index, site->indices)
        append(indices, json_string(*index));
}

typedef struct Entry {
    Section *section;
    Routine *routine;
    json_t *list; /* that it is added to */
} Entry;

static void add_entry(Unit *unit, void *data)
{
    Context *ctx = unit->ctx;
    const Entry *entry = data;
    Section *section = entry->section;
    Routine *routine = entry->routine;
    json_t *object = append(entry->list, json_pack("{ss}", "name", routine->name));
    json_t *arguments = add_array(object, "arguments");
    EACH (field, routine->fields) {
        if (!field->tensor) {
            add_scalar(arguments, field->var);
            continue;
        }
        json_t *tensor = add_tensor(ctx, arguments, field->tensor, field->tensor->name);
        if (field->tensor->packing)
            json_object_set_new(
                tensor, "packer",
                json_string(packer_name(ctx, unit->set, routine->entry, field->tensor)));
    }
    json_t *conditions = add_array(object, "requires");
    Requirements requirements = entry_requirements(ctx, routine->kernel);
    EACH (requirement, requirements)
        add_formulas(ctx, conditions, &requirement->condition, 1);
    json_t *sites = routine->kernel->record ? add_array(object, "sites") : NULL;
    EACH (site, routine->kernel->sites)
        add_site(ctx, sites, site);

    Variants variants = gather_variants(unit, section, routine);
    json_t *all = add_array(object, "variants");
    EACH (variant, variants.all) {
        json_t *plans = add_array(append(all, json_object()), "plans");
        EACH (plan, *variant)
            add_plan(unit, section, routine, plan, plans);
    }
    json_t *choices = add_array(object, "tuned");
    EACH (tuned, variants.tuned)
        add_choice(ctx, choices, tuned);
}

static GeneratedFile json_file(Unit *unit, json_t *root)
{
    Context *ctx = unit->ctx;
    const char *name = file_name(unit, "_ptx.json");
    for (const char *line = banner_text(unit, name); *line; line += strcspn(line, "\n") + 1)
        append(json_object_get(root, "about"),
               json_text(ctx, copy_text(ctx, line, strcspn(line, "\n"))));
    char *text = json_dumps(root, JSON_INDENT(2));
    if (!text)
        fail(ctx, NOWHERE, "out of memory");
    context_defer(ctx, free, text);
    return (GeneratedFile){name, format_text(ctx, "%s\n", text)};
}

const char *ptx_source(Unit *unit, const Section *section)
{
    return format_text(unit->ctx, "#include <math.h>\n#include <stdint.h>\n%s",
                       cuda_device_code(unit, section));
}

void add_ptx_files(Unit *unit, GeneratedFiles *files)
{
    Context *ctx = unit->ctx;
    if (!unit->set->compile_ptx)
        fail(ctx, NOWHERE, "PTX needs a CUDA compiler, and none was given");
    Section *section = unit_section(unit, ISA_PORTABLE);
    int arch = section->machine.arch;
    json_t *root =
        json_pack("{s[] si ss}", "about", "format", 1, "arch", format_text(ctx, "sm_%d", arch));
    json_owned(ctx, root);
    json_t *entries = add_array(root, "entries");
    EACH (routine, unit->routines)
        unit_scoped(unit, add_entry, &(Entry){section, routine, entries});

    const char *name = file_name(unit, ".ptx");
    Text banner = {ctx};
    add_prefixed(&banner, "//", banner_text(unit, name));
    /* ptxas takes only ASCII, even in comments. */
    for (size_t i = 0; i < banner.length; i++)
        if (banner.bytes[i] != '\n' && (banner.bytes[i] < ' ' || banner.bytes[i] > '~'))
            banner.bytes[i] = '?';
    const char *ptx = unit->set->compile_ptx(ctx, ptx_source(unit, section), arch);
    PUSH(ctx, *files, (GeneratedFile){name, format_text(ctx, "%s%s", text_string(&banner), ptx)});
    PUSH(ctx, *files, json_file(unit, root));
}
