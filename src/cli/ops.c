/* kiln ops: lists the catalogue. */
#include <stdio.h>

#include "base/system.h"
#include "cli/cli.h"

static const char *const kind_names[] = {"bool", "integer", "float", "complex"};

static bool is_wanted(const Entry *entry, Names parts)
{
    EACH (part, parts)
        if (contains_in_any_case(entry->name, *part))
            return true;
    return !parts.count;
}

static Names type_names(Context *ctx, Types types)
{
    Names names = {0};
    EACH (type, types)
        PUSH(ctx, names, type_name(*type));
    return names;
}

/* A kind's name stands for all of its types. */
static const char *types_text(Context *ctx, Types types)
{
    Names names = {0};
    for (int kind = 0; kind < COUNT_OF(kind_names); kind++) {
        Types taken = {0};
        EACH (type, types)
            if ((int)type_info[*type].kind == kind)
                PUSH(ctx, taken, *type);
        int all = 0;
        for (int type = 0; type < TYPE_COUNT; type++)
            all += (int)type_info[type].kind == kind;
        if (taken.count == all)
            PUSH(ctx, names, kind_names[kind]);
        else if (taken.count)
            PUSH(ctx, names, join_names(ctx, type_names(ctx, taken), " "));
    }
    return join_names(ctx, names, " ");
}

static Types entry_types(Context *ctx, const Entry *entry)
{
    return module_entry_types(ctx, module_catalogue(ctx), entry->name);
}

static json_t *entry_json(Context *ctx, const Entry *entry)
{
    Names types = type_names(ctx, entry_types(ctx, entry));
    return json_pack("{ss ss ss? ss so so ss ss ss}", "name", entry->name, "kind",
                     entry->is_kernel ? "kernel" : "function", "alias_of", entry->alias_of,
                     "signature", entry->signature, "types", json_names(ctx, types), "structs",
                     json_names(ctx, entry->structs), "group", entry->group, "bound", entry->bound,
                     "description", entry->description);
}

static void print_entry(Context *ctx, const Entry *entry)
{
    if (entry->alias_of) {
        printf("  %s, the same as %s\n", entry->name, entry->alias_of);
        return;
    }
    Types types = entry_types(ctx, entry);
    if (types.count)
        printf("  %-46s  T: %s\n", entry->signature, types_text(ctx, types));
    else
        printf("  %s\n", entry->signature);
}

static bool same_heading(const Entry *a, const Entry *b)
{
    return same_text(a->group, b->group) && same_text(a->bound, b->bound);
}

/* A group may be spread over several of the catalogue's files. */
static Entries grouped(Context *ctx, Entries entries)
{
    Entries ordered = {0};
    bool *is_placed = NEW_ARRAY(ctx, bool, entries.count);
    for (int first = 0; first < entries.count; first++) {
        for (int i = first; i < entries.count; i++) {
            if (!is_placed[i] && same_heading(&entries.items[first], &entries.items[i])) {
                PUSH(ctx, ordered, entries.items[i]);
                is_placed[i] = true;
            }
        }
    }
    return ordered;
}

static void print_entries(Context *ctx, Entries entries, bool describes)
{
    EACH (entry, entries) {
        if (entry == entries.items || !same_heading(entry, entry - 1))
            printf("%s%s%s%s\n", entry == entries.items ? "" : "\n", entry->group,
                   entry->bound[0] ? ": " : "", entry->bound);
        EACH (text, entry->structs)
            if (entry == entries.items || !names_have(entry[-1].structs, *text))
                printf("  %s\n", *text);
        print_entry(ctx, entry);
        if (describes && entry->description[0])
            printf("      %s\n", entry->description);
    }
}

int command_ops(Context *ctx, const Options *options)
{
    Entries all = grouped(ctx, module_entries(ctx, module_catalogue(ctx))), entries = {0};
    EACH (entry, all)
        if (is_wanted(entry, options->words))
            PUSH(ctx, entries, *entry);
    /* The look-up fails with the likely name. */
    if (!entries.count && options->words.count)
        PUSH(ctx, entries, module_entry(ctx, module_catalogue(ctx), options->words.items[0]));
    if (!options->json) {
        print_entries(ctx, entries, options->words.count > 0);
        return 0;
    }
    json_t *list = json_array();
    EACH (entry, entries)
        json_array_append_new(list, entry_json(ctx, entry));
    print_json(ctx, list);
    return 0;
}
