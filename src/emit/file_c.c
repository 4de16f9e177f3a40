/* The C target's files: a header, and one file that has every section, or with --split one for each
 * export's section and one for its entry points. */
#include "emit/dispatch.h"
#include "emit/files.h"
#include "emit/header.h"
#include "emit/private_names.h"
#include "emit/sections_c.h"
#include "emit/signature.h"
#include "emit/tables.h"

#include <string.h>

/* The code of one C file, before the support that it needs. */
typedef struct Contents {
    Section *sections[ISA_COUNT];
    Section *plain; /* the packers, where they are not in every section */
    Text entries;
} Contents;

static Contents contents_new(Unit *unit, unsigned sections)
{
    Contents contents = {.entries = {unit->ctx}};
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (sections >> isa & 1)
            contents.sections[isa] = unit_section(unit, isa);
    add_heading(&contents.entries, "Entry points");
    return contents;
}

/* Defines a routine in each of `sections`, and the function that picks among them. */
static const char *add_dispatch(Unit *unit, Text *out, Routine *routine, Section *const *sections)
{
    Context *ctx = unit->ctx;
    const char *calls[ISA_COUNT] = {0};
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (sections[isa])
            calls[isa] = format_text(ctx, "%s(args)", add_routine(unit, sections[isa], routine));
    Definition definition = {
        .name = format_text(ctx, "%s_dispatch", routine->name),
        .head = "static int ",
        .parameters = format_text(ctx, "%s *args", routine->args_type),
        .body = section_choice_text(ctx, calls, "KILN_DEVICE_ERROR"),
    };
    return unit_define(unit, routine, out, definition);
}

/* Packing is done once, and vectors gain it little for their length. */
static void add_plain_packer(Unit *unit, Contents *contents, Routine *packer)
{
    if (!contents->plain)
        contents->plain = unit_section(unit, ISA_PORTABLE);
    add_entry_point(unit, &contents->entries, packer, add_routine(unit, contents->plain, packer));
}

/* Every section's host code may call the helpers of plain C, so those come first. */
static const char *code_text(Unit *unit, const Contents *contents, bool is_guarded)
{
    Context *ctx = unit->ctx;
    Text out = {ctx};
    text_add(&out, tables_text(unit, unit->host, "KILN_STATIC const"));
    EACH (routine, unit->routines)
        if (routine->fills || !unit->set->is_split)
            add_args_struct(unit, &out, routine);
    if (!contents->sections[ISA_PORTABLE])
        text_add(&out, printer_helpers(unit->host));
    for (int isa = ISA_COUNT - 1; isa >= 0; isa--)
        if (contents->sections[isa])
            add_section(&out, contents->sections[isa],
                        is_guarded ? section_guard(ctx, (Isa)isa, set_sections(unit->set)) : NULL);
    if (contents->plain) {
        add_heading(&out, "Packing");
        text_add(&out, text_string(&contents->plain->passes));
        text_add(&out, text_string(&contents->plain->plans));
    }
    text_add(&out, text_string(&contents->entries));
    return text_string(&out);
}

static GeneratedFile source_file(Unit *unit, Prologue prologue, const char *code)
{
    Context *ctx = unit->ctx;
    Text text = begin_file(unit, ".c");
    add_template(&text, "c/strict.h", NULL);
    add_prologue(unit, &text, prologue, code);
    text_add(&text, code);
    text_add(&text, prologue.guard ? "#endif\n\n" : "");
    add_template(&text, "c/strict_end.h", NULL);

    Names own_prefixes = {0};
    EACH (routine, unit->routines)
        for (Isa isa = 0; isa < ISA_COUNT; isa++)
            PUSH(ctx, own_prefixes,
                 format_text(ctx, "%s_%s", routine->entry->name, isa_names[isa]));
    add_private_names(unit, &text, own_prefixes);
    return finished_file(unit, ".c", &text);
}

static GeneratedFile whole_file(Unit *unit, const char *header)
{
    Contents contents = contents_new(unit, set_sections(unit->set));
    EACH (routine, unit->routines) {
        if (routine->fills && contents.sections[ISA_PORTABLE])
            add_plain_packer(unit, &contents, routine);
        else
            add_entry_point(unit, &contents.entries, routine,
                            add_dispatch(unit, &contents.entries, routine, contents.sections));
    }
    return source_file(unit, (Prologue){header, .own = c_support},
                       code_text(unit, &contents, true));
}

/* ---- --split ---- */

/* A set of one of the entries, whose files have that name. */
static FileSet *subset(Context *ctx, const FileSet *set, EntryPoint *entry, const char *name)
{
    FileSet *own = duplicate(ctx, set, sizeof *set);
    own->name = name;
    own->entries = (EntryPoints){entry, 1, 1};
    own->imports = (Names){0};
    return own;
}

/* It does without the header, so that no other export's edit has it compiled again. */
static GeneratedFile section_file(Context *ctx, const FileSet *set, EntryPoint *entry, Isa isa)
{
    FileSet *own = subset(ctx, set, entry, format_text(ctx, "%s_%s", entry->name, isa_names[isa]));
    own->is_split = false;
    own->section_name = isa_names[isa];
    Unit *unit = unit_new(ctx, own, &c_backend);
    Routine *routine = unit->routines.items;
    Contents contents = contents_new(unit, 1U << isa);
    const char *callee = add_routine(unit, contents.sections[isa], routine);
    add_bare_prototypes(unit, &contents.entries, routine);
    add_entry_point(unit, &contents.entries, routine, callee);
    Prologue prologue = {NULL, header_types(unit), c_support,
                         section_guard(ctx, isa, set_sections(set))};
    return source_file(unit, prologue, code_text(unit, &contents, false));
}

/* Each of a routine's functions passes its arguments on to a section's. */
static void add_forwarders(Unit *unit, Text *out, const Routine *routine)
{
    Context *ctx = unit->ctx;
    Prototypes prototypes = public_prototypes(unit, routine);
    EACH (prototype, prototypes) {
        Names values = {0};
        EACH (argument, prototype->arguments)
            PUSH(ctx, values, argument->name);
        const char *calls[ISA_COUNT] = {0};
        text_add(out, "KILN_BEGIN_C\n");
        for (Isa isa = 0; isa < ISA_COUNT; isa++) {
            if (!(set_sections(unit->set) >> isa & 1))
                continue;
            Prototype callee = *prototype;
            callee.name = format_text(ctx, "%s_%s%s", routine->name, isa_names[isa],
                                      prototype->name + strlen(routine->name));
            print_line(out, 0, "%s;", prototype_text(ctx, &callee));
            calls[isa] = format_text(ctx, "%s(%s)", callee.name, join_names(ctx, values, ", "));
        }
        text_add(out, "KILN_END_C\n\n");
        print_line(out, 0, "%s", prototype_text(ctx, prototype));
        text_format(out, "{\n%s}\n\n", section_choice_text(ctx, calls, prototype->failure));
    }
}

static GeneratedFile entry_file(Context *ctx, const FileSet *set, EntryPoint *entry,
                                const char *header)
{
    Unit *unit = unit_new(ctx, subset(ctx, set, entry, entry->name), &c_backend);
    Contents contents = contents_new(unit, 0);
    EACH (routine, unit->routines) {
        if (routine->fills)
            add_plain_packer(unit, &contents, routine);
        else
            add_forwarders(unit, &contents.entries, routine);
    }
    return source_file(unit, (Prologue){header, .own = c_support},
                       code_text(unit, &contents, true));
}

typedef struct Splitting {
    Unit *unit;
    EntryPoint *entry;
    const char *header;
    GeneratedFiles *files;
} Splitting;

static void keep_file(const Splitting *splitting, GeneratedFile file)
{
    Context *lasting = splitting->unit->lasting;
    file.name = copy_string(lasting, file.name);
    file.text = copy_string(lasting, file.text);
    PUSH(lasting, *splitting->files, file);
}

static void add_split_files(Context *ctx, void *data)
{
    const Splitting *splitting = data;
    const FileSet *set = splitting->unit->set;
    keep_file(splitting, entry_file(ctx, set, splitting->entry, splitting->header));
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        if (set_sections(set) >> isa & 1)
            keep_file(splitting, section_file(ctx, set, splitting->entry, isa));
}

void add_c_files(Unit *unit, GeneratedFiles *files)
{
    Context *ctx = unit->ctx;
    const char *header = file_name(unit, ".h");
    GeneratedFiles sources = {0};
    if (unit->set->is_split)
        EACH (entry, unit->set->entries)
            expr_scoped(ctx, add_split_files, &(Splitting){unit, entry, header, &sources});
    else
        PUSH(ctx, sources, whole_file(unit, header));
    GeneratedFile declarations = header_file(unit, "", "");
    PUSH(ctx, *files, declarations);
    APPEND(ctx, *files, sources);
}
