/* Loading modules and the catalogue, finding definitions, and describing them. */
#include "base/template.h"
#include "base/text.h"
#include "lang/syntax.h"

#include <string.h>

#define LIBRARY_FOLDER "library/"

static const Module *parse_catalogue(Context *ctx)
{
    Module *catalogue = NEW(ctx, Module);
    catalogue->catalogue = catalogue;
    for (const Source *source = templates; source->name; source++)
        if (starts_with(source->name, LIBRARY_FOLDER))
            parse_source(ctx, catalogue, source, NULL);
    return catalogue;
}

struct Library *library_of(Context *ctx, const Module *module)
{
    if (!ctx->library) {
        const Module *catalogue = module ? module->catalogue : parse_catalogue(ctx);
        ctx->library = NEW(ctx, struct Library);
        ctx->library->catalogue = catalogue;
    }
    return ctx->library;
}

const Module *module_catalogue(Context *ctx)
{
    return library_of(ctx, NULL)->catalogue;
}

/* Only the library's functions have overloads. */
void module_add(Context *ctx, Module *module, Section section, Definition *definition,
                Position position)
{
    Definition *last = map_get_named(&module->by_name[section], definition->name);
    if (!last) {
        map_put_named(ctx, &module->by_name[section], definition->name, definition);
        PUSH(ctx, module->named[section], definition);
    }
    if (!last || last == definition)
        return;
    if (last->position.source != position.source && !module_is_library(module))
        fail_with_note(ctx, position, "rename one of them", "'%s' is already defined, at %s",
                       definition->name, position_text(ctx, last->position));
    if (!module_is_library(module) || section != SECTION_CODE || last->is_kernel || last->alias_of)
        fail(ctx, position, "'%s' is already defined, on line %d", definition->name,
             position_line(last->position));
    while (last->next)
        last = last->next;
    last->next = definition;
}

Requests module_exports(const Module *module)
{
    return module->exports;
}

bool module_is_library(const Module *module)
{
    return module->catalogue == module;
}

static bool is_private(const Definition *definition)
{
    return module_is_library(definition->module) && definition->name[0] == '_';
}

const Definition *module_find_in(const Module *module, Section section, const char *name)
{
    const Definition *own = map_get_named(&module->by_name[section], name);
    return own || name[0] == '_' ? own : map_get_named(&module->catalogue->by_name[section], name);
}

/* The context's own catalogue stands for any other. */
static const Definition *find_as_named(Context *ctx, const Module *module, const char *name)
{
    const Module *catalogue = library_of(ctx, module)->catalogue;
    const Definition *own =
        module_is_library(module) ? NULL : map_get_named(&module->by_name[SECTION_CODE], name);
    bool is_hidden = name[0] == '_' && !module_is_library(module);
    return own || is_hidden ? own : module_find_in(catalogue, SECTION_CODE, name);
}

const Definition *module_find(Context *ctx, const Module *module, const char *name)
{
    const Definition *found = find_as_named(ctx, module, name);
    return found && found->alias_of ? find_as_named(ctx, found->module, found->alias_of) : found;
}

Names module_names(Context *ctx, const Module *module)
{
    Names names = module_is_library(module) ? (Names){0} : module_names(ctx, module->catalogue);
    EACH (definition, module->named[SECTION_CODE])
        if (!is_private(*definition))
            PUSH(ctx, names, (*definition)->name);
    return names;
}

const Definition *module_need(Context *ctx, const Module *module, const char *name,
                              Position position)
{
    const Definition *found = module_find(ctx, module, name);
    if (found && !is_private(found))
        return found;
    const char *note = suggest_name(ctx, name, module_names(ctx, module));
    fail_with_note(ctx, position, note ? note : "'kiln ops' lists the catalogue",
                   "there is no kernel or function called '%s'", name);
}

static void reach_callees(Context *ctx, const Definition *definition, int depth, Map *seen,
                          Definitions *found)
{
    if (!definition || map_get(seen, definition) || depth > MAX_NESTING)
        return;
    map_put(ctx, seen, definition, seen);
    for (int section = SECTION_COUNT - 1; section >= 0; section--)
        EACH (name, definition->mentions[section])
            reach_callees(ctx, map_get_named(&definition->module->by_name[section], *name),
                          depth + 1, seen, found);
    PUSH(ctx, *found, definition);
}

Definitions definition_reach(Context *ctx, const Definition *definition)
{
    Map seen = {0};
    Definitions found = {0};
    for (; definition; definition = definition->next)
        reach_callees(ctx, definition, 0, &seen, &found);
    return found;
}

/* Takes the description from the comment directly above the definition, and a new group and bound
 * from any line `#: Group | bound`. */
static void read_comments(Context *ctx, const Definition *definition, Entry *entry)
{
    Names lines = {0};
    const char *rest = source_text(ctx, definition->comments, definition->position.offset);
    for (const char *end; (end = strchr(rest, '\n')); rest = end + 1) {
        const char *line = trim_text(ctx, rest, (size_t)(end - rest));
        const char *bar = strchr(line, '|');
        if (line[0] == '#' && line[1] != ':') {
            PUSH(ctx, lines, trim_text(ctx, line + 1, strlen(line + 1)));
            continue;
        }
        lines.count = 0;
        if (line[0] == '#') {
            entry->group =
                trim_text(ctx, line + 2, bar ? (size_t)(bar - line - 2) : strlen(line + 2));
            entry->bound = bar ? trim_text(ctx, bar + 1, strlen(bar + 1)) : "";
        }
    }
    entry->description = join_names(ctx, lines, " ");
}

bool parameter_is_fixed(const Definition *first, int index)
{
    Annotation wanted = first->params.items[index].annotation;
    for (const Definition *other = first->next; other; other = other->next)
        if (index < other->params.count &&
            !same_text(other->params.items[index].annotation.name, wanted.name))
            return false;
    return wanted.form == FORM_CONCRETE;
}

static const char *parameters_text(Context *ctx, const Definition *first, bool results)
{
    Parameters parameters = results ? first->results : first->params;
    Text text = {ctx};
    for (int i = 0; i < parameters.count; i++) {
        const Parameter *parameter = &parameters.items[i];
        text_format(&text, "%s%s", i ? ", " : "", parameter->name->name);
        if (!results && parameter_is_fixed(first, i))
            text_format(&text, ": %s", parameter->annotation.name);
        if (parameter->fallback)
            text_format(&text, " = %s", node_text(ctx, parameter->fallback));
    }
    return text_string(&text);
}

/* A function's leaves out the annotations that only choose between its overloads. */
const char *definition_heading(Context *ctx, const char *name, const Definition *definition)
{
    if (definition->is_kernel) {
        Node whole = {.position = definition->position, .end = definition->signature_end};
        return format_text(ctx, "%s%s", name, strchr(node_text(ctx, &whole), '('));
    }
    const char *params = parameters_text(ctx, definition, false);
    if (definition->results.count == 0)
        return format_text(ctx, "%s(%s)", name, params);
    return format_text(ctx, "%s(%s) -> (%s)", name, params, parameters_text(ctx, definition, true));
}

static Names struct_texts(Context *ctx, const Definition *definition)
{
    Names texts = {0};
    EACH (parameter, definition->params) {
        if (parameter->annotation.form != FORM_STRUCT)
            continue;
        const Definition *type =
            module_find_in(definition->module, SECTION_STRUCTS, parameter->annotation.name);
        Node whole = {.position = type->position, .end = type->end};
        const char *text =
            format_text(ctx, "struct %s %s", type->name, strchr(node_text(ctx, &whole), '{'));
        if (!names_have(texts, text))
            PUSH(ctx, texts, text);
    }
    return texts;
}

static void describe(Context *ctx, const Definition *definition, Entry *entry)
{
    const Definition *meant = module_find(ctx, definition->module, definition->name);
    if (!meant)
        fail(ctx, definition->position, "'%s' is not defined", definition->alias_of);
    Names sources = {0};
    for (const Definition *overload = meant; overload; overload = overload->next)
        PUSH(ctx, sources, source_text(ctx, overload->position, overload->end));
    entry->name = definition->name;
    entry->alias_of = definition->alias_of;
    entry->is_kernel = meant->is_kernel;
    entry->signature = definition_heading(ctx, definition->name, meant);
    entry->source = join_names(ctx, sources, "\n");
    entry->structs = struct_texts(ctx, meant);
}

Entries module_entries(Context *ctx, const Module *module)
{
    Entries entries = {0};
    Entry entry = {.group = "", .bound = ""};
    EACH (item, module->definitions) {
        const Definition *definition = *item;
        read_comments(ctx, definition, &entry);
        if (is_private(definition) ||
            map_get_named(&module->by_name[SECTION_CODE], definition->name) != *item)
            continue;
        describe(ctx, definition, &entry);
        PUSH(ctx, entries, entry);
    }
    return entries;
}

Entry module_entry(Context *ctx, const Module *module, const char *name)
{
    Entries entries = module_entries(ctx, module_need(ctx, module, name, NOWHERE)->module);
    EACH (entry, entries)
        if (same_text(entry->name, name))
            return *entry;
    fail(ctx, NOWHERE, "'%s' is private", name);
}
